import copy
import gc
import pickle
import weakref

import pytest

from sipblas.opm.torch import accelerate

pytest.importorskip("torch")

import torch
from torch import nn

from tests.stored.modules import FastFoldLike, OpenFoldLike
from tests.support.dropin import assert_runs_here, inputs, layers
from tests.support.trunk_dropin import blocks_run


@pytest.fixture(autouse=True)
def inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def m():
    return torch.randn(2, 4, 7, 6)


@pytest.mark.parametrize("bias", [True, False])
def test_takes_the_same_calls_and_keeps_its_keys(m, bias):
    model = nn.ModuleDict({"blocks": nn.ModuleList([OpenFoldLike(bias), nn.Linear(2, 2)])})
    original, mask = copy.deepcopy(model), (torch.rand(2, 4, 7) < 0.9).float()
    assert accelerate(accelerate(model)) is model
    ours, theirs = model.blocks[0], original.blocks[0]
    assert isinstance(ours, OpenFoldLike)
    assert type(ours).__name__ == "AcceleratedOpenFoldLike"
    torch.testing.assert_close(ours(m), theirs(m))
    torch.testing.assert_close(
        ours(m=m, mask=mask, chunk_size=4, inplace_safe=True), theirs(m, mask)
    )
    assert list(model.state_dict()) == list(original.state_dict())


class InPlaceFastFoldLike(FastFoldLike):
    def inplace(self, M, M_mask, Z_raw):
        Z_raw[0].copy_(FastFoldLike.forward(self, M, M_mask, Z_raw[0]))
        return Z_raw


def test_fastfold_adds_the_pairs(m):
    module, mask, z = InPlaceFastFoldLike(), torch.ones(2, 4, 7), torch.randn(2, 7, 7, 5)
    expected = module(m, mask, z)
    torch.testing.assert_close(accelerate(module)(m, mask, Z_raw=z), expected)
    assert module.inplace(m, mask, [z])[0] is z
    torch.testing.assert_close(z, expected)


def test_follows_later_weights(m):
    module, other = accelerate(OpenFoldLike()), OpenFoldLike()
    module(m)
    module.load_state_dict(other.state_dict())
    torch.testing.assert_close(module(m), other(m))
    for each in (module, other):
        each.linear_1.weight.data.mul_(2)
    torch.testing.assert_close(module(m), other(m))
    result = module.bfloat16()(m.bfloat16())
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close(result.float(), other(m), atol=0.03, rtol=0.03)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_stay_accelerated(m, clone):
    module = accelerate(OpenFoldLike())
    expected = module(m)
    twin = clone(module)
    assert type(twin) is type(module)
    assert twin.linear_1.weight is not module.linear_1.weight
    assert torch.equal(twin(m), expected)


def test_a_boolean_mask():
    m, mask = inputs()
    assert_runs_here(*layers(), m, mask.bool())


def test_autocast(m):
    module = accelerate(OpenFoldLike())
    with torch.autocast("cpu", torch.bfloat16):
        result = module(m)
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close(result.float(), module(m), atol=0.03, rtol=0.03)


def test_another_epsilon_holds_back_only_its_module(m):
    model = accelerate(nn.Sequential(OpenFoldLike(), OpenFoldLike(eps=0.1)))
    with blocks_run() as calls:
        model[0](m)
        with pytest.warns(UserWarning, match=r"eps is 0.1, not 0.001"):
            model[1](m)
    assert len(calls) == 1


def test_weights_are_packed_again_only_when_their_values_change(m):
    module, other = accelerate(OpenFoldLike()), OpenFoldLike()
    other.load_state_dict(module.state_dict(), assign=True)
    views = [parameter.detach().numpy().reshape(-1) for parameter in module.parameters()]
    with blocks_run() as weights:
        module(m)
        for view in views:
            view[-1] += 1
            for _ in range(2):
                torch.testing.assert_close(module(m), other(m))
    assert weights[1::2] == weights[2::2]
    assert len(set(weights)) == 1 + len(views)


def test_follows_weights_that_are_replaced_or_strided(m):
    module, other = accelerate(OpenFoldLike()), OpenFoldLike()
    module(m)
    other.linear_2.weight = nn.Parameter(torch.randn(6, 3).T)
    other.linear_1.bias, other.layer_norm = None, nn.LayerNorm(6, elementwise_affine=False)
    for name, child in other.named_children():
        setattr(module, name, child)
    torch.testing.assert_close(module(m), other(m))
    other.linear_2.weight.data[1, 2] = 3
    torch.testing.assert_close(module(m), other(m))


def test_packed_weights_go_with_their_module(m):
    module = accelerate(OpenFoldLike())
    with blocks_run() as weights:
        module(m)
    packed = weakref.ref(weights.pop())
    del module
    gc.collect()
    assert packed() is None


def test_a_module_made_in_inference_mode(m):
    with torch.inference_mode():
        module = OpenFoldLike()
        expected = module(m)
        torch.testing.assert_close(accelerate(module)(m), expected)


def test_a_copy_may_refer_to_itself(m):
    module = accelerate(OpenFoldLike())
    module.linear_1.owner = [module]
    twin = pickle.loads(pickle.dumps(module))
    assert type(twin) is type(module)
    assert twin.linear_1.owner[0] is twin


def test_says_when_there_is_nothing_to_do():
    with pytest.warns(UserWarning, match="no OuterProductMean that"):
        accelerate(nn.Linear(2, 2))
    with pytest.raises(TypeError, match="model must be"):
        accelerate({})

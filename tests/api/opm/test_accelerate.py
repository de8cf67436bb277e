import copy
import pickle

import pytest

from sipblas.opm.torch import accelerate

pytest.importorskip("torch")

import torch
from torch import nn

from tests.stored.modules import FastFoldLike, OpenFoldLike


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


def test_fastfold_adds_the_pairs(m):
    module, mask, z = FastFoldLike(), torch.ones(2, 4, 7), torch.randn(2, 7, 7, 5)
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


def test_autocast(m):
    module = accelerate(OpenFoldLike())
    with torch.autocast("cpu", torch.bfloat16):
        result = module(m)
    assert result.dtype == torch.bfloat16
    torch.testing.assert_close(result.float(), module(m), atol=0.03, rtol=0.03)


def test_refuses_gradients(m):
    with torch.enable_grad(), pytest.raises(ValueError, match="no_grad"):
        accelerate(OpenFoldLike())(m)


def test_another_epsilon_changes_nothing():
    model = nn.Sequential(OpenFoldLike(), OpenFoldLike(eps=0.1))
    with pytest.raises(ValueError, match=r"in 1 must have eps=0.001, got 0.1"):
        accelerate(model)
    assert type(model[0]) is OpenFoldLike


def test_says_when_there_is_nothing_to_do():
    with pytest.warns(UserWarning, match="no outer-product-mean module"):
        accelerate(nn.Linear(2, 2))
    with pytest.raises(TypeError, match="model must be"):
        accelerate({})

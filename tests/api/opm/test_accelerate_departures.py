"""Whatever departs from the stock arithmetic gets the module's own answer, and one warning."""

import warnings
from functools import partial, wraps
from types import MethodType

import pytest

pytest.importorskip("torch")

import torch
from torch import nn
from torch.nn.modules import module as every_module
from torch.nn.utils import parametrizations, prune
from torch.overrides import TorchFunctionMode

from tests.support.dropin import (
    assert_runs_here,
    assert_runs_its_own_code,
    boltz_class,
    inputs,
    layers,
)


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


class LowRank(nn.Linear):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.down, self.up = (nn.Parameter(torch.randn(n, 1)) for n in sizes)

    def forward(self, x):
        return super().forward(x) + x @ self.down @ self.up.T


class Doubling(nn.Linear):
    def forward(self, input):
        return 2 * super().forward(input)


class Marked(torch.Tensor):
    pass


def quantise(module):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch is retiring this interface
        torch.ao.quantization.quantize_dynamic(module, {"proj_o"}, torch.qint8, inplace=True)


def put(path, make):
    def change(module):
        owner, _, name = path.rpartition(".")
        setattr(module.get_submodule(owner), name, make())

    return change


def wrap_forward(module):
    inner = module.forward
    module.forward = lambda *args: 2 * inner(*args)


def replace_forward(module):
    module.forward = MethodType(lambda self, m, mask: self.proj_a(m), module)


CHANGES = {
    "low rank": (put("proj_o", lambda: LowRank(4, 3)), "proj_o.down is not a weight"),
    "int8": (quantise, "proj_o"),
    "eps": (put("norm.eps", lambda: 0.1), "norm.eps is 0.1, not 1e-05"),
    "subclass": (put("proj_o", lambda: Doubling(4, 3)), "proj_o.forward is replaced by tests"),
    "other norm": (put("norm", lambda: nn.RMSNorm(4, 1e-5)), "its code computes"),
    "no norm": (put("norm", nn.Identity), "other results"),
    "wrapped": (put("proj_o", lambda: nn.Sequential(nn.Linear(4, 3))), "proj_o.0.weight"),
    "parametrised": (lambda m: parametrizations.weight_norm(m.proj_a), "proj_a.parametriz"),
    "pruned": (lambda m: prune.l1_unstructured(m.proj_b, "weight", 0.5), "proj_b has a hook"),
    "hook": (lambda m: m.proj_o.register_forward_hook(lambda *a: -a[2]), "proj_o has a hook"),
    "pre-hook": (
        lambda m: m.proj_a.register_forward_pre_hook(lambda _, args: args[0] + 1),
        "proj_a has a hook",
    ),
    "child's forward": (lambda m: wrap_forward(m.proj_a), "proj_a.forward is set to a function"),
    "wrapped forward": (wrap_forward, "its forward is replaced"),
    "replaced forward": (replace_forward, "its forward is replaced"),
    "weight's class": (
        put("norm.bias", lambda: nn.Parameter(torch.ones(4).as_subclass(Marked))),
        "norm.bias is a Marked",
    ),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_after_the_first_call(name):
    (change, reason), (ours, theirs), args = CHANGES[name], layers(), inputs()
    assert_runs_here(ours, theirs, *args)
    for module in (ours, theirs):
        torch.manual_seed(2)
        change(module)
    assert_runs_its_own_code(ours, theirs, reason, *args)


def test_an_attribute_counts_where_the_code_reads_it():
    ours, theirs = layers()
    ours.c_hidden = theirs.c_hidden = 1
    assert_runs_here(ours, theirs, *inputs())
    with pytest.warns(UserWarning, match="its own code"), pytest.raises(RuntimeError):
        ours(*inputs(), chunk_size=1)


def test_hooks_fire_and_the_speed_returns_without_them():
    (ours, theirs), fired = layers(), []
    ours.register_forward_hook(lambda *_: fired.append("outer"))
    with (
        ours.proj_a.register_forward_pre_hook(lambda *_: fired.append("a")),
        ours.proj_o.register_forward_hook(lambda *_: fired.append("o")),
    ):
        assert_runs_its_own_code(ours, theirs, "has a hook", *inputs())
    assert_runs_here(ours, theirs, *inputs())
    assert fired == ["a", "o", "outer", "a", "o", "outer", "outer"]


class Shifted(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        return result + 1 if func is nn.functional.linear else result


@pytest.mark.parametrize(
    ("context", "reason"),
    [
        (partial(every_module.register_module_forward_hook, lambda *a: a[2] + 1), "global"),
        (partial(every_module.register_module_forward_pre_hook, lambda *a: None), "global"),
        (Shifted, "mode is active"),
        (torch.enable_grad, "needs a gradient"),
    ],
)
def test_contexts(context, reason):
    ours, theirs = layers()
    with context():
        assert_runs_its_own_code(ours, theirs, reason, *inputs())
    with torch.device("cpu"):
        assert_runs_here(ours, theirs, *inputs())


@pytest.mark.parametrize("child", ["", "proj_a"])
def test_a_class_that_is_patched_later(monkeypatch, child):
    ours, theirs = layers()
    assert_runs_here(ours, theirs, *inputs())
    cls = type(theirs.get_submodule(child))
    stock = cls.forward
    monkeypatch.setattr(cls, "forward", wraps(stock)(lambda *args: stock(*args) + 1))
    assert_runs_its_own_code(ours, theirs, "forward is replaced", *inputs())


def test_subclasses():
    class Renamed(boltz_class()):
        def extra_repr(self):
            return "mine"

    class Cropped(boltz_class()):
        def forward(self, m, mask):
            return super().forward(m[:, :, :100], mask[:, :, :100])

    assert_runs_here(*layers(Renamed), *inputs())
    assert_runs_its_own_code(*layers(Cropped), "Cropped.forward is replaced", *inputs(2, 101))


def look_alike(before=lambda self, m, mask: (m, mask), after=lambda z: z, least=1):
    class LookAlike(nn.Module):
        def __init__(self, c_m, c_i, c_z):
            super().__init__()
            self.norm, self.proj_o = nn.LayerNorm(c_m), nn.Linear(c_i * c_i, c_z)
            self.proj_a, self.proj_b = nn.Linear(c_m, c_i), nn.Linear(c_m, c_i)

        def forward(self, m, mask):
            m, mask = before(self, m, mask)
            a, b = (side(self.norm(m)) * mask[..., None] for side in (self.proj_a, self.proj_b))
            total = torch.einsum("bsic,bsje->bijce", a, b).flatten(-2)
            return after(self.proj_o(total / (mask.mT @ mask).clamp(min=least)[..., None]))

    return LookAlike


def remember(self, m, mask):
    self.depth = m.shape[1]
    return m, mask


LOOK_ALIKES = {
    "scaled": ({"after": lambda z: 1.0001 * z}, "other results"),
    "transposed": ({"after": lambda z: z.transpose(1, 2)}, "other results"),
    "through a half type": ({"after": lambda z: z.half().float()}, "other results"),
    "in double precision": ({"after": torch.Tensor.double}, "its result is torch.float64"),
    "normaliser": ({"least": 1e-3}, r"clamp\(0.001\)"),
    "rarely clipped": ({"after": lambda z: z.clamp(max=1e4)}, r"clamp\(10000\)"),
    "branch on values": ({"after": lambda z: z if z.isfinite().all() else 0 * z}, "computes"),
    "dropout": ({"after": partial(nn.functional.dropout, p=1e-6)}, "bernoulli"),
    "binary mask": ({"before": lambda _, m, k: (m, k.bool().float())}, "other results"),
    "first sequences": ({"before": lambda _, m, k: (m[:, :32], k[:, :32])}, "other results"),
    "keeps state": ({"before": remember}, "changes the module's attributes"),
}


def test_a_look_alike_with_the_same_arithmetic():
    assert_runs_here(*layers(look_alike()), *inputs(40))


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_look_alike_with_other_arithmetic(name):
    options, reason = LOOK_ALIKES[name]
    assert_runs_its_own_code(*layers(look_alike(**options)), reason, *inputs(40))


@pytest.mark.parametrize(
    ("alter", "reason"),
    [
        (lambda m, mask: (m.as_subclass(Marked), mask), "m is a Marked"),
        (lambda m, mask: (m, mask[:, :1]), "these shapes"),
        (lambda m, mask: (m[0, :, :5], mask[0, :, :5]), "a trial of its code"),
    ],
)
def test_other_operands(alter, reason):
    def outcome(module):
        def call(*args):
            try:
                return module(*args)
            except RuntimeError as error:
                return hash(str(error))

        return call

    assert_runs_its_own_code(*map(outcome, layers()), reason, *alter(*inputs()))


def test_float64():
    ours, theirs = (module.double() for module in layers())
    assert_runs_its_own_code(ours, theirs, "float64", *(each.double() for each in inputs()))


def test_another_device():
    with pytest.warns(UserWarning, match="on the device meta"):
        result = layers()[0].to("meta")(*(each.to("meta") for each in inputs()))
    assert (result.device.type, result.shape) == ("meta", (2, 6, 6, 3))


def test_gradients_are_the_modules_own():
    (ours, theirs), args = layers(), inputs()

    def gradients(module):
        return lambda: torch.autograd.grad(module(*args).square().sum(), list(module.parameters()))

    with torch.enable_grad():
        assert_runs_its_own_code(gradients(ours), gradients(theirs), "needs a gradient")
        assert_runs_here(ours.requires_grad_(False), theirs, *args)
        args[0].requires_grad_()
        assert ours(*args).grad_fn.name() == theirs(*args).grad_fn.name()


def test_vmap():
    args = [torch.stack(pair) for pair in zip(inputs(), inputs(), strict=True)]
    assert_runs_its_own_code(*map(torch.vmap, layers()), "transform", *args)


@pytest.mark.parametrize("chunk_size", [None, 1])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast_gives_the_modules_own_type(dtype, chunk_size):
    with torch.autocast("cpu", dtype):
        assert_runs_here(*layers(), *inputs(), chunk_size, rtol=0.03, atol=0.03)


def test_a_call_that_the_module_refuses_is_still_refused():
    ours, (m, mask) = layers()[0], inputs()
    with pytest.warns(UserWarning, match="its own code"), pytest.raises(TypeError, match="mask"):
        ours(m)
    with pytest.warns(UserWarning, match="its own code"), pytest.raises(TypeError, match="'m'"):
        ours(m, mask, m=m)


def test_the_check_draws_no_random_numbers():
    ours, args = layers(look_alike())[0], inputs()
    state = torch.get_rng_state()
    ours(*args)
    assert torch.equal(torch.get_rng_state(), state)

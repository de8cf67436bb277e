"""Compiled, exported and traced modules give the module's own answers on new inputs."""

import subprocess
import sys

import pytest

pytest.importorskip("torch")

import torch

from sipblas._dropin.torch import _private, _swap
from sipblas.opm.torch import accelerate
from sipblas.trunk import explain
from tests.stored.modules import BoltzLike, FastFoldLike, OpenFoldLike
from tests.support import ROOT
from tests.support.dropin import (
    assert_runs_here,
    assert_runs_its_own_code,
    inputs,
    layers,
    needs_a_new_compiler,
)

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.*is deprecated")


@pytest.fixture(autouse=True)
def inference():
    torch.compiler.reset()
    with torch.no_grad():
        yield


def compiled(module, backend="aot_eager"):
    return torch.compile(module, backend=backend, fullgraph=True)


def exported(module, strict):
    lengths = {1: torch.export.Dim("n_seq"), 2: torch.export.Dim("n_res")}
    shapes = lengths, lengths
    return torch.export.export(module, inputs(), dynamic_shapes=shapes, strict=strict).module()


RECORDERS = {
    "compile": compiled,
    "export": lambda module: exported(module, strict=False),
    "strict export": lambda module: exported(module, strict=True),
    "trace": lambda module: torch.jit.trace(module, inputs()),
}
every_recorder = pytest.mark.parametrize(
    "record",
    [
        pytest.param(record, id=name, marks=[needs_a_new_compiler] * (name != "trace"))
        for name, record in RECORDERS.items()
    ],
)


@pytest.mark.filterwarnings("ignore:.*runs its own code")
@pytest.mark.parametrize("name", RECORDERS)
def test_an_old_compiler_works_or_gets_the_own_code(monkeypatch, name):
    monkeypatch.setattr(_private, "HAS_OLD_COMPILER", True)
    monkeypatch.setattr(_swap, "_latest", {})
    (ours, theirs), args = layers(), inputs()
    # Old compilers cannot export Boltz's own code with open lengths.
    if "export" in name:
        graph = torch.export.export(ours, inputs(), strict="strict" in name).module()
    else:
        graph = RECORDERS[name](ours)
    torch.testing.assert_close(graph(*args), theirs(*args))
    if name == "compile":
        assert "before PyTorch 2.13" in explain(ours)[""]


@every_recorder
def test_new_inputs_and_weights(record):
    ours, theirs = layers()
    graph = record(ours)
    for shape in [(5, 6), (5, 6), (9, 4), (3, 7)]:
        assert_runs_here(graph, theirs, *inputs(*shape))
        for module in (graph, theirs):
            module.proj_b.weight.data.neg_()


@every_recorder
def test_a_hook_is_recorded(record):
    ours, theirs = layers()
    for module in (ours, theirs):
        module.proj_o.register_forward_hook(lambda *args: -args[2])
    args = inputs()
    with pytest.warns(UserWarning, match="proj_o has a hook"):
        result = record(ours)(*args)
    torch.testing.assert_close(result, theirs(*args))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: setattr(m.norm, "eps", 0.1), "norm.eps is 0.1"),
        (lambda m: setattr(m, "norm", torch.nn.Identity()), "other results"),
        (lambda m: setattr(m.proj_a, "forward", lambda x: x[..., :2]), "proj_a.forward"),
    ],
)
@needs_a_new_compiler
def test_a_change_after_compiling(change, reason):
    ours, theirs = layers()
    graph = compiled(ours, "eager")
    assert_runs_here(graph, theirs, *inputs())
    change(ours)
    change(theirs)
    assert_runs_its_own_code(graph, theirs, reason, *inputs())


@needs_a_new_compiler
def test_a_hook_added_after_compiling():
    # PyTorch looks for new hooks only if it is told to.
    with torch._dynamo.config.patch(skip_nnmodule_hook_guards=False):
        ours, theirs = layers()
        graph = compiled(ours, "eager")
        assert_runs_here(graph, theirs, *inputs())
        for module in (ours, theirs):
            module.proj_o.register_forward_hook(lambda *args: -args[2])
        assert_runs_its_own_code(graph, theirs, "has a hook", *inputs())


@needs_a_new_compiler
def test_compiling_with_options_and_gradients():
    ours, theirs = layers()
    graph = compiled(ours, "eager")
    for chunk_size in (1, 2):
        assert_runs_here(graph, theirs, *inputs(), chunk_size)
    with torch.autocast("cpu"):
        assert_runs_here(graph, theirs, *inputs(), rtol=0.03, atol=0.03)
    with torch.enable_grad():
        assert_runs_its_own_code(graph, theirs, "needs a gradient", *inputs())


@needs_a_new_compiler
def test_compiling_the_other_models():
    m, mask, z = torch.randn(2, 4, 7, 6), torch.rand(2, 4, 7), torch.randn(2, 7, 7, 5)
    for module, args in [(OpenFoldLike(), (m,)), (FastFoldLike(), (m, mask, z))]:
        expected = module(*args)
        torch.testing.assert_close(compiled(accelerate(module))(*args), expected)


@every_recorder
def test_each_block_of_a_model_is_judged_alone(record):
    class Model(torch.nn.ModuleList):
        def forward(self, m, mask):
            return torch.stack([block(m, mask) for block in self])

    ours, theirs = (Model(blocks) for blocks in zip(layers(), layers(), strict=True))
    ours[1].norm.eps = theirs[1].norm.eps = 0.1
    with pytest.warns(UserWarning, match="norm.eps is 0.1"):
        assert_runs_here(record(ours), theirs, *inputs())


def test_scripting_takes_the_modules_own_code():
    class Scriptable(BoltzLike):
        def forward(self, m, mask):
            x, mask = self.norm(m), mask.unsqueeze(-1)
            total = torch.einsum("sic,sje->ijce", self.proj_a(x) * mask, self.proj_b(x) * mask)
            return self.proj_o(total.flatten(-2))

    module, args = Scriptable(), (torch.randn(4, 7, 6), torch.rand(4, 7))
    expected = module(*args)
    with pytest.warns(UserWarning, match="torch.jit.script"):
        scripted = torch.jit.script(accelerate(module))
    torch.testing.assert_close(scripted(*args), expected)


def test_a_trace_has_the_modules_gradients():
    (ours, theirs), (m, mask) = layers(), inputs()
    with torch.enable_grad():
        graph = torch.jit.trace(ours, inputs())
        gradients = [
            torch.autograd.grad(
                each(m.requires_grad_(), mask).square().sum(), [m, *held.parameters()]
            )
            for each, held in [(graph, ours), (theirs, theirs)]
        ]
    torch.testing.assert_close(*gradients)


def test_saved_graphs_load_in_a_new_process(tmp_path):
    (ours, theirs), args = layers(), inputs()
    torch.jit.trace(ours, inputs()).save(tmp_path / "graph")
    torch.save((args, theirs(*args)), tmp_path / "case")
    code = (
        "import sys, torch, sipblas.opm.torch\n"
        "args, expected = torch.load(sys.argv[1] + '/case')\n"
        "assert (torch.jit.load(sys.argv[1] + '/graph')(*args) - expected).abs().max() < 1e-5"
    )
    done = subprocess.run([sys.executable, "-c", code, tmp_path], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()

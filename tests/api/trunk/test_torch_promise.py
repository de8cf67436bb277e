"""Departures from the stock modules, changed weights, copies and graphs."""

import copy
import pickle
import subprocess
import sys

import pytest

pytest.importorskip("torch")
pytest.importorskip("einops")
pytest.importorskip("boltz")

import torch
from boltz.model.layers.attentionv2 import AttentionPairBias
from boltz.model.layers.outer_product_mean import OuterProductMean
from boltz.model.layers.triangular_attention.attention import TriangleAttention
from boltz.model.layers.triangular_mult import TriangleMultiplicationIncoming
from torch import nn

from sipblas import opm, trunk
from tests.support import ROOT
from tests.support.dropin import needs_a_new_compiler
from tests.support.trunk_dropin import (
    C_S,
    C_Z,
    HEADS,
    WIDTH,
    N,
    assert_runs_here,
    assert_runs_its_own_code,
    assert_same,
    both,
    inference,  # noqa: F401
    pairs,
    ragged,
    singles,
)

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.*is deprecated")


def attention():
    return both(TriangleAttention(C_Z, WIDTH, HEADS, starting=False))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda m: setattr(m, "inf", 10.0), "its inf is 10.0"),
        (lambda m: setattr(m.layer_norm, "eps", 0.1), "layer_norm.eps is 0.1"),
        (lambda m: setattr(m.mha, "c_hidden", 9), "other results"),
        (lambda m: setattr(m.mha, "sigmoid", nn.Hardsigmoid()), "computes hardsigmoid"),
        (lambda m: setattr(m.mha, "linear_g", None), "shapes"),
        (lambda m: setattr(m.linear, "bias", nn.Parameter(torch.ones(HEADS))), "linear.bias"),
        (lambda m: m.mha.linear_q.register_forward_hook(lambda *a: -a[2]), "linear_q has a hook"),
    ],
)
def test_a_module_that_is_not_the_stock_one(change, reason):
    modules, args = attention(), (pairs(), ragged(N, N))
    assert_runs_here(*modules, *args)
    for module in modules:
        change(module)
    assert trunk.explain(modules[0])[""] != "sipblas"
    assert_runs_its_own_code(*modules, reason, *args)


def test_calls_that_sipblas_lacks():
    (ours, theirs), z, mask = attention(), pairs(), ragged(N, N)
    assert_runs_its_own_code(ours, theirs, "shapes", z, mask[:1])
    with torch.enable_grad():
        assert_runs_its_own_code(ours, theirs, "needs a gradient", z, mask)
    assert_runs_its_own_code(ours.double(), theirs.double(), "float64", z.double(), mask)


def test_a_transposed_input_gives_the_strides_that_compilers_are_told():
    (ours, theirs), z = attention(), pairs().transpose(1, 2)
    assert_runs_here(ours, theirs, z)
    assert ours(z).is_contiguous()


def test_a_changed_node():
    ours, theirs = attention()
    ours.starting = theirs.starting = True
    assert_runs_here(ours, theirs, pairs(), ragged(N, N))


def test_explain():
    model = nn.ModuleDict({"a": attention()[1], "b": OuterProductMean(4, 2, 3), "c": nn.ReLU()})
    assert trunk.explain(model) == dict.fromkeys("ab", "accelerate has not been called on it")
    opm.torch.accelerate(model)
    assert trunk.accelerate(trunk.accelerate(model)) is model
    state = torch.get_rng_state()
    assert trunk.explain(model) == dict.fromkeys("ab", "sipblas")
    assert torch.equal(state, torch.get_rng_state())
    with torch.enable_grad(), pytest.warns(UserWarning, match="gradient"):
        model.a(pairs())
    assert "latest call, the call needs a gradient" in trunk.explain(model)["a"]
    model.a(pairs())
    model.b.double()
    assert trunk.explain(model) == {"a": "sipblas", "b": "norm.weight is torch.float64"}


@pytest.mark.parametrize("function", [trunk.accelerate, trunk.explain])
def test_an_unknown_model(function):
    with pytest.warns(UserWarning, match="OpenFold, OpenFold3, ESMFold, Boltz") as caught:
        function(nn.Linear(2, 2))
    assert caught[0].filename == __file__
    with pytest.raises(TypeError, match="model must be"):
        function({})


def test_every_weight_is_followed():
    (ours, theirs), args = both(TriangleMultiplicationIncoming(C_Z)), (pairs(), ragged(N, N))
    for pair in zip(ours.parameters(), theirs.parameters(), strict=True):
        assert_runs_here(ours, theirs, *args)
        for parameter in pair:
            parameter.data[-1] += 1
    assert_runs_here(ours, theirs, *args)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_stay_accelerated(clone):
    ours, theirs = attention()
    assert_runs_here(clone(ours), theirs, pairs())


class Blocks(nn.Module):
    """One whose first trial fails, and one with einops, a number and an input given twice."""

    def __init__(self):
        super().__init__()
        self.incoming = TriangleMultiplicationIncoming(C_Z)
        self.single = AttentionPairBias(C_S, C_Z, HEADS)

    def forward(self, s, z, mask):
        return self.single(s, self.incoming(z, mask), mask[:, 0], s)


def graph_inputs(n):
    inputs = singles()[:, :n], pairs()[:, :n, :n], ragged(N, N)[:, :n, :n]
    return tuple(each.contiguous() for each in inputs)


def exported(module):
    n = torch.export.Dim("n")
    shapes = {1: n}, {1: n, 2: n}, {1: n, 2: n}
    return torch.export.export(module, graph_inputs(9), dynamic_shapes=shapes).module()


RECORDERS = {
    "compile": lambda m: torch.compile(m, backend="aot_eager", fullgraph=True, dynamic=True),
    "export": exported,
    "trace": lambda module: torch.jit.trace(module, graph_inputs(9)),
}


@pytest.mark.parametrize("record", RECORDERS.values(), ids=RECORDERS)
@needs_a_new_compiler
def test_graphs_take_new_inputs_and_weights(record):
    torch.compiler.reset()
    ours, theirs = both(Blocks())
    graph = record(ours)
    for n in (9, 11):
        assert_runs_here(graph, theirs, *graph_inputs(n), count=2)
        for module in (graph, theirs):
            module.incoming.p_in.weight.data[0].neg_()


@needs_a_new_compiler
def test_one_recorder_leaves_nothing_that_misleads_the_next():
    """Python runs a call in another way while the compiler is at work, in every thread."""
    ours, theirs = both(Blocks())
    # Each label makes the case a new one. A first compilation may reset what is known of a case.
    for label in ("first", "second"):
        ours.incoming.label = label
        for name in ("compile", "export"):
            torch.compiler.reset()
            assert_runs_here(RECORDERS[name](ours), theirs, *graph_inputs(9), count=2)


def test_a_trace_has_gradients():
    (ours, theirs), z, mask = attention(), pairs().requires_grad_(), ragged(N, N)
    graph, direction = torch.jit.trace(ours, (z, mask)), pairs()
    with torch.enable_grad():
        found = [
            torch.autograd.grad(module(z, mask), [z, module.mha.linear_v.weight], direction)
            for module in (graph, theirs)
        ]
    assert_same(*found)


def test_a_saved_graph_loads_in_a_new_process(tmp_path):
    (ours, theirs), z = attention(), pairs()
    torch.jit.trace(ours, z).save(tmp_path / "graph.pt")
    torch.save([z, theirs(z)], tmp_path / "case.pt")
    code = f"""
import torch, sipblas
z, expected = torch.load({str(tmp_path / "case.pt")!r})
assert torch.allclose(torch.jit.load({str(tmp_path / "graph.pt")!r})(z), expected, atol=1e-5)
"""
    subprocess.run([sys.executable, "-c", code], check=True, cwd=ROOT)

"""Edits to Boltz's source that no small trial shows, and masks that only its own code can read."""

import copy
import inspect
import itertools
import sys
from types import ModuleType

import pytest

pytest.importorskip("torch")
pytest.importorskip("einops")
pytest.importorskip("boltz")

import torch
from boltz.model.layers import triangular_mult
from boltz.model.layers.pair_averaging import PairWeightedAveraging
from boltz.model.layers.triangular_attention.attention import TriangleAttention

from sipblas import trunk
from sipblas._dropin.torch import _operator, _private, _trial
from tests.support.dropin import needs_a_new_compiler
from tests.support.trunk_dropin import (
    C_M,
    C_Z,
    HEADS,
    WIDTH,
    N,
    assert_runs_here,
    assert_runs_its_own_code,
    assert_same,
    blocks_run,
    both,
    inference,  # noqa: F401
    msa,
    pairs,
    ragged,
)

FORKS = itertools.count()
NORM = "x = self.norm_in(x)"


@pytest.fixture
def edited(monkeypatch):
    """Gives the module's globals, and the triangle multiplication with a line after its norm."""

    def make(line, start=""):
        source = inspect.getsource(triangular_mult)
        assert NORM in source
        # The compiler remembers a module by its name.
        fork = ModuleType(f"boltz.fork{next(FORKS)}")
        monkeypatch.setitem(sys.modules, fork.__name__, fork)
        exec(source.replace(NORM, f"{NORM}\n        {line}") + start, vars(fork))
        return fork, both(fork.TriangleMultiplicationOutgoing(C_Z))

    return make


def triangle(n=N):
    return pairs()[:, :n, :n].contiguous(), ragged(N, N)[:, :n, :n].contiguous()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("if x.shape[1] > 16: x = x.clamp(-1, 1)", "computes clamp"),
        ("if x.shape[1] > 16: x = x.clamp(-50, 50)", "computes clamp"),
        ("if x.shape[1] == 19: x = x.transpose(1, 2)", "other results"),
        ("if x.shape[1] > 16 and x.device.type == 'cpu': x = self.norm_in(x)", "other results"),
        ("x = x * (1 if x.shape[1] < 16 else 2)", "other results"),
        ("x[:, 16:] *= 2", "other results"),
        ("y = x + x; x = y if x.shape[1] > 16 else x", "other results"),
        (
            "for i in range(0, min(x.shape[1], 16), 4): x[:, i : i + 4] /= 2\n        x = x * 2",
            "other results",
        ),
        ("if x.shape[1] > 16: return x", "other results"),
    ],
)
def test_an_edit_that_shows_at_another_size(edited, line, reason):
    ours, theirs = edited(line)[1]
    assert_runs_here(ours, theirs, *triangle(9))
    assert_runs_its_own_code(ours, theirs, reason, *triangle())
    assert reason in trunk.explain(ours)[""]
    assert_runs_here(ours, theirs, *triangle(9))


def test_an_edit_that_shows_in_another_batch_under_autocast(edited):
    ours, theirs = edited("if len(x) == 1 and torch.is_autocast_enabled('cpu'): x = -x")[1]
    with torch.autocast("cpu"):
        assert_runs_here(ours, theirs, *triangle())
        assert_runs_its_own_code(ours, theirs, "other results", *(t[:1] for t in triangle()))


def test_another_way_to_the_same_result_gets_a_short_trial(edited, monkeypatch):
    ours, theirs = edited("if x.shape[1] > 16: x = x * 1")[1]
    tried, trial = [], _trial._try
    monkeypatch.setattr(_trial, "_try", lambda *a: tried.append(a[2]) or trial(*a))
    assert_runs_here(ours, theirs, torch.randn(1, 99, 99, C_Z), torch.ones(1, 99, 99))
    assert max(n for _, n in tried) == 19


CLOSURE = """
def make(flag=False):
    def switch():
        nonlocal flag
        flag = True
    return (lambda: flag), switch
on, switch = make()
"""
GLOBALS = {
    "a flag": ("FLAG", "FLAG = False", "FLAG = True"),
    "in a helper": ("on()", "FLAG = 0\ndef on(): return FLAG > 1", "FLAG = 2"),
    "a function": ("on()", "def on(): return False", "def on(): return True"),
    "an item": ("FLAGS.get('x')", "FLAGS = {}", "FLAGS['x'] = True"),
    "an attribute": ("Config.x", "class Config: x = False", "Config.x = True"),
    "a default": ("config.x", "class Config: x = False\nconfig = Config()", "config.x = True"),
    "a member": ("'x' in FLAGS", "FLAGS = set()", "FLAGS.add('x')"),
    "by a named key": ("FLAGS[KEY]", "KEY = 'x'; FLAGS = {KEY: 0}", "FLAGS[KEY] = 1"),
    "by getattr": ("getattr(Config, 'x', 0)", "class Config: pass", "Config.x = True"),
    "a default argument": ("on()", "F = []\ndef on(f=F): return f", "F.append(1)"),
    "in a loop": ("any(FLAGS)", "FLAGS = []", "FLAGS.append(True)"),
    "in a tuple": ("ALL[0]['x']", "ALL = ({'x': 0},)", "ALL[0]['x'] = 1"),
    "of the class": (
        "self.FLAGS['x']",
        "F = TriangleMultiplicationOutgoing.FLAGS = {'x': 0}",
        "F['x'] = 1",
    ),
    "a closure's variable": ("on()", CLOSURE, "switch()"),
    "an item in a closure": (
        "on()",
        "F = {'x': 0}; on = (lambda flags: lambda: flags['x'])(F)",
        "F['x'] = 1",
    ),
    "getenv": ("os.getenv('EDITED')", "import os", "os.environ['EDITED'] = '1'"),
    "the environment": ("os.environ.get('EDITED')", "import os", "os.environ['EDITED'] = '1'"),
}


@pytest.mark.parametrize(("condition", "start", "change"), GLOBALS.values(), ids=GLOBALS)
def test_a_global_that_changes_later(edited, monkeypatch, condition, start, change):
    monkeypatch.setenv("EDITED", "")
    fork, modules = edited(f"if {condition}: x = -x", start)
    assert_runs_here(*modules, *triangle())
    exec(change, vars(fork))
    assert "other results" in trunk.explain(modules[0])[""]
    assert_runs_its_own_code(*modules, "other results", *triangle())


@needs_a_new_compiler
@pytest.mark.parametrize(("condition", "start", "change"), GLOBALS.values(), ids=GLOBALS)
def test_a_global_that_changes_after_compiling(edited, monkeypatch, condition, start, change):
    torch.compiler.reset()
    monkeypatch.setenv("EDITED", "")
    fork, (ours, theirs) = edited(f"if {condition}: x = -x", start)
    graph = torch.compile(ours, backend="eager", fullgraph=True)
    assert_runs_here(graph, theirs, *triangle())
    exec(change, vars(fork))
    assert_runs_its_own_code(graph, theirs, "other results", *triangle())


@pytest.mark.parametrize(
    ("condition", "start", "reason"),
    [
        ("torch.is_inference_mode_enabled()", "", "calls torch.is_inference_mode_enabled"),
        ("x.is_inference()", "", "calls .*is_inference"),
        ("x.stride(1) == 1", "", "calls .*stride"),
        ("torch.jit.is_tracing()", "", "calls torch.jit.*is_tracing"),
        ("not torch.backends.mkldnn.enabled", "", "calls torch.backends"),
        ("os.path.exists('flag')", "import os", "calls posix.stat"),
        ("time.time() < 0", "import time", "calls time.time"),
        ("random.random() > 1", "import random", "calls random"),
        ("FLAG.get()", "import contextvars as c; FLAG = c.ContextVar('', default=0)", "calls _con"),
        ("vars(LOCAL)", "import threading; LOCAL = threading.local()", "reads LOCAL"),
        ("FLAGS[0]", "import numpy; FLAGS = numpy.zeros(1)", "reads FLAGS"),
    ],
)
def test_state_that_cannot_be_watched(edited, condition, start, reason):
    modules = edited(f"if {condition}: x = -x", start)[1]
    with torch.inference_mode():
        assert_runs_its_own_code(*modules, reason, *triangle())


def test_stock_code_runs_here_in_inference_mode(edited):
    with torch.inference_mode():
        assert_runs_here(*edited("pass")[1], *triangle())


def test_code_that_asks_about_gradients(edited):
    modules = edited("if torch.is_grad_enabled() or self.p_in.weight.requires_grad: x = -x")[1]
    assert_runs_its_own_code(*modules, "other results", *triangle())
    modules = [copy.deepcopy(module).requires_grad_(False) for module in modules]
    assert_runs_here(*modules, *triangle())
    with torch.enable_grad():
        assert_runs_its_own_code(*modules, "other results", *triangle())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "edit",
    ["x = x * 1.001", "x[..., 3] += 0.01", "x = x.to(torch.float8_e4m3fn).float()"],
)
def test_a_small_edit_that_shows_only_in_a_half_type(edited, edit, dtype):
    modules = edited(f"if self.p_in(x).dtype != torch.float32: {edit}")[1]
    assert_runs_here(*modules, *triangle())
    with torch.autocast("cpu", dtype):
        assert_runs_its_own_code(*modules, "other results", *triangle())


def test_a_small_edit_that_shows_only_with_half_weights(edited):
    line = "if x.dtype == torch.bfloat16: x = x * FACTOR"
    fork, modules = edited(line, "FACTOR = 1")
    ours, theirs = (module.bfloat16() for module in modules)
    args = [each.bfloat16() for each in triangle()]
    with torch.autocast("cpu"):
        assert trunk.explain(ours) == {"": "sipblas"}
        fork.FACTOR = 1.01
        assert_runs_its_own_code(ours, theirs, "other results", *args)


BETWEEN = ["if 16 < x.shape[1] < 99: x = -x", "if x.size(2) % 19 == 0: x = -x", "x[:, 16:20] *= 2"]


@needs_a_new_compiler
@pytest.mark.parametrize("line", BETWEEN)
def test_open_lengths_and_an_edit_that_shows_at_only_some(edited, line):
    torch.compiler.reset()
    ours, theirs = edited(line)[1]
    graph = torch.compile(ours, backend="eager", fullgraph=True, dynamic=True)
    assert_runs_here(graph, theirs, *triangle(9))
    assert_runs_its_own_code(graph, theirs, "other results", *triangle())


@needs_a_new_compiler
@pytest.mark.parametrize("autocast", [False, True])
def test_a_branch_that_changes_no_step_leaves_the_lengths_open(edited, autocast):
    ours, theirs = edited("use_kernels = bool(16 < x.shape[1] < 99)")[1]
    n = torch.export.Dim("n")
    with torch.autocast("cpu", enabled=autocast):
        graph = torch.export.export(ours, triangle(9), dynamic_shapes=[{1: n, 2: n}] * 2).module()
    with blocks_run() as calls:
        result = graph(*(args := triangle()))
    assert len(calls) == 1
    assert_same(result, theirs(*args).to(result.dtype))


@needs_a_new_compiler
def test_an_export_with_open_lengths_keeps_such_an_edit(edited):
    ours, theirs = edited("if x.shape[1] > 20000: x = -x")[1]
    n = torch.export.Dim("n", max=20000)
    with pytest.warns(UserWarning, match="depends on the lengths"):
        graph = torch.export.export(ours, triangle(9), dynamic_shapes=[{1: n, 2: n}] * 2).module()
    assert torch.equal(graph(*(args := triangle())), theirs(*args))


def test_code_that_counts_its_calls(edited):
    modules = edited("STATE['calls'] += 1", "STATE = {'calls': 0}")[1]
    assert_runs_its_own_code(*modules, "changes the global calls", *triangle())


@needs_a_new_compiler
def test_a_compiled_module_follows_sizes_and_globals(edited):
    torch.compiler.reset()
    fork, (ours, theirs) = edited("if FLAG or x.shape[1] > 16: x = -x", "FLAG = False")
    graph = torch.compile(ours, backend="eager", fullgraph=True, dynamic=True)
    assert_runs_here(graph, theirs, *triangle(9))
    assert_runs_its_own_code(graph, theirs, "other results", *triangle())
    fork.FLAG, args = True, triangle(9)
    assert torch.equal(graph(*args), theirs(*args))


ATTENTIONS = {
    "attention": (lambda: TriangleAttention(C_Z, WIDTH, HEADS), lambda: [pairs()]),
    "averaging": (lambda: PairWeightedAveraging(C_M, C_Z, WIDTH, HEADS), lambda: [msa(), pairs()]),
}


@pytest.mark.parametrize(("make", "operands"), ATTENTIONS.values(), ids=ATTENTIONS)
@pytest.mark.parametrize("value", [-1, 1e-8, 0.5])
def test_a_mask_of_other_values(make, operands, value):
    (ours, theirs), args = both(make()), (*operands(), value * ragged(N, N))
    assert_runs_its_own_code(ours, theirs, "other values than 0 and 1", *args)
    assert "mask" in trunk.explain(ours)[""]


@pytest.mark.filterwarnings("ignore:`torch.jit.*is deprecated")
@pytest.mark.parametrize(("make", "operands"), ATTENTIONS.values(), ids=ATTENTIONS)
def test_a_graph_takes_a_mask_of_other_values(make, operands):
    (ours, theirs), inputs, mask = both(make()), operands(), ragged(N, N)
    mask[..., 0] = 0
    graph = torch.jit.trace(ours, (*inputs, mask))
    assert_same(graph(*inputs, -mask), theirs(*inputs, -mask))


def test_an_eager_call_checks_its_mask_once(monkeypatch):
    checked, is_binary = [], _operator.is_binary
    monkeypatch.setattr(_operator, "is_binary", lambda mask: checked.append(1) or is_binary(mask))
    assert_runs_here(*both(TriangleAttention(C_Z, WIDTH, HEADS)), *triangle())
    assert len(checked) == 1


def test_a_negative_mask_that_multiplies():
    modules = both(triangular_mult.TriangleMultiplicationIncoming(C_Z))
    assert_runs_here(*modules, pairs(), torch.randn(2, N, N) * ragged(N, N))


def test_a_version_of_pytorch_without_a_private_name(monkeypatch):
    modules = both(triangular_mult.TriangleMultiplicationIncoming(C_Z))
    monkeypatch.setattr(_private, "MISSING", [])
    assert _private._found("torch:_C._gone") is object
    assert_runs_its_own_code(*modules, "PyTorch has no torch._C._gone", *triangle())


def test_a_version_of_pytorch_that_is_too_old(monkeypatch):
    module = triangular_mult.TriangleMultiplicationIncoming(C_Z)
    monkeypatch.delattr(torch.library, "register_fake")
    with pytest.raises(RuntimeError, match=r"needs PyTorch 2\.4 or later"):
        trunk.accelerate(copy.deepcopy(module))

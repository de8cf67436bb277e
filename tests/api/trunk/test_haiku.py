"""`accelerate_haiku` and `from_alphafold`, against AlphaFold 2's own modules."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest

import sipblas
from sipblas import trunk
from sipblas._dropin.jax import _host, _intercept, _trial
from sipblas.trunk import accelerate_haiku
from tests.support import random
from tests.support.trunk import assert_close

modules = pytest.importorskip("alphafold.model.modules")
jax, hk = pytest.importorskip("jax"), pytest.importorskip("haiku")
config, multimer, layer_stack, mapping, prng, utils = (
    pytest.importorskip(f"alphafold.model.{name}")
    for name in ("config", "modules_multimer", "layer_stack", "mapping", "prng", "utils")
)

# The sub-batch size, 4, divides neither of the first two.
S, N, C_M, C_Z = 5, 9, 16, 8
KEY = np.array([0, 7], np.uint32)
# Compiling is nearly all of these tests' time.
jit = functools.partial(jax.jit, compiler_options=_trial.QUICK_TO_COMPILE)


def settings(name="model_1", fused=False, **overall):
    """Of the Evoformer, and the global ones. Heads times width is not the number of channels."""
    model = config.model_config(name).model
    evoformer = model.embeddings_and_evoformer.evoformer
    with evoformer.unlocked():
        for entry, each in evoformer.items():
            if "attention" in entry:
                each.update(num_head=2, key_dim=12, value_dim=12)
            elif "multiplication" in entry:
                each.update(num_intermediate_channel=6, fuse_projection_weights=fused)
        evoformer.outer_product_mean.update(num_outer_channel=3, chunk_size=4)
        evoformer.num_block = 2
    model.global_config.update(overall)
    return evoformer, model.global_config


@pytest.fixture
def data(rng):
    """The last sequence and residue are padding, and the pair mask is not symmetric."""
    arrays = {"m": random(rng, (S, N, C_M), "f"), "z": random(rng, (N, N, C_Z), "f")}
    for name in ("m", "z"):
        mask = rng.random(arrays[name].shape[:2]) < 0.8
        mask[-1] = mask[:, -1] = False
        arrays[f"{name}_mask"] = mask.astype(np.float32)
    return arrays


@pytest.fixture
def calls(monkeypatch):
    """The blocks that ran in sipblas."""
    ran, run = [], _host.Host.run

    def counted(self, kind, *rest):
        ran.append(kind)
        return run(self, kind, *rest)

    monkeypatch.setattr(_host.Host, "run", counted)
    return ran


def transformed(function, rng, *inputs):
    """`apply`, and its arguments with random weights."""
    model = hk.transform(function)
    shapes = jax.eval_shape(model.init, KEY, *inputs)
    params = jax.tree.map(lambda each: random(rng, each.shape, "f") / 3, shapes)
    return model.apply, (params, KEY, *inputs)


def run(apply, arguments):
    return jax.tree.map(np.asarray, jit(apply)(*arguments))


def assert_agrees(apply, arguments):
    right = run(apply, arguments)
    jax.tree.map(assert_close, run(accelerate_haiku(apply), arguments), right)
    return right


MSA, PAIR = ("m", "m_mask"), ("z", "z_mask")
# AlphaFold's class, its entry in the config, and its operands.
BLOCKS = {
    "row": ("MSARowAttentionWithPairBias", "msa_row_attention_with_pair_bias", (*MSA, "z")),
    "column": ("MSAColumnAttention", "msa_column_attention", MSA),
    "global": ("MSAColumnGlobalAttention", "msa_column_attention", MSA),
    "transition": ("Transition", "msa_transition", MSA),
    "starting": ("TriangleAttention", "triangle_attention_starting_node", PAIR),
    "ending": ("TriangleAttention", "triangle_attention_ending_node", PAIR),
    "outgoing": ("TriangleMultiplication", "triangle_multiplication_outgoing", PAIR),
    "incoming": ("TriangleMultiplication", "triangle_multiplication_incoming", PAIR),
    "mean": ("OuterProductMean", "outer_product_mean", MSA),
}


def one_block(rng, data, form, fused=False, cls=None, **changes):
    name, entry, operands = BLOCKS[form]
    evoformer, overall = settings(fused=fused)
    evoformer[entry].update(changes)
    channels = [C_Z] * (form == "mean")

    def function(*inputs):
        module = (cls or getattr(modules, name))(evoformer[entry], overall, *channels, name="block")
        with utils.bfloat16_context():
            return module(*inputs, is_training=False)

    return transformed(function, rng, *(data[operand] for operand in operands))


@pytest.mark.parametrize(
    ("form", "fused", "cls", "options"),
    [
        ("row", False, trunk.RowAttention, {}),
        ("column", False, trunk.ColumnAttention, {}),
        ("global", False, trunk.GlobalAttention, {}),
        ("transition", False, trunk.Transition, {}),
        ("mean", False, None, {}),
        *(
            (node, False, trunk.TriangleAttention, {"node": node})
            for node in ("starting", "ending")
        ),
        *(
            (direction, fused, trunk.TriangleMultiplication, {"direction": direction})
            for direction in ("outgoing", "incoming")
            for fused in (False, True)
        ),
    ],
)
def test_each_block(rng, data, calls, form, fused, cls, options):
    apply, arguments = one_block(rng, data, form, fused)
    right = assert_agrees(apply, arguments)
    params, key, *inputs = arguments

    halves = [each.astype(sipblas.bfloat16) for each in inputs]
    result = run(accelerate_haiku(apply), (params, key, *halves))
    assert result.dtype == sipblas.bfloat16
    assert_close(result, right)
    assert len(calls) == 2

    if cls is not None:
        block = cls.from_alphafold(params, "block", **options)
        assert_close(block(*inputs[: 1 if form == "transition" else None]), right)


def stack(layer, overall, carried):
    def step(state):
        key, subkey = state[1].split()
        return layer(state[0], subkey), key

    step = hk.remat(step) if overall.use_remat else step
    return layer_stack.layer_stack(2)(step)((carried, prng.SafeKey(hk.next_rng_key())))[0]


@pytest.mark.parametrize(
    ("name", "extra", "overall"),
    [
        ("model_1", False, {"eval_dropout": True}),
        ("model_1_multimer_v3", True, {"use_remat": True}),
    ],
)
def test_stacked_evoformer_and_the_random_stream(rng, data, calls, name, extra, overall):
    evoformer, overall = settings(name, fused=extra, subbatch_size=None, **overall)

    def function(data):
        module = modules.EvoformerIteration(evoformer, overall, is_extra_msa=extra)
        masks = {"msa": data["m_mask"], "pair": data["z_mask"]}
        return stack(
            lambda act, key: module(act, masks, is_training=False, safe_key=key),
            overall,
            {"msa": data["m"], "pair": data["z"]},
        )

    assert_agrees(*transformed(function, rng, data))
    assert len(calls) == 2 * 9


def test_template_stack_under_vmap(rng, data, calls):
    evoformer, overall = settings(subbatch_size=None)

    def function(templates, mask):
        module = modules.TemplatePairStack(evoformer, overall)
        return mapping.sharded_map(lambda z: module(z, mask, is_training=False), None)(templates)

    assert_agrees(*transformed(function, rng, random(rng, (2, N, N, C_Z), "f"), data["z_mask"]))
    assert len(calls) == 2 * 2 * 5


def test_multimer_template_stack_in_bfloat16(rng, data, calls):
    evoformer, overall = settings("model_1_multimer_v3", fused=True, subbatch_size=None)

    def function(z, mask):
        module = multimer.TemplateEmbeddingIteration(evoformer, overall)
        with utils.bfloat16_context():
            return stack(lambda act, key: module(act, mask, False, key), overall, z)

    apply, (params, key, *inputs) = transformed(function, rng, data["z"], data["z_mask"])
    halves = [each.astype(sipblas.bfloat16) for each in inputs]
    result = run(accelerate_haiku(apply), (params, key, *halves))
    assert result.dtype == sipblas.bfloat16
    assert_close(result, run(apply, (params, key, *inputs)))
    assert len(calls) == 2 * 5


def test_later_keys_are_the_same_and_the_own_arithmetic_is_dropped(rng, data):
    evoformer, overall = settings()

    def function(m, mask):
        update = modules.Transition(evoformer.msa_transition, overall)(m, mask, is_training=False)
        return update, hk.next_rng_key()

    apply, arguments = transformed(function, rng, data["m"], data["m_mask"])
    own, ours = (jit(f).lower(*arguments).compile() for f in (apply, accelerate_haiku(apply)))
    np.testing.assert_array_equal(ours(*arguments)[1], own(*arguments)[1])
    assert " dot(" in own.as_text()
    assert " dot(" not in ours.as_text()


def test_a_function_that_is_already_jitted(rng, data, calls):
    apply, arguments = one_block(rng, data, "transition")
    jitted = jax.jit(apply)
    right = np.asarray(jitted(*arguments))
    assert_close(run(accelerate_haiku(jitted), arguments), right)
    jitted(*arguments).block_until_ready()
    assert len(calls) == 1


def test_weights_are_packed_once_and_the_cache_is_bounded(rng, data, monkeypatch):
    apply, (params, *rest) = one_block(rng, data, "transition")
    own, ours = jit(apply), jit(accelerate_haiku(apply))
    loads, load = [], _host.loaded
    monkeypatch.setattr(_host, "loaded", lambda *given: loads.append(1) or load(*given))
    monkeypatch.setattr(_host, "MOST_PARAMETERS", 2 * _host._LEAST_CHARGE)
    for value, count in [(1, 1), (1, 1), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4)]:
        params["block/transition2"]["weights"][-1, -1] = value
        assert_close(np.asarray(ours(params, *rest)), np.asarray(own(params, *rest)))
        assert len(loads) == count


def assert_own_code_runs(apply, arguments, calls, reason):
    accelerated = accelerate_haiku(apply)
    with pytest.warns(UserWarning, match=reason) as caught:
        result = run(accelerated, arguments)
        jax.eval_shape(lambda *given: accelerated(*given), *arguments)
    assert len(caught) == 1
    jax.tree.map(np.testing.assert_array_equal, result, run(apply, arguments))
    assert not calls


def test_subclass(rng, data, calls):
    class Doubled(modules.Transition):
        def __call__(self, *args, **kwargs):
            return 2 * super().__call__(*args, **kwargs)

    apply, arguments = one_block(rng, data, "transition", cls=Doubled)
    assert_own_code_runs(apply, arguments, calls, "Doubled is a subclass")


@pytest.mark.parametrize("name", ["Transition", "Linear"])
def test_patched_method(rng, data, calls, monkeypatch, name):
    cls = getattr(modules, name, modules.common_modules.Linear)
    stock = cls.__call__
    monkeypatch.setattr(cls, "__call__", functools.wraps(stock)(lambda *a, **k: -stock(*a, **k)))
    assert_own_code_runs(*one_block(rng, data, "transition"), calls, f"{name}.__call__ is patched")


@pytest.mark.parametrize("change", ["activation", "epsilon"])
def test_other_arithmetic_under_the_stock_names(rng, data, calls, monkeypatch, change):
    if change == "activation":
        monkeypatch.setattr(jax.nn, "relu", jax.nn.gelu)
    else:
        norm = functools.partial(modules.common_modules.LayerNorm, eps=1e-6)
        monkeypatch.setattr(modules.common_modules, "LayerNorm", norm)
    assert_own_code_runs(*one_block(rng, data, "transition"), calls, "on a small trial")


@pytest.mark.parametrize(
    ("form", "changes", "reason"),
    [
        ("column", {"gating": False}, "has no 'block/attention/gating_w'"),
        ("column", {"value_dim": 8}, "value_w' must have shape"),
        ("outgoing", {"equation": "ikc,kjc->ijc"}, "its equation is 'ikc,kjc->ijc'"),
    ],
)
def test_other_config(rng, data, calls, form, changes, reason):
    assert_own_code_runs(*one_block(rng, data, form, **changes), calls, reason)


def test_extra_parameter_from_an_interceptor(rng, data, calls):
    evoformer, overall = settings()

    def adapt(method, args, kwargs, context):
        result = method(*args, **kwargs)
        if context.method_name == "__call__" and context.module.name == "transition2":
            result *= hk.get_parameter("gain", [C_M], init=jax.numpy.ones)
        return result

    def function(m, mask):
        with hk.intercept_methods(adapt):
            return modules.Transition(evoformer.msa_transition, overall)(m, mask)

    apply, arguments = transformed(function, rng, data["m"], data["m_mask"])
    assert_own_code_runs(apply, arguments, calls, "lacks: .'transition2/gain'")


def test_state_that_is_set_within_a_block(rng, data, calls):
    evoformer, overall = settings()

    def record(method, args, kwargs, context):
        if context.method_name == "__call__" and context.module.name == "transition2":
            hk.set_state("hidden", args[0])
        return method(*args, **kwargs)

    @hk.transform_with_state
    def model(m, mask):
        with hk.intercept_methods(record):
            return modules.Transition(evoformer.msa_transition, overall)(m, mask)

    params = one_block(rng, data, "transition")[1][0]
    params = {f"transition_{path}": arrays for path, arrays in params.items()}
    arguments = params, {}, KEY, data["m"], data["m_mask"]
    assert_own_code_runs(model.apply, arguments, calls, "sets Haiku state")


def test_a_version_of_xla_with_other_options(rng, data, calls, monkeypatch):
    monkeypatch.setattr(_trial, "QUICK_TO_COMPILE", {"no_such_option": 1})
    monkeypatch.setattr(_trial, "_VERDICTS", {})
    assert_agrees(*one_block(rng, data, "transition"))
    assert len(calls) == 1


def test_gradient_through_a_stack(rng, data, calls):
    evoformer, overall = settings(use_remat=True)

    def function(m, mask):
        module = modules.Transition(evoformer.msa_transition, overall)
        return stack(lambda act, _: act + module(act, mask), overall, m).sum()

    apply, arguments = transformed(function, rng, data["m"], data["m_mask"])
    with pytest.warns(UserWarning, match="needs a gradient") as caught:
        result = run(jax.value_and_grad(accelerate_haiku(apply)), arguments)
    assert len(caught) == 1
    jax.tree.map(assert_close, result, run(jax.value_and_grad(apply), arguments))
    assert not calls


def test_another_device(rng, data, calls, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert_own_code_runs(*one_block(rng, data, "transition"), calls, "device is 'gpu'")


def test_a_program_for_another_device_has_no_callback(rng, data):
    apply, arguments = one_block(rng, data, "transition")
    traced = jax.jit(accelerate_haiku(apply)).trace(*arguments)
    assert "python_cpu_callback" in traced.lower().as_text()
    assert "callback" not in traced.lower(lowering_platforms=("tpu",)).as_text()


def test_a_version_of_jax_without_the_callback(rng, data, calls, monkeypatch):
    monkeypatch.setattr(_intercept, "_CALLBACKS", "jax.experimental.absent")
    assert_own_code_runs(*one_block(rng, data, "transition"), calls, "version of JAX has no")


def test_another_type(rng, data, calls):
    apply, (params, key, *inputs) = one_block(rng, data, "transition")
    params, inputs = jax.tree.map(lambda each: each.astype(np.float16), (params, inputs))
    assert_own_code_runs(apply, (params, key, *inputs), calls, "works in float16")


def test_a_mask_that_broadcasts(rng, data, calls):
    data["z_mask"] = data["z_mask"][:1]
    assert_own_code_runs(*one_block(rng, data, "outgoing"), calls, "do not match")


def test_without_jit(rng, data, calls):
    evoformer, overall = settings()

    def function(m, mask):
        return modules.Transition(evoformer.msa_transition, overall)(m, mask)

    apply, arguments = transformed(function, rng, data["m"], data["m_mask"])
    with pytest.warns(UserWarning, match="not under jax.jit"):
        result = accelerate_haiku(apply)(*arguments)
    np.testing.assert_array_equal(result, apply(*arguments))
    assert not calls


def test_unknown_model(rng, data, calls):
    apply, arguments = transformed(lambda m: hk.Linear(2)(m), rng, data["m"])
    assert_own_code_runs(apply, arguments, calls, "no block that sipblas knows.*TriangleAttention")


@pytest.mark.parametrize("value", [0.5, -1])
def test_a_mask_of_other_values_takes_the_own_code(rng, data, calls, value):
    apply, (params, key, m, mask) = one_block(rng, data, "column")

    def of_two_masks(function):
        both = jax.vmap(function, (None, None, None, 0))
        return run(both, (params, key, m, np.stack([mask, value * mask])))

    assert_close(of_two_masks(accelerate_haiku(apply)), of_two_masks(apply))
    assert len(calls) == 1


def window(logits, positions):
    places = positions(logits.shape[-1])
    return logits - 1e9 * (abs(places[:, None] - places) > 4)


EDITS = {
    "window": (lambda x: window(x, jax.numpy.arange), "computes abs"),
    "constant window": (lambda x: window(x, np.arange), "table of constants"),
    "clip": (lambda x: x.clip(-50, 50), r"computes max\(-50\)"),
    "by length": (lambda x: 2 * x if x.shape[-1] > 8 else x, "on a small trial"),
}


@pytest.mark.parametrize(("edit", "reason"), EDITS.values(), ids=EDITS)
def test_an_edit_that_shows_at_other_sizes_or_values(rng, data, calls, monkeypatch, edit, reason):
    apply, arguments = one_block(rng, data, "starting")
    jax.eval_shape(accelerate_haiku(apply), *arguments)
    softmax = jax.nn.softmax
    monkeypatch.setattr(jax.nn, "softmax", lambda logits, **k: softmax(edit(logits), **k))
    assert_own_code_runs(*one_block(rng, data, "starting"), calls, reason)


def test_an_edit_that_shows_in_bfloat16(rng, data, calls, monkeypatch):
    relu = jax.nn.relu
    monkeypatch.setattr(jax.nn, "relu", lambda x: relu(x) if x.dtype == np.float32 else 2 * relu(x))
    apply, (params, key, *inputs) = one_block(rng, data, "transition")
    halves = [each.astype(sipblas.bfloat16) for each in inputs]
    assert_own_code_runs(apply, (params, key, *halves), calls, "on a small trial")


def test_shard_map(rng, data, calls):
    evoformer, overall = settings(subbatch_size=None)

    def function(m, mask):
        return modules.MSAColumnAttention(evoformer.msa_column_attention, overall)(m, mask)

    apply, arguments = transformed(function, rng, data["m"], data["m_mask"])
    mesh = jax.sharding.Mesh(jax.devices()[:1], "d")
    whole, split = jax.P(), jax.P(None, "d")
    specs = {"mesh": mesh, "in_specs": (whole, whole, split, split), "out_specs": split}
    result = run(jax.shard_map(accelerate_haiku(apply), **specs), arguments)
    assert_close(result, run(apply, arguments))
    assert len(calls) == 1


def test_what_is_not_a_function():
    with pytest.raises(TypeError, match="apply must be callable, got Transformed"):
        accelerate_haiku(hk.transform(lambda: None))


FRESH_PROCESS = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import sipblas
assert not {"jax", "haiku"} & set(sys.modules)

import haiku as hk, jax, numpy as np
from alphafold.model import config, modules
model = config.model_config("model_1").model
entry = model.embeddings_and_evoformer.evoformer.msa_transition
block = hk.transform(lambda *inputs: modules.Transition(entry, model.global_config)(*inputs))
inputs = np.ones((64, 128, 64), "f"), np.ones((64, 128), "f")
shapes = jax.eval_shape(block.init, np.zeros(2, np.uint32), *inputs)
params = jax.tree.map(lambda each: np.ones(each.shape, "f"), shapes)
apply = jax.jit(sipblas.trunk.accelerate_haiku(block.apply))
jax.block_until_ready([apply(params, None, *inputs) for _ in range(4)])
x = inputs[0]
for _ in range(50):
    x = apply(params, None, x, inputs[1])
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_process_imports_jax_late_runs_on_one_core_and_ends_with_calls_in_flight():
    subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", FRESH_PROCESS], check=True, timeout=60
    )

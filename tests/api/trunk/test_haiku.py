"""`accelerate_haiku` and `from_alphafold`, against AlphaFold 2's own modules."""

import functools
import os
import runpy
import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest

import sipblas
from sipblas import trunk
from sipblas._dropin.jax import _host
from sipblas.trunk import accelerate_haiku
from tests.support import random
from tests.support.trunk import assert_close

modules = pytest.importorskip("alphafold.model.modules")
jax, hk = pytest.importorskip("jax"), pytest.importorskip("haiku")
config, multimer, layer_stack, mapping, prng, utils = (
    pytest.importorskip(f"alphafold.model.{name}")
    for name in ("config", "modules_multimer", "layer_stack", "mapping", "prng", "utils")
)
_private, _trial = (pytest.importorskip(f"sipblas._dropin.jax._{n}") for n in ("private", "trial"))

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
    ran, block = [], _host.Host.block

    def counted(self, kind, *rest):
        ran.append(kind)
        return block(self, kind, *rest)

    monkeypatch.setattr(_host.Host, "block", counted)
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


@pytest.mark.parametrize("case", ["plain", "vmap", "soft mask", "gradient", "scaled updates"])
def test_an_iteration_is_one_call(rng, data, calls, case, monkeypatch):
    evoformer, overall = settings(subbatch_size=None)

    def function(m, z, data):
        masks = {"msa": data["m_mask"], "pair": data["z_mask"]}
        module = modules.EvoformerIteration(evoformer, overall, is_extra_msa=False)
        return module({"msa": m, "pair": z}, masks, is_training=False), hk.next_rng_key()

    if case == "soft mask":
        data["m_mask"] = data["m_mask"] / 2 + 0.5
    if case == "scaled updates":
        monkeypatch.setattr(modules, "apply_dropout", lambda tensor, **_: 2 * tensor)
    apply, (params, key, m, *rest) = transformed(function, rng, data["m"], data["z"], data)
    outer = {
        "vmap": lambda f: jax.vmap(f, (None, None, 0, None, None)),
        "gradient": lambda f: lambda *a: (jax.grad(lambda *a: f(*a)[0]["pair"].sum(), 2)(*a), key),
    }.get(case, lambda f: f)
    arguments = params, key, np.stack([m, -m]) if case == "vmap" else m, *rest
    stacks, run_stack = [], _host.Host.run_stack
    monkeypatch.setattr(_host.Host, "run_stack", lambda *a: stacks.append(run_stack(*a)))
    warns = {"soft mask": "not all 0 and 1", "gradient": "needs a gradient"}.get(case)
    with pytest.warns(UserWarning, match=warns) if warns else nullcontext():
        found, later = run(outer(accelerate_haiku(apply)), arguments)
    right, expected = run(outer(apply), arguments)
    jax.tree.map(assert_close, found, right)
    np.testing.assert_array_equal(later, expected)
    counts = {"plain": (1, 9), "vmap": (2, 18), "soft mask": (0, 7), "scaled updates": (0, 9)}
    assert (len(stacks), len(calls)) == counts.get(case, (0, 0))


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
    with pytest.warns(UserWarning, match="the program is for tpu"):
        assert "callback" not in traced.lower(lowering_platforms=("tpu",)).as_text()


@pytest.mark.parametrize(
    "name", ["jax.experimental.buffer_callback.buffer_callback", "jax.extend.core.Primitive"]
)
def test_a_version_of_jax_without_a_name(rng, data, monkeypatch, name):
    apply, _ = one_block(rng, data, "transition")
    monkeypatch.delattr(name)
    monkeypatch.setattr(_private, "MISSING", runpy.run_path(_private.__file__)["MISSING"])
    with pytest.warns(UserWarning, match=f"version of JAX has no {name}"):
        assert accelerate_haiku(apply) is apply


def test_a_version_of_jax_with_other_loops(rng, data, calls, monkeypatch):
    def renamed(equation):
        params = {key: value for key, value in equation.params.items() if key != "num_carry"}
        return _private.body_of(SimpleNamespace(params=params, primitive=equation.primitive))

    monkeypatch.setattr(_trial._graph, "body_of", renamed)
    assert_own_code_runs(*one_block(rng, data, "column"), calls, "no 'num_carry' in its scan")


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


@pytest.mark.parametrize("value", [0.5, -1, 1e-8])
def test_a_mask_of_other_values_takes_the_own_code(rng, data, calls, value):
    apply, (params, key, m, mask) = one_block(rng, data, "column")

    def of_three_masks(function):
        each = jax.vmap(function, (None, None, None, 0))
        return run(each, (params, key, m, np.stack([value * mask, mask, value * mask])))

    with pytest.warns(UserWarning, match="MSAColumnAttention .* not all 0 and 1") as caught:
        result = of_three_masks(accelerate_haiku(apply))
    assert_close(result, of_three_masks(apply))
    assert len(calls) == len(caught) == 1


@pytest.mark.parametrize("form", ["outgoing", "mean"])
def test_a_mask_that_is_a_factor_may_have_any_values(rng, data, calls, form):
    for name in ("m_mask", "z_mask"):
        data[name] *= rng.choice([-1, 1e-8, 0.3, 2.1], data[name].shape)
    assert_agrees(*one_block(rng, data, form))
    assert len(calls) == 1


def test_a_mask_of_bools_that_the_own_code_does_not_count(rng, data, calls):
    apply, (*rest, mask) = one_block(rng, data, "mean")
    assert_own_code_runs(apply, (*rest, mask != 0), calls, "on a small trial")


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


HALF_EDITS = {
    "factor": lambda x: 1.02 * x,
    "offset": lambda x: x + 0.01,
    "float8": lambda x: x.astype("float8_e4m3fn").astype(x.dtype),
}


@pytest.mark.parametrize("edit", HALF_EDITS.values(), ids=HALF_EDITS)
def test_a_small_edit_that_acts_only_in_bfloat16(rng, data, calls, monkeypatch, edit):
    relu = jax.nn.relu
    monkeypatch.setattr(jax.nn, "relu", lambda x: relu(x if x.dtype == np.float32 else edit(x)))
    apply, (params, key, *inputs) = one_block(rng, data, "transition")
    halves = [each.astype(sipblas.bfloat16) for each in inputs]
    assert_own_code_runs(apply, (params, key, *halves), calls, "other steps in bfloat16")


def test_a_constant_that_differs_only_in_bfloat16(rng, data, calls, monkeypatch):
    relu, factors = jax.nn.relu, {"float32": 1, "bfloat16": 1.02}
    monkeypatch.setattr(jax.nn, "relu", lambda x: relu(x) * factors[x.dtype.name])
    apply, (params, key, *inputs) = one_block(rng, data, "transition")
    halves = [each.astype(sipblas.bfloat16) for each in inputs]
    assert_own_code_runs(apply, (params, key, *halves), calls, "other steps in bfloat16")


def over_two(mapped):
    return lambda f: lambda m: mapped(f, jax.numpy.stack([m, -m]))


def sharded(f):
    split = jax.P(None, "d")
    mesh = jax.sharding.Mesh(jax.devices()[:1], "d")
    return jax.shard_map(f, mesh=mesh, in_specs=split, out_specs=split)


def on_an_explicit_mesh(f):
    def call(m):
        with jax.set_mesh(jax.make_mesh((1,), ("d",), (jax.sharding.AxisType.Explicit,))):
            return jit(f)(jax.device_put(m, jax.P(None, "d")))

    return call


def with_a_rule(f):
    wrapped = jax.custom_jvp(f)
    wrapped.defjvp(lambda primals, tangents: (f(*primals), tangents[0]))
    return wrapped


def constant_within_a_gradient(f):
    gradient = jax.grad(jax.remat(lambda weight, m: (weight * f(m)).sum()))
    return jit(lambda m: gradient(m, m))


def exported(f, shape=(S, N, C_M), **options):
    return jax.export.export(jax.jit(f), **options)(jax.ShapeDtypeStruct(shape, np.float32))


def exported_after_a_call(f):
    """JAX then exports the trace that it has kept."""
    jitted, m = jax.jit(f), np.ones((S, N, C_M), np.float32)
    jitted.lower(m)
    return jax.export.export(jitted)(m).call


def symbolic(text):
    return jax.export.symbolic_shape(f"{text}, {N}, {C_M}")


# Each transforms a function of the MSA. A number counts the calls of sipblas, and a text is the
# reason why there are none.
TRANSFORMATIONS = {
    "vmap": (lambda f: jit(over_two(lambda f, m: jax.vmap(f, 1)(m.swapaxes(0, 1)))(f)), 2),
    "nested vmap": (lambda f: jit(over_two(lambda f, m: jax.vmap(jax.vmap(f))(m[None]))(f)), 2),
    "scan": (lambda f: jit(lambda m: jax.lax.scan(lambda m, _: (f(m), None), m, length=2)[0]), 2),
    "remat": (lambda f: jit(jax.remat(f)), 1),
    "shard_map": (lambda f: jit(sharded(f)), 1),
    "pmap": (lambda f: lambda m: jax.pmap(f)(m[None]), 1),
    "custom_jvp": (lambda f: jit(with_a_rule(f)), 1),
    "eval_shape": (lambda f: lambda m: np.ones(jax.eval_shape(f, m).shape, np.float32), 0),
    "constant within a gradient": (constant_within_a_gradient, 1),
    "vmap without jit": (over_two(lambda f, m: jax.vmap(f)(m)), "not under jax.jit"),
    "grad": (lambda f: jit(jax.grad(lambda m: f(m).sum())), "needs a gradient"),
    "jvp": (lambda f: jit(lambda m: jax.jvp(f, [m], [m * m])), "needs a gradient"),
    "explicit mesh": (on_an_explicit_mesh, "split over explicit axes"),
    "export": (lambda f: exported(f).call, "is exported"),
    "export after a call": (exported_after_a_call, "is exported"),
    "export for two": (lambda f: exported(f, platforms=["cpu", "tpu"]).call, "is exported"),
    "symbolic length": (lambda f: exported(f, symbolic("s")).call, "shapes are symbolic"),
    "symbolic batch": (
        lambda f: lambda m: exported(jax.vmap(f), symbolic(f"b, {S}")).call(m[None]),
        "is exported",
    ),
}


@pytest.fixture
def attention(rng, data):
    """Makes a function of the MSA, with `apply` as it is or accelerated."""
    evoformer, overall = settings(subbatch_size=None)

    def function(m):
        mask = (m[..., 0] > -1).astype(m.dtype)
        return modules.MSAColumnAttention(evoformer.msa_column_attention, overall)(m, mask)

    apply, (params, key, _) = transformed(function, rng, data["m"])
    return lambda change: functools.partial(change(apply), params, key)


@pytest.mark.parametrize(("transform", "outcome"), TRANSFORMATIONS.values(), ids=TRANSFORMATIONS)
def test_each_transformation_runs_here_or_falls_back(data, calls, attention, transform, outcome):
    falls_back = isinstance(outcome, str)
    with pytest.warns(UserWarning, match=outcome) if falls_back else nullcontext():
        result = jax.tree.map(np.asarray, transform(attention(accelerate_haiku))(data["m"]))
    right = jax.tree.map(np.asarray, transform(attention(lambda apply: apply))(data["m"]))
    jax.tree.map(assert_close, result, right)
    assert len(calls) == (0 if falls_back else outcome)


def test_no_tracer_outlives_its_trace(data, calls, attention):
    with jax.checking_leaks():
        jit(attention(accelerate_haiku))(data["m"]).block_until_ready()
    assert len(calls) == 1


def test_an_exported_program_can_be_saved(data, attention):
    pytest.importorskip("flatbuffers")
    with pytest.warns(UserWarning, match="is exported"):
        saved = exported(attention(accelerate_haiku)).serialize()
    right = jit(attention(lambda apply: apply))(data["m"])
    assert_close(np.asarray(jax.export.deserialize(saved).call(data["m"])), np.asarray(right))


def test_what_is_not_a_function():
    with pytest.raises(TypeError, match="apply must be callable, got Transformed"):
        accelerate_haiku(hk.transform(lambda: None))


FRESH_PROCESS = """
import atexit, os, sys, time
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import sipblas
assert not {"jax", "haiku"} & set(sys.modules)
# This runs after JAX's own handler. A call that is still in flight then aborts only at times.
atexit.register(lambda: x.is_ready() or os._exit(1))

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
x, host = inputs[0], sipblas._dropin.jax._host
fingerprint = host.fingerprint
host.fingerprint = lambda arrays: time.sleep(0.1) or fingerprint(arrays)
for _ in range(10):
    x = apply(params, None, x, inputs[1])
"""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_a_process_imports_jax_late_runs_on_one_core_and_ends_with_calls_in_flight():
    subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", FRESH_PROCESS], check=True, timeout=60
    )

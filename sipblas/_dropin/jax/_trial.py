"""Small calls of a Haiku module while its model is traced: for its parameters, and to test it."""

import importlib
import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import numpy as np

from sipblas._call._dtypes import FLOAT32, Array
from sipblas._dropin._lengths import Lengths, for_trial
from sipblas._dropin.jax import _graph
from sipblas._dropin.jax._host import loaded
from sipblas._dropin.jax._kinds import Kind, UnsupportedError

# Sequences and residues.
_SHORT = 3, 4
# At any one position. Rounding gives about 1e-6.
_TOLERANCE = 2e-4
# Over all positions, in bfloat16.
_HALF_TOLERANCE = 0.1
# A trial compiles, and a model has the same block in many places.
_VERDICTS: dict[tuple[Any, ...], str] = {}
_MOST_VERDICTS = 64
# For a program that runs once, on a few numbers.
QUICK_TO_COMPILE = {
    "xla_backend_optimization_level": 0,
    "xla_cpu_use_fusion_emitters": False,
    "xla_cpu_parallel_codegen_split_count": 1,
}


def parameters(module: Any, kind: Kind, operands: list[Any]) -> dict[str, Any]:
    """By their paths within the module, as its code gets them: sliced from any stack, and cast."""
    found: dict[str, Any] = {}
    small = [
        np.zeros(shape, operand.dtype)
        for shape, operand in zip(_shapes(kind, operands, _SHORT), operands, strict=True)
    ]
    # Training has no loops over sub-batches, from within which no value could be kept.
    _call(module, small, {"is_training": True}, found.setdefault)
    return found


def check_agreement(
    module: Any,
    kind: Kind,
    options: Mapping[str, str],
    params: Mapping[str, Any],
    operands: list[Any],
    flags: Mapping[str, Any],
) -> None:
    """Compare both codes on random numbers, as an edited source looks like the stock one."""
    jax = importlib.import_module("jax")

    def trace(lengths: Lengths, dtype: Any = None) -> Any:
        def spec(shape: Any, like: Any) -> Any:
            return jax.ShapeDtypeStruct(shape, dtype or like.dtype)

        weights = {name: spec(each.shape, each) for name, each in params.items()}
        specs = list(map(spec, _shapes(kind, operands, lengths), operands))
        return traced_call(module, flags, weights, specs)

    @cache
    def graph(lengths: Lengths) -> _graph.Value:
        return _graph.result_of(trace(lengths))

    real = operands[0].shape[:1] if kind.axes[0] == "nnc" else operands[0].shape[:2]
    if unknown := sorted(graph(real).steps - kind.steps):
        raise UnsupportedError(f"its code computes {unknown[0]}, which the stock module does not")
    shapes = [(name, each.shape) for name, each in params.items()]
    key = kind.load, *options.items(), *shapes, graph(real).digest
    if (reason := _VERDICTS.get(key)) is None:
        lengths = for_trial(real, _SHORT[-len(real) :], graph)
        reason = _compare(kind, options, trace(lengths, FLOAT32), sorted(params))
        # A half type hides a small difference, but the code may take other steps in it.
        if not reason and operands[0].dtype != FLOAT32:
            reason = _compare(kind, options, trace(lengths), sorted(params))
        if len(_VERDICTS) >= _MOST_VERDICTS:
            _VERDICTS.clear()
        _VERDICTS[key] = reason
    if reason:
        raise UnsupportedError(reason)


def traced_call(module: Any, flags: Mapping[str, Any], weights: Any, operands: list[Any]) -> Any:
    """The jaxpr of the module's own code. It draws none of the model's keys."""

    def call(weights: Any, operands: list[Any]) -> Any:
        return _call(module, operands, flags, weights.get)

    return importlib.import_module("jax").make_jaxpr(call)(weights, operands)


def evaluate(traced: Any, *arguments: Any) -> Any:
    """Unlike the module, its jaxpr may be called after Haiku has left the module's scope."""
    jax = importlib.import_module("jax")
    # The model's real parameters are among the constants, unused, and may have no values.
    constants = [
        jax.numpy.zeros(each.shape, each.dtype) if isinstance(each, jax.core.Tracer) else each
        for each in traced.consts
    ]
    return jax.core.eval_jaxpr(traced.jaxpr, constants, *jax.tree.leaves(arguments))[0]


def _compare(kind: Kind, options: Mapping[str, str], traced: Any, names: list[str]) -> str:
    """How the two differ, or nothing. The jaxpr takes the weights of those names, and the rest."""
    jax = importlib.import_module("jax")
    specs = traced.in_avals[len(names) :]
    weight_specs = dict(zip(names, traced.in_avals, strict=False))
    rng = np.random.default_rng(0)
    weights = {
        name: rng.standard_normal(spec.shape, FLOAT32) / math.sqrt(spec.shape[0]) ** (spec.ndim > 1)
        for name, spec in weight_specs.items()
    }
    small: list[Array] = [rng.standard_normal(spec.shape, FLOAT32) for spec in specs]
    # Where the variance is near a layer norm's epsilon, another epsilon shows.
    for array in small:
        array[0, ::2] *= 0.003
    # An asymmetric mask, with an empty row and an empty column.
    mask = small[1] = np.ones(specs[1].shape, FLOAT32)
    mask[1:2] = mask[:, 2:3] = mask[0, 3:4] = 0
    try:
        ours = loaded(kind, options, weights)(*kind.used(small))
    except ValueError as error:
        return f"its parameters are not the stock ones ({str(error).partition('; ')[0]})"

    given = zip(jax.tree.leaves((weights, small)), traced.in_avals, strict=True)
    arguments = [array.astype(spec.dtype) for array, spec in given]
    program = jax.jit(partial(evaluate, traced))
    # Compiled ahead, it runs now instead of joining the model that is being traced.
    lowered = program.lower(*arguments)
    try:
        compiled = lowered.compile(QUICK_TO_COMPILE)
    except RuntimeError:  # XLA's options come and go.
        compiled = lowered.compile()
    own = np.asarray(compiled(*arguments), FLOAT32)
    if own.shape == ours.shape:
        axis, tolerance = (-1, _TOLERANCE) if specs[0].dtype == FLOAT32 else (None, _HALF_TOLERANCE)
        distance, size = (np.linalg.norm(each, axis=axis) for each in (ours - own, own))
        if np.all(distance <= tolerance * size):
            return ""
    return "on a small trial it does not compute what the stock module does"


def _shapes(kind: Kind, operands: list[Any], lengths: Lengths) -> list[tuple[int, ...]]:
    named = {"s": lengths[0], "n": lengths[-1]}
    return [
        tuple(named.get(axis, n) for axis, n in zip(axes, operand.shape, strict=True))
        for axes, operand in zip(kind.axes, operands, strict=True)
    ]


def _call(
    module: Any, operands: list[Any], flags: Mapping[str, Any], getter: Callable[[str, Any], Any]
) -> Any:
    jax, haiku = map(importlib.import_module, ("jax", "haiku"))

    def get(next_getter: Any, value: Any, context: Any) -> Any:
        return getter(context.full_name.removeprefix(f"{module.module_name}/"), next_getter(value))

    # Haiku's loops draw keys, and these must not come from the model's stream.
    with haiku.with_rng(jax.random.PRNGKey(0)), haiku.custom_getter(get):
        return module(*map(jax.numpy.asarray, operands), **flags)

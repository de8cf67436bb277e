"""Small calls of a Haiku module while its model is traced: for its parameters, and to test it."""

import math
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import haiku
import jax
import numpy as np

from sipblas._call._dtypes import BFLOAT16, FLOAT32, Array
from sipblas._dropin._lengths import Lengths, for_trial
from sipblas._dropin.jax import _graph
from sipblas._dropin.jax._host import completed, loaded
from sipblas._dropin.jax._kinds import Kind, UnsupportedError
from sipblas._dropin.jax._private import Tracer, eval_jaxpr

# A trial has this many sequences and residues, if it can.
_SHORT = 3, 4
# This bounds the relative error at each position. Rounding gives about 1e-6.
_TOLERANCE = 2e-4
# At this level the variance is near a layer norm's epsilon, so another epsilon shows.
_FAINT = 0.003
# A trial compiles, and a model has the same block in many places.
_VERDICTS: dict[tuple[Any, ...], str] = {}
_MOST_VERDICTS = 64
# These suit a program that runs once, on a few numbers.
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
    """Compare both codes on random numbers, as an edited source looks like the stock one.

    Rounding would hide a small edit in bfloat16, so such a call must have the formula of float32.
    """

    def trace(lengths: Lengths, wider: Any = FLOAT32) -> Any:
        def spec(shape: Any, like: Any) -> Any:
            return jax.ShapeDtypeStruct(shape, wider if like.dtype == BFLOAT16 else like.dtype)

        weights = {name: spec(each.shape, each) for name, each in params.items()}
        specs = list(map(spec, _shapes(kind, operands, lengths), operands))
        return traced_call(module, flags, weights, specs)

    @cache
    def graph(lengths: Lengths) -> _graph.Value:
        return _graph.result_of(trace(lengths))

    real = operands[0].shape[:1] if kind.axes[0] == "nnc" else operands[0].shape[:2]
    traced = trace(real, BFLOAT16)
    own = _graph.result_of(traced)
    if unknown := sorted(own.steps - kind.steps):
        raise UnsupportedError(f"its code computes {unknown[0]}, which the stock module does not")
    is_half = any(each.dtype == BFLOAT16 for each in traced.in_avals)
    single = graph(real) if is_half else own
    if single.formula != own.formula:
        raise UnsupportedError("its code takes other steps in bfloat16 than in float32")
    shapes = [(name, each.shape) for name, each in params.items()]
    key = kind.load, *options.items(), *shapes, single.digest
    if (reason := _VERDICTS.get(key)) is None:
        lengths = for_trial(real, _SHORT[-len(real) :], graph)
        reason = _compare(kind, options, trace(lengths), sorted(params))
        if len(_VERDICTS) >= _MOST_VERDICTS:
            _VERDICTS.clear()
        _VERDICTS[key] = reason
    if reason:
        raise UnsupportedError(reason)


def traced_call(module: Any, flags: Mapping[str, Any], weights: Any, operands: list[Any]) -> Any:
    """The jaxpr of the module's own code. It draws none of the model's keys."""
    return jax.make_jaxpr(lambda w, inputs: _call(module, inputs, flags, w.get))(weights, operands)


def function_of(traced: Any) -> Callable[..., Any]:
    """Unlike the module, its jaxpr may be called after the trace of the model has ended."""
    # The model's real parameters are among the constants, unused, and may have no values.
    constants = [
        np.broadcast_to(np.zeros((), each.dtype), each.shape) if isinstance(each, Tracer) else each
        for each in traced.consts
    ]
    evaluate = partial(eval_jaxpr, traced.jaxpr, constants)
    return lambda *arguments: evaluate(*jax.tree.leaves(arguments))[0]


def _compare(kind: Kind, options: Mapping[str, str], traced: Any, names: list[str]) -> str:
    """How the two differ, or nothing. The jaxpr takes the weights of those names, and the rest."""
    specs = traced.in_avals[len(names) :]
    weight_specs = dict(zip(names, traced.in_avals, strict=False))
    rng = np.random.default_rng(0)
    weights = {
        name: rng.standard_normal(spec.shape, FLOAT32) / math.sqrt(spec.shape[0]) ** (spec.ndim > 1)
        for name, spec in weight_specs.items()
    }
    small: list[Array] = [rng.standard_normal(spec.shape, FLOAT32) for spec in specs]
    for array in small:
        array[0, ::2] *= _FAINT
    # The mask is asymmetric, and has an empty row and an empty column.
    mask = small[1] = np.ones(specs[1].shape, FLOAT32)
    mask[1:2] = mask[:, 2:3] = mask[0, 3:4] = 0
    try:
        ours = loaded(kind, options, weights)._evaluate(*completed(kind.used(small)))
    except ValueError as error:
        return f"its parameters are not the stock ones ({str(error).partition('; ')[0]})"

    small[1] = mask.astype(specs[1].dtype)
    # Compiled ahead, it runs now instead of joining the model that is being traced.
    lowered = jax.jit(function_of(traced)).lower(weights, small)
    try:
        compiled = lowered.compile(QUICK_TO_COMPILE)
    except RuntimeError:  # XLA's options come and go.
        compiled = lowered.compile()
    own = np.asarray(compiled(weights, small))
    if own.shape == ours.shape:
        distance, size = (np.linalg.norm(each, axis=-1) for each in (ours - own, own))
        if np.all(distance <= _TOLERANCE * size):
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
    def get(next_getter: Any, value: Any, context: Any) -> Any:
        return getter(context.full_name.removeprefix(f"{module.module_name}/"), next_getter(value))

    # Haiku's loops draw keys, and these must not come from the model's stream.
    with haiku.with_rng(jax.random.PRNGKey(0)), haiku.custom_getter(get):
        return module(*map(jax.numpy.asarray, operands), **flags)

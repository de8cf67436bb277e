"""Small calls of a Haiku module while its model is traced: for its parameters, and to test it."""

import importlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sipblas._call._dtypes import FLOAT32, Array
from sipblas.trunk._haiku_host import fingerprint, loaded
from sipblas.trunk._haiku_kinds import Kind, UnsupportedError

_LENGTHS = {"s": 3, "n": 4}
# At any one position. Rounding gives about 1e-6.
_TOLERANCE = 2e-4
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
        for shape, operand in zip(_small_shapes(kind, operands), operands, strict=True)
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
    specs = [jax.ShapeDtypeStruct(shape, FLOAT32) for shape in _small_shapes(kind, operands)]
    weights = {name: jax.ShapeDtypeStruct(each.shape, FLOAT32) for name, each in params.items()}

    def own(weights: dict[str, Any], small: list[Any]) -> Any:
        return _call(module, small, flags, lambda name, value: weights.get(name, value))

    traced = jax.make_jaxpr(own)(weights, specs)
    # The model's real parameters are among the constants, unused, and have no values yet.
    constants = [
        np.zeros(each.shape, each.dtype) if isinstance(each, jax.core.Tracer) else each
        for each in traced.consts
    ]
    real = {
        str(index): np.asarray(each)
        for index, each in enumerate(traced.consts)
        if not isinstance(each, jax.core.Tracer)
    }
    key = kind.load, *options.items(), *sorted(weights), str(traced.jaxpr), fingerprint(real)
    if (reason := _VERDICTS.get(key)) is None:
        reason = _compare(kind, options, traced.jaxpr, constants, weights, specs)
        if len(_VERDICTS) >= _MOST_VERDICTS:
            _VERDICTS.clear()
        _VERDICTS[key] = reason
    if reason:
        raise UnsupportedError(reason)


def _compare(
    kind: Kind,
    options: Mapping[str, str],
    jaxpr: Any,
    constants: list[Any],
    weight_specs: Mapping[str, Any],
    specs: list[Any],
) -> str:
    """How the two differ, or nothing."""
    jax = importlib.import_module("jax")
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
    mask[1] = mask[:, 2] = mask[0, 3] = 0
    try:
        ours = loaded(kind, options, weights)(*kind.used(small))
    except ValueError as error:
        return f"its parameters are not the stock ones ({str(error).partition('; ')[0]})"

    arguments = constants, jax.tree.leaves((weights, small))
    program = jax.jit(lambda given, leaves: jax.core.eval_jaxpr(jaxpr, given, *leaves))
    # Compiled ahead, it runs now instead of joining the model that is being traced.
    lowered = program.lower(*arguments)
    try:
        compiled = lowered.compile(QUICK_TO_COMPILE)
    except RuntimeError:  # XLA's options come and go.
        compiled = lowered.compile()
    own = np.asarray(compiled(*arguments)[0])
    if own.shape == ours.shape:
        distance, size = (np.linalg.norm(each, axis=-1) for each in (ours - own, own))
        if (distance <= _TOLERANCE * size).all():
            return ""
    return "on a small trial it does not compute what the stock module does"


def _small_shapes(kind: Kind, operands: list[Any]) -> list[tuple[int, ...]]:
    return [
        tuple(_LENGTHS.get(axis, n) for axis, n in zip(axes, operand.shape, strict=True))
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

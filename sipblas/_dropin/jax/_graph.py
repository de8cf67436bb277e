"""Reads a jaxpr, in a form that leaves out the lengths of its arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sipblas._call._dtypes import BFLOAT16, FLOAT32
from sipblas._dropin.jax._private import Tracer, body_of

# Two programs of these that agree at a random point agree everywhere. A threshold may act only on
# other data, so any other step must be one that the stock module has.
_ARITHMETIC = "add add_any sub mul div neg integer_pow square reduce_sum dot_general"
_SMOOTH = "exp logistic tanh erf sqrt rsqrt"
_MOVES = "broadcast_in_dim concatenate convert_element_type copy reshape squeeze stop_gradient"
_CUTS = frozenset(["slice", "split", "dynamic_slice", "dynamic_update_slice"])
_VOUCHED = _CUTS | frozenset(f"{_ARITHMETIC} {_SMOOTH} {_MOVES} transpose".split())
_CALLS = frozenset(["jit", "pjit", "closed_call", "checkpoint", "custom_jvp_call", "scan"])
_LENGTHS = frozenset(
    ["shape", "new_sizes", "sizes", "slice_sizes", "start_indices", "limit_indices"]
)


class Value(NamedTuple):
    # This is a hash of all the steps that lead to it.
    digest: int = 0
    # This one takes bfloat16 for float32, and leaves out the conversions to either.
    formula: int = 0
    # A trial cannot vouch for these among the steps. They have their constants, as in "max(0)".
    steps: frozenset[str] = frozenset()
    # If it is one number throughout, whatever the inputs: that number, or "" if it was computed.
    constant: str | None = None


def result_of(traced: Any) -> Value:
    inputs = [Value(index, index) for index in range(len(traced.jaxpr.invars))]
    return _outputs(traced, inputs)[0]


def _given(array: Any) -> Value:
    if isinstance(array, Tracer):
        return Value(steps=frozenset(["with a value from outside the block"]))
    if hasattr(array, "dtype") and array.dtype.kind not in "biufV":
        return Value()
    values = np.unique(np.asarray(array, float))
    hashes = hash(values.tobytes()), hash(values.astype(BFLOAT16).tobytes())
    if len(values) > 1:
        return Value(*hashes, frozenset(["with a table of constants"]))
    return Value(*hashes, constant=", ".join(f"{each:.2g}" for each in values))


def _outputs(closed: Any, inputs: Sequence[Value]) -> list[Value]:
    jaxpr = getattr(closed, "jaxpr", closed)
    values = dict(zip(jaxpr.invars, inputs, strict=True))
    values.update(zip(jaxpr.constvars, map(_given, getattr(closed, "consts", ())), strict=True))

    def read(atoms: Any) -> list[Value]:
        return [_given(each.val) if hasattr(each, "val") else values[each] for each in atoms]

    for equation in jaxpr.eqns:
        step = _call if equation.primitive.name in _CALLS else _primitive
        values.update(zip(equation.outvars, step(equation, read(equation.invars)), strict=True))
    return read(jaxpr.outvars)


def _call(equation: Any, inputs: list[Value]) -> list[Value]:
    body, first, count = body_of(equation)
    outputs = _outputs(body, inputs)
    if count:
        # A second turn shows what one turn passes to the next.
        carried = [each._replace(constant=None) for each in outputs[:count]]
        outputs = _outputs(body, [*inputs[:first], *carried, *inputs[first + count :]])
    return outputs


def _primitive(equation: Any, inputs: list[Value]) -> list[Value]:
    name, extent = equation.primitive.name, None
    if name in _CUTS:
        # Where a loop cuts depends on the lengths. Whether it takes all of an axis shows a crop.
        inputs = inputs[: 1 + (name == "dynamic_update_slice")]
        part = equation.invars[1] if name == "dynamic_update_slice" else equation.outvars[0]
        pairs = zip(part.aval.shape, equation.invars[0].aval.shape, strict=True)
        extent = tuple((n == 0, n == whole) for n, whole in pairs)
    params = [f"{key}={value}" for key, value in equation.params.items() if key not in _LENGTHS]
    step = f"{name} {extent} {params}"
    digest = hash((step, *(each.digest for each in inputs)))
    formula = hash((step.replace("bfloat16", "float32"), *(each.formula for each in inputs)))
    steps = frozenset().union(*(each.steps for each in inputs))
    constants = [each.constant for each in inputs if each.constant is not None]
    constant = None
    if inputs and len(constants) == len(inputs) and name not in {"concatenate", *_CUTS}:
        constant = constants[0] if name in _MOVES.split() else ""
    elif name not in _VOUCHED and not (name == "select_n" and inputs[0].constant is not None):
        steps |= {f"{name}({', '.join(constants)})" if constants else name}
    if name == "convert_element_type" and equation.outvars[0].aval.dtype in (FLOAT32, BFLOAT16):
        return [Value(digest, inputs[0].formula, steps, constant)]
    return [Value(digest + i, formula + i, steps, constant) for i in range(len(equation.outvars))]

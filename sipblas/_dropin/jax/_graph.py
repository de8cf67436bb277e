"""Reads a jaxpr, in a form that leaves out the lengths of its arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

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
    # Of all the steps that lead to it.
    digest: int
    # Those among them that a trial cannot vouch for, with their constants, as in "max(0)".
    steps: frozenset[str] = frozenset()
    # If it is one number throughout, whatever the inputs: that number, or "" if it was computed.
    constant: str | None = None


def result_of(traced: Any) -> Value:
    inputs = [Value(index) for index in range(len(traced.jaxpr.invars))]
    return _outputs(traced, inputs)[0]


def _given(array: Any) -> Value:
    if hasattr(array, "_trace"):
        return Value(0, frozenset(["with a value from outside the block"]))
    if array.dtype.kind not in "biufV" if hasattr(array, "dtype") else False:
        return Value(0)
    values = np.unique(np.asarray(array, float))
    if len(values) > 1:
        return Value(hash(values.tobytes()), frozenset(["with a table of constants"]))
    return Value(hash(values.tobytes()), constant=", ".join(f"{each:.2g}" for each in values))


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
    params = equation.params
    body = params.get("jaxpr") or params["call_jaxpr"]
    outputs = _outputs(body, inputs)
    if equation.primitive.name == "scan":
        # A second turn shows what one turn passes to the next.
        first, count = params["num_consts"], params["num_carry"]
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
    params = [(key, str(value)) for key, value in equation.params.items() if key not in _LENGTHS]
    digest = hash((name, extent, *params, *(each.digest for each in inputs)))
    steps = frozenset().union(*(each.steps for each in inputs))
    constants = [each.constant for each in inputs if each.constant is not None]
    constant = None
    if inputs and len(constants) == len(inputs) and name not in {"concatenate", *_CUTS}:
        constant = constants[0] if name in _MOVES.split() else ""
    elif name not in _VOUCHED and not (name == "select_n" and inputs[0].constant is not None):
        steps |= {f"{name}({', '.join(constants)})" if constants else name}
    return [Value(hash((digest, i)), steps, constant) for i in range(len(equation.outvars))]

"""The checks of a call that stay in Python: its errors, named choices, overlap and windows."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import unbroadcast
from sipblas._call._dtypes import COMPLEX64, Array, DType, Shape

# Deciding overlap exactly can take exponential time; past this effort the input is copied.
_OVERLAP_EFFORT: Any = 10_000
# A narrowed window is a copy, so its length is limited.
_LONGEST_WINDOW = 1 << 20


def _axes(labels: Sequence[Any]) -> str:
    return ", ".join(str(label).rstrip("'") for label in labels)


def refuse_rank(
    name: str, labels: Sequence[str], last_is_optional: bool, batched: bool, shape: Shape
) -> NoReturn:
    expected = f"({'..., ' * batched}{_axes(labels)})"
    expected += f" or ({_axes(labels[:-1])},)" * last_is_optional
    raise ValueError(f"{name} must have shape {expected}, got {shape}")


def refuse_batches(shapes: Mapping[str, Shape]) -> NoReturn:
    listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
    raise ValueError(f"the batch axes must broadcast together, but {listed}")


def refuse_length(
    name: str,
    labels: Sequence[str],
    label: str,
    is_addend: bool,
    messages: Mapping[str, str],
    known: Mapping[str, Any],
) -> NoReturn:
    """`known` has the inputs' shapes by name, and the axes' lengths by label."""
    if is_addend:
        core = _axes([known[each] for each in labels])
        raise ValueError(
            f"{name} must broadcast to the result's shape (..., {core}), "
            f"but {name} has {known[name]}"
        )
    if label.endswith("'"):
        raise ValueError(f"{name} must hold square matrices, got shape {known[name]}")
    usual = f"{name} must have shape (..., {_axes(labels)}) with {label}={known[label]}, "
    raise ValueError(messages.get(label, f"{usual}got {known[name]}").format_map(known))


def one_of(name: str, value: Any, choices: Sequence[str | None]) -> Any:
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(f'"{choice}"' if choice else "None" for choice in choices)
        raise ValueError(f"{name} must be one of {listed}, got {value!r}")
    return value


def require_outs(out: Any, names: Sequence[str]) -> None:
    if type(out) is not tuple or len(out) != len(names):
        got = f"{len(out)} of them" if type(out) is tuple else type(out).__name__
        raise TypeError(f"out must be a tuple of arrays for {', '.join(names)}, got {got}")


def require_fit(
    actual: Shape, found: DType, shape: Shape, dtype: DType | None, allowed: frozenset[DType]
) -> None:
    """Check the shape and the type of `out` against the result's."""
    found = _dtypes.checked("the dtype of out", found, allowed)
    if dtype is not None and dtype != found:
        raise TypeError(f"out must have the dtype asked for, {dtype}, got {found}")
    if actual != shape:
        raise ValueError(f"out must have the result's shape, {shape}, got {actual}")


def require_no_self_overlap(out: Array) -> None:
    # Two elements differ first on some axis; shift both so that one is at index 0 there.
    for axis, length in enumerate(out.shape):
        rest = out[(0,) * axis]
        if length > 1 and np.shares_memory(rest[:1], rest[1:]):
            raise ValueError(
                f"out must not overlap itself, got strides {out.strides} for {out.shape}"
            )


def apart_from(array: Array, alias: Array, result: Array) -> Array:
    """The array, or a copy if it shares memory with the result, in which it lies at `alias`."""
    if not np.may_share_memory(alias, result, _OVERLAP_EFFORT):
        return array
    return np.broadcast_to(unbroadcast(array).copy(), array.shape)


def narrowed_if_broadcast(inputs: Sequence[Array], result_size: int) -> list[Array] | None:
    """The inputs, with any in double precision as complex64, if it is broadcast and in range."""
    narrowed = list(inputs)
    for index, array in enumerate(inputs):
        if not _dtypes.is_double(array.dtype):
            continue
        if array.size >= result_size or unbroadcast(array).size > _LONGEST_WINDOW:
            return None
        try:
            with np.errstate(all="raise"):
                single = unbroadcast(array).astype(COMPLEX64)
        except FloatingPointError:
            return None
        narrowed[index] = np.broadcast_to(single, array.shape)
    return narrowed

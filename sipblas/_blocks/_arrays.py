"""The blocks' arguments in the forms that their loops read and write."""

import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_real_array, as_scalar, unbroadcast
from sipblas._call._dtypes import FLOAT32, REAL_TYPES, Array, Shape
from sipblas._call._overflow import noting_overflow
from sipblas._call._slices import blocks

# An operand is converted this many elements at a time, which is 2 MiB of float32.
_PIECE_ELEMENTS = 1 << 19


def not_negative(name: str, value: Any) -> float:
    number = as_scalar(name, value)
    if number.imag or not number.real >= 0:
        raise ValueError(f"{name} must be a number that is not negative, got {value!r}")
    return number.real


def is_plain(array: Array) -> bool:
    return array.dtype in REAL_TYPES and (
        array.shape[-1] == 1 or array.strides[-1] == array.itemsize
    )


def readable(array: Array) -> Array:
    """Copy the array only if the kernels lack its type, or its channels are not contiguous."""
    if is_plain(array):
        return array
    dtype = _dtypes.native(array.dtype)
    once = np.broadcast_to(unbroadcast(array), (*unbroadcast(array).shape[:-1], array.shape[-1]))
    with noting_overflow():
        copy = np.ascontiguousarray(once, dtype if dtype in REAL_TYPES else FLOAT32)
    return np.broadcast_to(copy, array.shape)


@contextmanager
def writable(out: Array, contiguous: bool = False) -> Iterator[Array]:
    """Yield `out` if the kernels can write it, or else an array that is then copied to it."""
    if is_plain(out) and (out.flags.c_contiguous or not contiguous):
        yield out
    else:
        yield (plain := np.empty(out.shape, _dtypes.native(out.dtype)))
        out[...] = plain


def pieces(axes: int, *arrays: Array) -> Iterable[tuple[slice, ...]]:
    """Indices into that many first axes. There are several only if an array must be converted."""
    if all(map(is_plain, arrays)):
        return [(slice(None),) * axes]
    largest = max(math.prod(array.shape[axes:]) for array in arrays)
    return blocks(arrays[0].shape[:axes], _PIECE_ELEMENTS // largest)


def as_lines(x: Array, out: Array) -> Iterator[tuple[tuple[slice, ...], Array, Array]]:
    """Yield the index of each piece of the positions, and its parts of both arrays as one line."""
    for index in pieces(out.ndim - 1, x, out):
        with writable(out[index], contiguous=True) as plain:
            source = readable(x[index])
            yield index, source.reshape(1, -1, x.shape[-1]), plain.reshape(1, -1, out.shape[-1])


def dense(array: Array) -> Array:
    """Return the array as contiguous, aligned float32."""
    with noting_overflow():
        return np.require(array, FLOAT32, ["C", "A"])


def mask_or_ones(mask: Any, shape: Shape) -> Array:
    return np.broadcast_to(True, shape) if mask is None else as_real_array("mask", mask)


def attention_mask(mask: Any, shape: Shape) -> Array:
    """An additive mask, of 0 and a large negative number, would keep the keys that it hides."""
    array = mask_or_ones(mask, shape)
    with np.errstate(invalid="ignore"):
        if array.dtype.kind not in "bu" and (unbroadcast(array) < 0).any():
            raise ValueError(
                "mask must not be negative: 1 keeps a key and 0 hides it; "
                "for an additive mask, pass mask == 0"
            )
    return array


def each_in_batch(arrays: list[Array], ranks: list[int]) -> Iterator[list[Array]]:
    """Yield the arrays at each index of the last one's batch. `ranks` counts their own axes."""
    batch = arrays[-1].shape[: -ranks[-1]]
    whole = [
        array
        if array.shape[:-rank] == batch
        else np.broadcast_to(array, batch + array.shape[-rank:])
        for array, rank in zip(arrays, ranks, strict=True)
    ]
    return ([array[index] for array in whole] for index in np.ndindex(batch))

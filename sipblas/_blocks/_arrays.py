"""The blocks' arguments in the forms that their loops read and write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_real_array, as_scalar, unbroadcast
from sipblas._call._dtypes import FLOAT32, REAL_TYPES, Array, Shape
from sipblas._call._overflow import noting_overflow


def not_negative(name: str, value: Any) -> float:
    number = as_scalar(name, value)
    if number.imag or not number.real >= 0:
        raise ValueError(f"{name} must be a number that is not negative, got {value!r}")
    return number.real


def _is_plain(array: Array) -> bool:
    return array.dtype in REAL_TYPES and (
        array.shape[-1] == 1 or array.strides[-1] == array.itemsize
    )


def readable(array: Array) -> Array:
    """Copy the array only if the kernels lack its type, or its channels are not contiguous."""
    if _is_plain(array):
        return array
    dtype = _dtypes.native(array.dtype)
    once = np.broadcast_to(unbroadcast(array), (*unbroadcast(array).shape[:-1], array.shape[-1]))
    with noting_overflow():
        copy = np.ascontiguousarray(once, dtype if dtype in REAL_TYPES else FLOAT32)
    return np.broadcast_to(copy, array.shape)


@contextmanager
def writable(out: Array, contiguous: bool = False) -> Iterator[Array]:
    """Yield `out` if the kernels can write it, or else an array that is then copied to it."""
    if _is_plain(out) and (out.flags.c_contiguous or not contiguous):
        yield out
    else:
        yield (plain := np.empty(out.shape, _dtypes.native(out.dtype)))
        out[...] = plain


def one_line(array: Array) -> Array:
    return array.reshape(1, -1, array.shape[-1])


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


def each_in_batch(batch: Shape, *arrays: tuple[Array, int]) -> Iterator[list[Array]]:
    """Yield the arrays at each index of the batch. Each comes with the number of its own axes."""
    whole = [
        array
        if array.shape[:-rank] == batch
        else np.broadcast_to(array, batch + array.shape[-rank:])
        for array, rank in arrays
    ]
    return ([array[index] for array in whole] for index in np.ndindex(batch))

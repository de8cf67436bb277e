"""Runs an operator block by block when NumPy must convert its operands, so memory stays small."""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from sipblas._arrays import kernels_read
from sipblas._dtypes import COMPLEX64, KERNEL_TYPES, Array, DType, Shape
from sipblas._operands import unbroadcast

# Of all operands together: as complex128 they fit an L2 cache.
BLOCK_ELEMENTS = 1 << 16


def blocks(shape: Shape, limit: int) -> Iterator[tuple[slice, ...]]:
    """Indices that cut `shape` into blocks of at most `limit` elements, or of one."""
    cuts = []
    for length in reversed(shape):
        step = max(min(length, limit), 1)
        cuts.append([slice(start, start + step) for start in range(0, length, step)])
        limit //= step
    return product(*reversed(cuts))


def run_kernel(
    compute: Callable[..., object], inputs: Sequence[Array], out: Array, core_ndim: int
) -> None:
    """Call compute(*inputs, out): once if the kernels read every type in place, else in blocks."""
    if not kernels_read(out, *inputs):
        # A Python scalar is no reason to cut up the other operands.
        with np.errstate(all="ignore"):
            inputs = [array.astype(COMPLEX64) if array.size == 1 else array for array in inputs]
        if not kernels_read(out, *inputs):
            run_in_blocks(compute, inputs, out, core_ndim, KERNEL_TYPES, COMPLEX64)
            return
    compute(*inputs, out)


def run_in_blocks(
    compute: Callable[..., object],
    inputs: Sequence[Array],
    out: Array,
    core_ndim: int,
    accepted: Container[DType],
    fallback: DType,
    elements: int = BLOCK_ELEMENTS,
) -> None:
    """Call compute(*inputs, out) on blocks of the leading axes, in C order and in types it accepts.

    Arrays of other types, `out` among them, pass through a block of type `fallback`.
    """
    core_size = sum(math.prod(array.shape[array.ndim - core_ndim :]) for array in (*inputs, out))
    inputs = [array[(None,) * (out.ndim - array.ndim) + (...,)] for array in inputs]
    inputs = [unbroadcast(array, core_ndim) for array in inputs]
    # The kernels overflow to infinity without a warning, and so does this.
    with np.errstate(all="ignore"):
        for index in blocks(out.shape[: out.ndim - core_ndim], elements // core_size):
            parts = [_block_of(array, index) for array in inputs]
            parts = [part if part.dtype in accepted else part.astype(fallback) for part in parts]
            target = _block_of(out, index)
            if target.dtype in accepted:
                compute(*parts, target)
            else:
                wide = np.empty(target.shape, fallback)
                compute(*parts, wide)
                target[...] = wide


def _block_of(array: Array, index: tuple[slice, ...]) -> Array:
    cuts = (cut if array.shape[axis] > 1 else slice(None) for axis, cut in enumerate(index))
    key: Any = (*cuts, ...)
    block: Array = array[key]
    return block

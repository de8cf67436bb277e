"""Cuts an array into blocks, so that what NumPy makes of each stays small."""

import math
from collections.abc import Iterable, Iterator
from types import EllipsisType

from sipblas._call._dtypes import Array, Shape

# A search through an array takes this many elements at a time.
SCAN_PIECE = 1 << 16


def blocks(shape: Shape, limit: int) -> Iterator[tuple[slice, ...]]:
    """Indices that cut `shape` into blocks of at most `limit` elements, or of one, in C order."""
    if not shape:
        yield ()
    elif 0 not in shape:
        step = max(min(shape[0], limit // math.prod(shape[1:])), 1)
        for start in range(0, shape[0], step):
            for rest in blocks(shape[1:], limit):
                yield slice(start, start + step), *rest


def broadcast_index(shape: Shape, index: tuple[slice, ...]) -> tuple[slice, ...]:
    """The same index, but whole along the axes where `shape` has length 1."""
    return tuple([slice(None) if n == 1 else cut for n, cut in zip(shape, index, strict=False)])


def block_of(array: Array, index: tuple[slice, ...]) -> Array:
    """Of an array that may be broadcast along the axes that are cut."""
    return part_of(array, broadcast_index(array.shape, index))


def part_of(array: Array, cuts: Iterable[slice]) -> Array:
    """A view, also of an array that has no axes."""
    index: tuple[slice | EllipsisType, ...] = (*cuts, ...)
    return array[index]

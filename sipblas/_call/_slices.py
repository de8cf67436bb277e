"""Cuts an array into blocks, so that what NumPy makes of each stays small."""

from collections.abc import Iterable, Iterator
from types import EllipsisType

from sipblas._call._dtypes import Array, Shape

# A search through an array takes this many elements at a time.
SCAN_PIECE = 1 << 16


def blocks(shape: Shape, limit: int) -> Iterator[tuple[slice, ...]]:
    """Indices that cut `shape` into blocks of at most `limit` elements, or of one, in C order."""
    steps: list[int] = []
    for length in reversed(shape):
        steps.insert(0, max(min(length, limit), 1))
        limit //= steps[0]
    return iter(()) if 0 in shape else _cut(shape, steps)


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


def _cut(shape: Shape, steps: list[int]) -> Iterator[tuple[slice, ...]]:
    if not shape:
        yield ()
        return
    for start in range(0, shape[0], steps[0]):
        for rest in _cut(shape[1:], steps[1:]):
            yield slice(start, start + steps[0]), *rest

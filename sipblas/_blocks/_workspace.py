"""The arrays that lie between a block's passes. In a stack, all blocks use the same memory."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import get_ident

import numpy as np

from sipblas._call._arrays import empty
from sipblas._call._dtypes import Array, DType, Shape

# Only an array of a page or more is always aligned.
_LEAST_BYTES = 4096
_buffers: ContextVar[dict[tuple[str, int], Array] | None] = ContextVar("buffers", default=None)


@contextmanager
def shared_workspace() -> Iterator[None]:
    """New memory would take page faults in every block, and leave holes in the heap."""
    token = _buffers.set({})
    try:
        yield
    finally:
        _buffers.reset(token)


def reused(name: str, shape: Shape, dtype: DType) -> Array:
    """An empty array, which is valid until another is asked for under that name."""
    if (buffers := _buffers.get()) is None:
        return empty(shape, dtype)
    size = math.prod(shape) * dtype.itemsize
    # Another thread may have been given a copy of this context.
    if (key := (name, get_ident())) not in buffers or len(buffers[key]) < size:
        buffers.pop(key, None)
        buffers[key] = empty((max(size, _LEAST_BYTES),), np.dtype(np.uint8))
    return np.ndarray(shape, dtype, buffers[key])

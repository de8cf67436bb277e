"""Rearranges and scales device arrays on the current stream, around operators that cannot."""

import math
from collections.abc import Iterable

import numpy as np

from sipblas._call._dtypes import COMPLEX64, Array
from sipblas.acl import _binding, _launches
from sipblas.acl._array import DeviceArray, asarray
from sipblas.acl._handles import current

# A device keeps this many constants, each of at most this many bytes.
_MOST_CONSTANTS, _LARGEST_CONSTANT = 16, 1 << 23
# A longer table of factors would save few launches.
_TABLE_ELEMENTS = 1 << 18

# In elements: where a run goes, where it comes from, and its length.
Run = tuple[int, int, int]


def constant(values: Array, repeats: int = 1) -> DeviceArray:
    """A vector so many times over. A loop that asks again and again copies it over once."""
    known = current()[0].constants
    key = values.dtype, values.tobytes(), repeats
    array: DeviceArray = known.pop(key, None) or asarray(np.tile(values, repeats))
    if array.nbytes <= _LARGEST_CONSTANT:
        known[key] = array
    for oldest in list(known)[:-_MOST_CONSTANTS]:
        known.pop(oldest, None)
    return array


def copy_runs(out: DeviceArray, x: DeviceArray, runs: Iterable[Run], clears: bool) -> DeviceArray:
    """Each run is a piece of work for the stream. If it `clears`, the rest of `out` is zero."""
    context, queue = current()
    to, source, item = out._lease.buffer, x._lease.buffer, x.dtype.itemsize
    with context.entered():
        context.limit_markers()
        if clears and out.size:
            with context.queueing(queue, [], to):
                _binding.queue_zeros(queue.handle, to.address, out.nbytes)
        in_bytes = ((at * item, start * item, n * item) for at, start, n in runs if n > 0)
        context.copy(queue, to, source, in_bytes)
    return out


def copied(x: DeviceArray, out: DeviceArray | None = None) -> DeviceArray:
    return copy_runs(out or DeviceArray(x.shape, x.dtype), x, [(0, 0, x.size)], False)


def resized(x: DeviceArray, axis: int, n: int) -> DeviceArray:
    """Cut, or padded with zeros."""
    if x.shape[axis] == n:
        return x
    out = DeviceArray((*x.shape[:axis], n, *x.shape[axis + 1 :]), x.dtype)
    old, new = (math.prod(each.shape[axis:]) for each in (x, out))
    runs = ((i * new, i * old, min(old, new)) for i in range(math.prod(x.shape[:axis])))
    return copy_runs(out, x, runs, new > old)


def moved(x: DeviceArray, source: int, destination: int) -> DeviceArray:
    """As `numpy.moveaxis`, where one of the two axes is the last."""
    shape = np.moveaxis(x._layout, source, destination).shape
    batch, n = math.prod(x.shape[: min(source, destination)]), x.shape[source]
    if n in (1, x.size // batch):
        return x.reshape(shape)
    matrices = x.reshape((batch, n, -1) if source < destination else (batch, -1, n))
    return _launches.transpose(matrices).queue([matrices], DeviceArray(shape, x.dtype))


def multiplied(x: DeviceArray, factors: Array) -> DeviceArray:
    """By one factor, or by one for each element of the last axis. SiP's product does not broadcast,
    so a table that repeats them meets one stretch of `x` after another."""
    rows, enough = x.size // len(factors), 1 << (_TABLE_ELEMENTS // len(factors) - 1).bit_length()
    aligned = _launches.ITEMS_TO_ALIGN // math.gcd(len(factors), _launches.ITEMS_TO_ALIGN)
    table = constant(factors.astype(COMPLEX64), min(max(enough, aligned), rows))
    return _launches.mul_cyclic(x, table).queue([x, table], DeviceArray(x.shape, x.dtype))

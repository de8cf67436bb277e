"""One step of a stream through a filter. In Python, it would take longer than a short block's sums.

A stream is a tuple, which is replaced whole, so that a step that fails leaves it as it was:

- the last samples, with the axis last;
- how many upsampled steps after the start of the next block the next output lies;
- a block of no samples, like the last result.
"""

from functools import lru_cache, partial

import numpy as np

cimport cython
cimport numpy as cnp

from sipblas._call._arguments cimport as_stored
from sipblas._call._arrays cimport format_of
from sipblas._call._signature cimport Call
from sipblas._machine._threads cimport flags_so_far
from sipblas.kernels.common.types cimport BFLOAT16, Size, ceil_div

from sipblas._call import _dtypes
from sipblas._call._axes import as_axis, needs_double, with_length
from sipblas._call._convert import converted
from sipblas._call._overflow import is_finite
from sipblas._call._wrapped import like
from sipblas.signal import _tuning, _types
from sipblas.signal._arguments import along_last, upsampled_length
from sipblas.signal._fir import fir
from sipblas.signal._kernels import laid_out, method_for
from sipblas.signal._taps import Taps

cnp.import_array()

cdef Size JOINED_SAMPLES = _tuning.JOINED_SAMPLES


@cython.final
cdef class Stepper:
    cdef object taps, axis, routine
    cdef cnp.ndarray h
    cdef Size up, down, depth
    cdef bint is_usual
    # A stream's blocks are mostly alike. These are what the last was, and what followed from that.
    cdef tuple block, settings

    def __init__(self, cnp.ndarray h, Size up, Size down, axis):
        self.h, self.up, self.down, self.axis = h, up, down, axis
        self.taps = Taps(h, _dtypes.FLOAT32, up, down)
        self.depth, self.is_usual = self.taps.depth, not needs_double(h) and is_finite(h)
        # A long block takes one method at its seam, and another after it.
        self.routine = lru_cache(2)(partial(_lay_out, self.taps))

    def advance(self, tuple stream, given, Size reach, out, dtype, workers):
        """Returns the outputs less than `reach` steps after the last sample, and the new stream."""
        cdef cnp.ndarray x = as_stored("x", given)
        cdef cnp.ndarray history, h, head, result
        cdef Size time, n, count, early
        history, time, nothing = stream or (None, 0, None)
        earlier = (history.descr, nothing.shape) if stream else None
        block = x.descr, (<object>x).shape, type(given), earlier
        if block != self.block:
            self.settings, self.block = self.settings_for(x, given, earlier), block
        axis, shape, default, exact, bind = self.settings
        n = x.shape[<int>axis]
        count = ceil_div(max((n - 1) * self.up + reach - time, 0), self.down)
        cdef Call call = bind(with_length(shape, axis, count) if x.ndim > 1 else (count,),
                              (x, self.h), out, default if dtype is None and out is None else dtype,
                              workers, given)
        result, x, h = <object>call.arrays[0], <object>call.arrays[1], <object>call.arrays[2]
        if x.ndim > 1:
            x, h, result = along_last(axis, x, h, result)

        # Only the outputs at the seam need both blocks in one array, but a short one goes whole.
        cdef bint is_short = cnp.PyArray_SIZE(x) <= JOINED_SAMPLES or n <= self.depth
        head = x if is_short else x[..., :self.depth]
        seam = head if stream and head.descr is exact else converted(head, exact)
        if stream:
            seam = cnp.PyArray_Concatenate((history, seam), x.ndim - 1)
        cdef Size seam_time = time + (history.shape[x.ndim - 1] * self.up if stream else 0)
        if is_short:
            self.fill(seam, h, result, seam_time, call)
        else:
            early = min(ceil_div(max((self.depth - 1) * self.up - time, 0), self.down), count)
            self.fill(seam, h, result[..., :early], seam_time, call)
            self.fill(x, h, result[..., early:], time + early * self.down, call)
            seam = converted(x[..., -self.depth:], exact)
        returned = call.finish()

        if type(nothing) is not type(returned) or nothing.dtype is not returned.dtype:
            nothing = like(returned, np.zeros(shape, _dtypes.native(result.descr)))
        return returned, (seam[..., -self.depth:], time + count * self.down - n * self.up, nothing)

    cdef tuple settings_for(self, x, given, tuple earlier):
        """Its axis, its shape without samples, the types of its result and history, and `bind`."""
        axis = as_axis(self.axis, x.ndim)
        shape, default = with_length(x.shape, axis, 0), _types.result_type(x.dtype, self.h.dtype)
        exact = _dtypes.FLOAT64 if _dtypes.is_double(x.dtype) else _dtypes.FLOAT32
        exact = _dtypes.common(_dtypes.in_precision(x.dtype, exact), *(earlier or ())[:1])
        if earlier and shape != earlier[1]:
            raise ValueError(
                f"x must have the shape of the earlier blocks, {tuple(earlier[1])}, "
                f"along all axes but {axis}, got {x.shape}"
            )
        upsampled_length(x.shape[axis], self.up)
        default = default if _dtypes.is_real(exact) else _dtypes.promote(default)
        default = _types.beside(given, default)
        return axis, shape, default, exact, _types.signature_for("Filter", default).bind_to

    cdef int fill(self, cnp.ndarray x, cnp.ndarray h, cnp.ndarray out, Size offset,
                  Call call) except -1:
        """The usual block goes straight to a kernel, whose form of the taps is kept."""
        cdef unsigned before = flags_so_far().overflows
        if (self.is_usual and cnp.PyArray_SIZE(x) and cnp.PyArray_SIZE(out) and not call.in_double
                and max(format_of(x.descr), format_of(out.descr)) <= BFLOAT16):
            choice = None if self.up * self.down > 1 else method_for(
                self.taps, (<object>out).shape, _tuning.STREAM_SET_UP_CYCLES
            )
            self.routine(choice, h.ndim)(x, out, offset, call.workers)
            if flags_so_far().overflows == before:
                return 0
        taps = Taps(h, _types.precision_of(call, h), self.up, self.down)
        fir(x, taps, out, offset, call.workers)
        return 0


def _lay_out(taps, choice, ndim):
    return laid_out(taps._replace(h=taps.h.reshape(*[1] * (ndim - 1), -1)), choice)

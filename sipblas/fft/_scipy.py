"""Transforms by SciPy, a piece of the batch at a time: in double precision, or very long."""

from typing import Any

import numpy as np
import scipy.fft

from sipblas._call._axes import with_length
from sipblas._call._convert import as_type, converted, store
from sipblas._call._dtypes import Array, DType, in_precision, promote
from sipblas._call._overflow import is_finite, noting_overflow
from sipblas._machine._each import for_each
from sipblas._machine._threads import default_threads, note_flags
from sipblas.fft._request import Request


class _ForSciPy(np.ndarray[Any, Any]):
    """The backend takes only plain arrays, so a call with one of these does not come back here."""


def transform(request: Request, x: Array, out: Array, precision: DType, workers: int) -> None:
    def fill(piece: tuple[Array, Array]) -> None:
        source, target = piece
        threads = (workers or default_threads()) if target.size == out.size else 1
        was_finite = np.may_share_memory(source, target) and is_finite(source)
        with noting_overflow():
            values = _prepared(request, source, target, precision)
            if request.axes:
                values = _transformed(request, values, values is not source, threads)
        # The flags of SciPy's threads are out of sight.
        if not is_finite(values) and (was_finite or is_finite(source)):
            note_flags(request.window is None or is_finite(request.window), False)
        if request.shift and not request.inverse:
            values = np.fft.fftshift(values, request.axes)
        if values is source or not np.may_share_memory(values, target):
            store(target, values)

    for_each(fill, request.pieces(x, out), workers)


def _prepared(request: Request, x: Array, out: Array, precision: DType) -> Array:
    """The input itself, or a copy that may be overwritten. That is in `out` if it fits there."""
    if request.window is not None:
        [axis], x = request.axes, converted(x, promote(precision))
        window = request.window[: x.shape[axis]].astype(x.dtype)
        x *= window.reshape(with_length((1,) * x.ndim, axis, -1))
    dtype = in_precision(x.dtype, precision) if request.axes else promote(precision)
    if request.shift:
        x = as_type(x, dtype)
        return np.fft.ifftshift(x, request.axes) if request.inverse else x
    if (x.shape, dtype) == (out.shape, out.dtype) and out.flags.c_contiguous:
        store(out, x)
        return out
    return as_type(x, dtype)


def _transformed(request: Request, x: Array, overwrite: bool, threads: int) -> Any:
    name = "i" * request.inverse + "r" * request.real + "fftn"
    arguments = request.lengths, request.axes, request.norm
    try:
        return getattr(scipy.fft, name)(x.view(_ForSciPy), *arguments, overwrite, threads)
    except NotImplementedError:
        # The program has set a backend with only=True, which shuts SciPy's own code out.
        return getattr(np.fft, name)(x, *arguments)

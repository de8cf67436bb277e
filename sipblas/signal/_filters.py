"""The public filters of whole signals."""

import math
from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_array
from sipblas._call._axes import as_axis, with_length
from sipblas._call._convert import converted
from sipblas._call._dtypes import Array
from sipblas._call._signature import Signature
from sipblas.signal import _design
from sipblas.signal._arguments import (
    along_last,
    as_factor,
    as_taps,
    outputs_of_convolution,
    upsampled_length,
)
from sipblas.signal._fir import fir

SIGNATURES = {
    name: Signature(name, "x(), weak h() -> ()")
    for name in ("convolve", "correlate", "upfirdn", "resample_poly")
}


def convolve(
    x: Any,
    h: Any,
    mode: str = "full",
    *,
    axis: int = -1,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Convolve each signal with a filter, as `scipy.signal.convolve` does one.

    Parameters
    ----------
    x : array_like
        The signals.
    h : array_like
        Real or complex taps: one vector, or an array of the rank of `x` that broadcasts over its
        other axes. They never affect the result's type.
    mode : {"full", "same", "valid"}, optional
        "same" has the length of `x`, even if `h` is longer.
    axis : int, optional
    out, dtype, workers : optional
        As in `sipblas.mul`.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> sipblas.signal.convolve(np.array([1, 2j, 3, 4], np.complex64), [1, 1j], "same")
    array([1.+0.j, 0.+3.j, 1.+0.j, 4.+3.j], dtype=complex64)
    """
    return _convolve("convolve", x, as_array("h", h), mode, axis, out, dtype, workers)


def correlate(
    x: Any,
    h: Any,
    mode: str = "full",
    *,
    axis: int = -1,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Correlate each signal with `h`, which is conjugated, as `scipy.signal.correlate` does one.

    Parameters
    ----------
    x, h, mode, axis, out, dtype, workers
        As in `convolve`.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> sipblas.signal.correlate(np.array([1, 1j], np.complex64), [1, 2j, 3])
    array([3.+0.j, 0.+1.j, 3.+0.j, 0.+1.j], dtype=complex64)
    """
    return _convolve("correlate", x, as_array("h", h), mode, axis, out, dtype, workers)


def upfirdn(
    h: Any,
    x: Any,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    *,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Upsample, filter and downsample, as `scipy.signal.upfirdn` does with zeros beyond the ends.

    Only the outputs that are kept are computed.

    Parameters
    ----------
    h : array_like, shape (k,)
        Real or complex taps. They never affect the result's type.
    x : array_like
    up, down : int, optional
    axis : int, optional
    out, dtype, workers : optional
        As in `sipblas.mul`.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> sipblas.signal.upfirdn([1, 2, 3, 4], np.arange(1, 11, dtype=np.complex64), down=3).real
    array([ 1., 20., 50., 80., 40.], dtype=float32)
    """
    array, h, up, down = (
        as_array("x", x),
        as_taps("h", h),
        as_factor("up", up),
        as_factor("down", down),
    )
    axis = as_axis(axis, array.ndim)
    count = max(-(-(upsampled_length(array.shape[axis], up) + len(h) - 1) // down), 0)
    return _filter("upfirdn", x, array, h, axis, count, (up, down, 0), out, dtype, workers)


def resample_poly(
    x: Any,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    *,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Resample by ``up / down``, as `scipy.signal.resample_poly` does with zeros beyond the ends.

    Parameters
    ----------
    x : array_like
    up, down : int
    axis : int, optional
        As in SciPy, the default is the first.
    window : str, tuple or array_like, optional
        The window of the low-pass filter, as `scipy.signal.get_window` names it; or its taps.
    out, dtype, workers : optional
        As in `sipblas.mul`.

    Returns
    -------
    ndarray or Tensor
        With ``ceil(n * up / down)`` samples for `n`.

    Examples
    --------
    >>> sipblas.signal.resample_poly(np.ones(441, sipblas.complex32), 160, 147).shape
    (480,)
    """
    array, up, down = as_array("x", x), as_factor("up", up), as_factor("down", down)
    axis, common = as_axis(axis, array.ndim), math.gcd(up, down)
    up, down = up // common, down // common
    count = -(-(upsampled_length(array.shape[axis], up) + up - 1) // down)
    h = _design.resampling_taps(up, down, window)
    rates = up, down, (len(h) - 1) // 2
    return _filter("resample_poly", x, array, h, axis, count, rates, out, dtype, workers)


def _convolve(
    name: str, given: Any, h: Array, mode: Any, axis: Any, out: Any, dtype: Any, workers: Any
) -> Any:
    x = as_array("x", given)
    axis = as_axis(axis, x.ndim)
    offset, count = outputs_of_convolution(x, h, mode, axis)
    if name == "correlate":
        h = h[(slice(None),) * min(axis, h.ndim - 1) + (slice(None, None, -1),)]
        if not _dtypes.is_real(h.dtype):
            h = converted(h, _dtypes.promote(_dtypes.COMPLEX64, h.dtype))
            np.conjugate(h, out=h)
    return _filter(name, given, x, h, axis, count, (1, 1, offset), out, dtype, workers)


def _filter(
    name: str,
    given: Any,
    x: Array,
    h: Array,
    axis: int,
    count: int,
    rates: tuple[int, int, int],
    out: Any,
    dtype: Any,
    workers: Any,
) -> Any:
    shape = with_length(x.shape, axis, count)
    call = SIGNATURES[name].bind_to(shape, (x, h), out, dtype, workers, given)
    x, h, result = along_last(axis, *call.inputs, *call.results)
    fir(x, h, result, *rates, call.wide, call.workers)
    return call.finish()

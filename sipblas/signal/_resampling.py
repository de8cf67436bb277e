"""The public changes of rate."""

from numbers import Real
from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_scalar, as_stored
from sipblas._call._axes import as_axis, with_length
from sipblas._call._checks import one_of
from sipblas._call._convert import as_type
from sipblas._call._dtypes import FLOAT64, Array, DType
from sipblas._call._signature import Call
from sipblas._call._slices import blocks
from sipblas.signal import _design, _extension, _types
from sipblas.signal._arguments import along_last, as_factor, as_taps, lowest_terms, upsampled_length
from sipblas.signal._extension import LEVELS, MODES, Extension
from sipblas.signal._fir import fir
from sipblas.signal._taps import Taps
from sipblas.signal._tuning import PIECE


def upfirdn(
    h: Any,
    x: Any,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: complex = 0,
    *,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Upsample, filter and downsample, as `scipy.signal.upfirdn` does.

    Only the outputs that are kept are computed.

    Parameters
    ----------
    h : array_like, shape (k,)
        Real or complex taps, which never widen the result.
    x : array_like
    up, down : int, optional
    axis : int, optional
    mode : str, optional
        What lies beyond the ends: "constant", "edge", "wrap", "symmetric", "reflect",
        "antisymmetric", "antireflect", "smooth" or "line".
    cval : scalar, optional
        The constant.
    out, dtype, workers : optional
        As in `sipblas.mul`.

    Returns
    -------
    ndarray or Tensor
        Real if `x` and `h` are.

    Examples
    --------
    >>> sipblas.signal.upfirdn([1, 2, 3, 4], np.arange(1, 11, dtype=np.float32), down=3)
    array([ 1., 20., 50., 80., 40.], dtype=float32)
    """
    array, h = as_stored("x", x), as_taps("h", h)
    up, down, axis = as_factor("up", up), as_factor("down", down), as_axis(axis, array.ndim)
    mode = one_of("mode", mode.lower() if isinstance(mode, str) else mode, MODES)
    count = max(-(-(upsampled_length(array.shape[axis], up) + len(h) - 1) // down), 0)
    default, shape = _types.result_type(array.dtype, h.dtype), with_length(array.shape, axis, count)
    ends = Extension(mode, _as_constant(cval, default))
    call = _types.bind("upfirdn", default, shape, (array, h), out, dtype, workers, x)
    return _resample(call, call.inputs[1], up, down, axis, 0, ends)


def resample_poly(
    x: Any,
    up: int,
    down: int,
    axis: int = 0,
    window: Any = ("kaiser", 5.0),
    padtype: str = "constant",
    cval: complex | None = None,
    *,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Resample by ``up / down``, as `scipy.signal.resample_poly` does.

    `n` samples give ``ceil(n * up / down)``. The result and the other arguments are otherwise as
    in `upfirdn`, but as in SciPy the default `axis` is the first.

    Parameters
    ----------
    window : str, tuple or array_like, optional
        The window of the low-pass filter, as `scipy.signal.get_window` names it; or its taps.
    padtype : str, optional
        A `mode` of `upfirdn`; or "mean", "median", "minimum" or "maximum", which is taken from
        each signal before it is filtered, and added back.
    cval : scalar, optional
        Only for "constant". The default is 0.

    Examples
    --------
    >>> sipblas.signal.resample_poly(np.ones(441, sipblas.complex32), 160, 147).shape
    (480,)
    """
    array, (up, down) = as_stored("x", x), lowest_terms(up, down)
    axis, padtype = as_axis(axis, array.ndim), one_of("padtype", padtype, [*MODES, *LEVELS])
    if cval is not None and padtype != "constant":
        raise ValueError(f'cval must be None unless padtype is "constant", got {cval!r}')
    count = -(-(upsampled_length(array.shape[axis], up) + up - 1) // down)
    is_named = isinstance(window, str | tuple | Real)
    # The design waits until all else is checked, as it may take long.
    h = np.ones(1, FLOAT64) if is_named else as_taps("window", window)
    # At an unchanged rate SciPy returns a copy, whatever the window.
    default = _types.result_type(array.dtype, (array if up == down else h).dtype, up == down)
    ends = Extension(padtype, _as_constant(0 if cval is None else cval, default))
    shape = with_length(array.shape, axis, count)
    call = _types.bind("resample_poly", default, shape, (array, h), out, dtype, workers, x)
    if up == down:
        for index in blocks(shape, PIECE):
            call.results[0][index] = as_type(call.inputs[0][index], call.results[0].dtype)
        return call.finish()
    if is_named and call.results[0].size:
        h = _design.low_pass(max(up, down), window)
    return _resample(call, _design.with_gain(h, up), up, down, axis, (len(h) - 1) // 2, ends)


def _as_constant(cval: Any, result: DType) -> Array:
    value = as_scalar("cval", cval)
    if value.imag and _dtypes.is_real(result):
        raise ValueError(f"cval must be real beside real samples and taps, got {cval!r}")
    return np.array(value if value.imag else value.real)


def _resample(
    call: Call, h: Array, up: int, down: int, axis: int, offset: int, ends: Extension
) -> Any:
    x, h, result = along_last(axis, call.inputs[0], h, call.results[0])
    precision = _types.precision_of(call, h)
    if precision.itemsize > FLOAT64.itemsize:
        raise TypeError(f"a result of type {result.dtype} is not supported: choose one with dtype=")
    if ends.mode in LEVELS and x.size and result.size:
        ends = _extension.around_level(x, ends.mode, precision)
    fir(x, Taps(h, precision, up, down), result, offset, call.workers, ends)
    return call.finish()

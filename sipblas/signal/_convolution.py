"""The public convolutions."""

import math
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_array, as_stored
from sipblas._call._axes import as_axis, with_length
from sipblas._call._checks import one_of
from sipblas._call._convert import as_type, store
from sipblas._call._dtypes import FLOAT32, FLOAT64, Array, Shape
from sipblas._call._overflow import noting_overflow
from sipblas._call._scipy_signal import scipy_function
from sipblas._call._signature import Call
from sipblas.signal import _types
from sipblas.signal._arguments import along_last, length_beside, require_few_taps
from sipblas.signal._fir import fir
from sipblas.signal._taps import Taps

MODES, METHODS = ("full", "same", "valid"), ("auto", "direct", "fft")
_Function = TypeVar("_Function", bound=Callable[..., Any])


def _with_scipy_names(function: _Function) -> _Function:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        for theirs, ours in ("in1", "x"), ("in2", "h"):
            if theirs in keywords and ours not in keywords:
                keywords[ours] = keywords.pop(theirs)
        return function(*arguments, **keywords)

    return cast(_Function, call)


@_with_scipy_names
def convolve(
    x: Any,
    h: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axis: int | None = None,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Convolve two arrays, as `scipy.signal.convolve` does, or each signal of a batch.

    Parameters
    ----------
    x : array_like
        SciPy's keywords ``in1`` and ``in2`` may stand for `x` and `h`.
    h : array_like
        Real or complex taps, which never widen the result. An array of the rank of `x` convolves
        it over all its axes. A vector filters each signal along the last.
    mode : {"full", "same", "valid"}, optional
        "same" has the shape of `x`, even if `h` is larger.
    method : {"auto", "direct", "fft"}, optional
        With "direct", a NaN or a burst reaches only the outputs whose taps reach it. So it does
        with "auto", wherever SciPy would choose "direct".
    axis : int, optional
        Filter along this axis alone. `h` is then a vector, or has a filter for each signal: it
        has the rank of `x`, and broadcasts over its other axes.
    out, dtype, workers : optional
        As in `sipblas.mul`.

    Returns
    -------
    ndarray or Tensor
        Real if `x` and `h` are. As in SciPy, two integer arrays give integers, which may wrap.

    Examples
    --------
    >>> sipblas.signal.convolve(np.array([1, 2j, 3, 4], np.complex64), [1, 1j], "same")
    array([1.+0.j, 0.+3.j, 1.+0.j, 4.+3.j], dtype=complex64)
    """
    return _convolve("convolve", x, h, mode, method, axis, out, dtype, workers)


@_with_scipy_names
def correlate(
    x: Any,
    h: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axis: int | None = None,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Correlate `x` with `h`, which is conjugated, as `scipy.signal.correlate` does.

    The arguments and the result are as in `convolve`.

    Examples
    --------
    >>> sipblas.signal.correlate(np.array([1, 1j], np.complex64), [1, 2j, 3])
    array([3.+0.j, 0.+1.j, 3.+0.j, 0.+1.j], dtype=complex64)
    """
    return _convolve("correlate", x, h, mode, method, axis, out, dtype, workers)


def kept_outputs(
    x: Array, h: Array, mode: Any, method: Any, axis: Any
) -> tuple[int | None, int, Shape]:
    """Return the one axis that is filtered, the first of the full convolution's outputs that the
    mode keeps, and the result's shape. The axis is None if there are several, or none."""
    one_of("mode", mode, MODES), one_of("method", method, METHODS)
    if not h.size and (axis is None or h.ndim == 1):
        raise ValueError(f"h must have at least one tap, got shape {h.shape}")
    if axis is None and h.ndim == x.ndim != 1:
        require_few_taps("h", h.size)
        pairs = list(zip(x.shape, h.shape, strict=True))
        if mode == "valid" and any(n < k for n, k in pairs) and any(n > k for n, k in pairs):
            raise ValueError(
                'for the mode "valid", x or h must be at least as large as the other along every '
                f"axis, got {x.shape} and {h.shape}; to filter along one, give axis="
            )
        long = [i for i, k in enumerate(h.shape) if k > 1]
        if len(long) > 1 or not x.ndim:
            return None, 0, tuple(_outputs(n, k, mode)[1] for n, k in pairs)
        axis = long[0] if long else -1
    elif axis is None and (h.ndim != 1 or not x.ndim):
        raise ValueError(
            f"h must be a vector or have the rank of x, got shapes {h.shape} and {x.shape}"
        )
    axis = as_axis(-1 if axis is None else axis, x.ndim)
    taps = length_beside("h", h, x, axis)
    if not taps:
        raise ValueError(f"h must have at least one tap, got shape {h.shape}")
    require_few_taps("h", taps)
    first, count = _outputs(x.shape[axis], taps, mode)
    return axis, first, with_length(x.shape, axis, count)


def _outputs(n: int, taps: int, mode: str) -> tuple[int, int]:
    ranges = {
        "full": (0, n + taps - 1),
        "same": ((taps - 1) // 2, n),
        "valid": (min(n, taps) - 1, abs(n - taps) + 1),
    }
    return ranges[mode] if n else (0, 0)


def _convolve(
    name: str,
    given: Any,
    taps: Any,
    mode: Any,
    method: Any,
    axis: Any,
    out: Any,
    dtype: Any,
    workers: Any,
) -> Any:
    x, h = as_stored("x", given), as_array("h", taps)
    axis, first, shape = kept_outputs(x, h, mode, method, axis)
    default = _types.result_type(x.dtype, h.dtype, True)
    call = _types.bind(name, default, shape, (x, h), out, dtype, workers, given)
    if axis is not None:
        x, h, result = along_last(axis, *call.inputs, *call.results)
        conj, precision = name == "correlate", _types.precision_of(call, h)
        filters = Taps(h[..., ::-1] if conj else h, precision, conj=conj, method=method)
        fir(x, filters, result, first, call.workers)
    elif math.prod(shape):
        _over_all_axes(call, scipy_function(name), mode, method)
    returned = call.finish()
    # As in SciPy, two scalars give a scalar.
    return returned if shape or out is not None else returned[()]


def _over_all_axes(call: Call, function: Any, mode: str, method: str) -> None:
    [result], precision = call.results, _types.precision_of(call, call.inputs[1])
    x, h = (as_type(each, _dtypes.in_precision(each.dtype, precision)) for each in call.inputs)
    with noting_overflow():
        # A transform adds up all the elements, which may overflow where no output does.
        if precision == FLOAT32 and _sum_bound(x) * _sum_bound(h) * (x.size + h.size) > 2.0**127:
            x, h = (as_type(each, _dtypes.in_precision(each.dtype, FLOAT64)) for each in (x, h))
        store(result, np.asarray(function(x, h, mode, method)))
    call.unwatched = True


def _sum_bound(array: Array) -> float:
    return max(float(abs(array).max(initial=0)) * array.size, 1)

"""The public transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_stored
from sipblas._call._axes import NativeOrder, needs_double
from sipblas._call._dtypes import FLOAT32, FLOAT64, Array
from sipblas._call._overflow import may_fit_in_double
from sipblas._call._signature import Signature
from sipblas._machine._threads import overflows
from sipblas.fft import _kernels, _scipy
from sipblas.fft._plans import LONGEST
from sipblas.fft._request import Request, one_axis, refuse_plan, several_axes

_Check = Callable[..., Request]
SIGNATURES = {
    name: Signature(name, "in_place x() -> ()")
    for name in ("fft", "ifft", "fft2", "ifft2", "fftn", "ifftn")
} | {
    "rfft": Signature("rfft", "real x() -> ()"),
    "irfft": Signature(
        "irfft", "x() -> real ()", result_types=_dtypes.REAL_TYPES | {_dtypes.FLOAT64}
    ),
}


def fft(
    x: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    window: Any = None,
    shift: bool = False,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute the discrete Fourier transform along one axis.

    Parameters
    ----------
    x : array_like
    n : int, optional
        The transform's length. `x` is cut to it, or padded with zeros.
    axis : int, optional
    norm : {"backward", "ortho", "forward"}, optional
        As in `scipy.fft.fft`. The result is scaled before it is rounded.
    overwrite_x : bool, optional
        Has no effect: `x` changes only if it is `out`.
    workers, out, dtype : optional
        As in `sipblas.mul`. `out` may be `x`.
    plan : None
        Reserved, as in SciPy.
    window : array_like, str or tuple, optional
        A real or complex vector, as long as `x` along `axis`, that multiplies it first; or a name
        for `scipy.signal.get_window`, which gives the periodic form. It never affects the
        result's type.
    shift : bool, optional
        Centre the spectrum: ``fftshift(fft(x))``.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> x = np.array([1, 1j, -1, -1j], sipblas.complex32)
    >>> abs(sipblas.fft.fft(x, shift=True, dtype=np.complex64))
    array([0., 0., 0., 4.], dtype=float32)
    """
    return _run("fft", x, out, dtype, workers, plan, one_axis, n, axis, norm, window, shift)


def ifft(
    x: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    window: Any = None,
    shift: bool = False,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute the inverse of `fft`, with the same arguments.

    With `shift`, the spectrum is centred: ``ifft(ifftshift(window * x))``.

    Examples
    --------
    >>> complex(sipblas.fft.ifft(np.full(4096, 32, sipblas.complex32))[0])
    (32+0j)
    """
    return _run("ifft", x, out, dtype, workers, plan, one_axis, n, axis, norm, window, shift)


def rfft(
    x: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute the ``n // 2 + 1`` frequencies from 0 up of a real signal, as `fft` does.

    Examples
    --------
    >>> sipblas.fft.rfft(np.ones(4, np.float32)).real
    array([4., 0., 0.], dtype=float32)
    """
    return _run("rfft", x, out, dtype, workers, plan, one_axis, n, axis, norm)


def irfft(
    x: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute a real signal from its frequencies from 0 up. Other arguments are as in `fft`.

    Parameters
    ----------
    n : int, optional
        The signal's length. By default it is ``2 * (x.shape[axis] - 1)``.
    dtype : {float16, bfloat16, float32, float64}, optional
        By default float32, or float64 for double precision and integers.

    Examples
    --------
    >>> sipblas.fft.irfft(np.array([4, 0, 0], sipblas.complex32))
    array([1., 1., 1., 1.], dtype=float32)
    """
    return _run("irfft", x, out, dtype, workers, plan, one_axis, n, axis, norm)


def fftn(
    x: Any,
    s: Any = None,
    axes: Any = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute `fft` over several axes, rounding once. Other arguments are as there.

    Parameters
    ----------
    s : sequence of int, optional
        The transform's length along each axis; -1 stands for that of `x`.
    axes : sequence of int, optional
        By default the last ``len(s)``, or else all.

    Examples
    --------
    >>> complex(sipblas.fft.fftn(np.ones((2, 3, 4), sipblas.complex32))[0, 0, 0])
    (24+0j)
    """
    return _run("fftn", x, out, dtype, workers, plan, several_axes, s, axes, norm)


def ifftn(
    x: Any,
    s: Any = None,
    axes: Any = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute the inverse of `fftn`, with the same arguments.

    Examples
    --------
    >>> complex(sipblas.fft.ifftn(np.ones((2, 3, 4), sipblas.complex32))[0, 0, 0])
    (1+0j)
    """
    return _run("ifftn", x, out, dtype, workers, plan, several_axes, s, axes, norm)


def fft2(
    x: Any,
    s: Any = None,
    axes: Any = (-2, -1),
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute `fftn`, by default over the last two axes.

    Examples
    --------
    >>> complex(sipblas.fft.fft2(np.ones((2, 3, 4), sipblas.complex32))[0, 0, 0])
    (12+0j)
    """
    return _run("fft2", x, out, dtype, workers, plan, several_axes, s, axes, norm)


def ifft2(
    x: Any,
    s: Any = None,
    axes: Any = (-2, -1),
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    *,
    plan: None = None,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute the inverse of `fft2`, with the same arguments.

    Examples
    --------
    >>> complex(sipblas.fft.ifft2(np.ones((2, 3, 4), sipblas.complex32))[0, 0, 0])
    (1+0j)
    """
    return _run("ifft2", x, out, dtype, workers, plan, several_axes, s, axes, norm)


def _run(
    name: str, given: Any, out: Any, dtype: Any, workers: Any, plan: None, check: _Check, *rest: Any
) -> Any:
    x = as_stored("x", given)
    refuse_plan(plan)
    request = check(name, x.shape, *rest)
    call = SIGNATURES[name].bind_to(request.result_shape(x.shape), (x,), out, dtype, workers, given)
    [x], [result] = call.inputs, call.results
    in_double = call.in_double or (request.window is not None and needs_double(request.window))
    if not (x.size and result.size):
        result[...] = 0
        return call.finish()
    if not in_double:
        before = overflows()
        if _suits_kernels(request, x):
            with NativeOrder(result) as native:
                _kernels.transform(request, x, native, call.workers)
        else:
            _scipy.transform(request, x, result, FLOAT32, call.workers)
        # The sums come before the scale, and so may overflow where the result would not.
        in_double = (
            overflows() != before
            and may_fit_in_double(result)
            and not np.may_share_memory(x, result)
        )
    if in_double:
        _scipy.transform(request, x, result, FLOAT64, call.workers)
    return call.finish()


def _suits_kernels(request: Request, x: Array) -> bool:
    # A spectrum that is rotated and then cut or padded is no rotation of the transform's input.
    if request.shift and request.inverse and x.shape[request.axes[0]] != request.lengths[0]:
        return False
    return 0 < max(request.lengths, default=0) <= LONGEST

"""The public spectra."""

import math
import warnings
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np
import scipy.fft

from sipblas._call import _dtypes
from sipblas._call._arguments import as_array, as_stored
from sipblas._call._arrays import frames
from sipblas._call._axes import as_axis
from sipblas._call._convert import as_type
from sipblas._call._dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, Array, Shape
from sipblas._call._overflow import caller_level, noting_overflow
from sipblas._call._scipy_signal import named_window, scipy_function
from sipblas._call._signature import Call, Signature
from sipblas._call._wrapped import like
from sipblas._elementwise._arithmetic import abs2, angle
from sipblas._elementwise._reductions import vector_norm
from sipblas.signal._arguments import require_few_taps
from sipblas.signal._periodograms import Index, Segments
from sipblas.signal._tuning import PIECE

_WELCH, _SPECTROGRAM = (Signature(name, "x() -> real ()") for name in ("welch", "spectrogram"))
_COMPLEX = Signature("spectrogram", "x() -> ()", result_types=frozenset([COMPLEX64, COMPLEX128]))
_DEFAULT_LENGTH = 256


def _phase(spectra: Array, out: Array) -> None:
    out[...] = np.unwrap(angle(spectra, workers=1))


_MODES: dict[str, Callable[[Array, Array], Any]] = {
    "psd": lambda spectra, out: abs2(spectra, out=out, workers=1),
    "complex": lambda spectra, out: np.copyto(out, spectra),
    "magnitude": lambda spectra, out: np.abs(spectra, out=out),
    "angle": lambda spectra, out: angle(spectra, out=out, workers=1),
    "phase": _phase,
}


def welch(
    x: Any,
    fs: float = 1.0,
    window: Any = "hann",
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    average: str = "mean",
    *,
    dtype: Any = None,
    workers: int | None = None,
) -> tuple[Any, ...]:
    """Estimate the power spectrum by Welch's method, as `scipy.signal.welch` does.

    Parameters
    ----------
    x : array_like
        Real or complex, in a half type too.
    fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis, average : optional
        SciPy's.
    dtype : {float32, float64}, optional
        That of the power, and of the arithmetic. It is float64 by default if `x` needs that.
    workers : int, optional
        As in `sipblas.mul`.

    Returns
    -------
    frequencies, power : ndarray or Tensor

    Examples
    --------
    >>> f, power = sipblas.signal.welch(np.tile(np.complex64([1, 1j, -1, -1j]), 99), 8, nperseg=16)
    >>> float(f[power.argmax()]), power.dtype.name
    (2.0, 'float32')
    """
    array = as_stored("x", x)
    options = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis
    segments = _segments(array, 2, *options) if average == "mean" else None
    if segments is None:
        return _in_scipy(_WELCH, x, array, dtype, workers, *options, average)
    *batch, count, bins = segments.shape
    call = _bind(_WELCH, (*batch, bins), array, dtype, workers)
    # Each piece has its own row, so that the sum has one order.
    step = max(PIECE // segments.nfft, 1)
    sums = np.zeros((*batch, math.ceil(count / step), bins))

    def use(index: Index, spectra: Array) -> None:
        norms = vector_norm(spectra, axis=-2, workers=1)
        sums[(*index[:-1], index[-1].start // step)] = np.square(norms, dtype=FLOAT64)

    segments.transform(use, call)
    with noting_overflow():
        segments.fold(power := sums.sum(-2) / count)
        call.results[0][...] = power
    return like(x, segments.frequencies(fs)), like(x, np.moveaxis(call.finish(), -1, axis))


def spectrogram(
    x: Any,
    fs: float = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: int | None = None,
    noverlap: int | None = None,
    nfft: int | None = None,
    detrend: Any = "constant",
    return_onesided: bool = True,
    scaling: str = "density",
    axis: int = -1,
    mode: str = "psd",
    *,
    dtype: Any = None,
    workers: int | None = None,
) -> tuple[Any, ...]:
    """Compute the spectrum of each segment, as `scipy.signal.spectrogram` does.

    The arguments are as in `welch`, and `mode` is SciPy's. With "complex", `dtype` is complex.

    Returns
    -------
    frequencies, times, spectra : ndarray or Tensor
        The times are along the last axis of `spectra`. As in SciPy, it is a transposed view.
    """
    array = as_stored("x", x)
    options = fs, window, nperseg, noverlap, nfft, detrend, return_onesided, scaling, axis
    signature = _COMPLEX if mode == "complex" else _SPECTROGRAM
    segments = _segments(array, 8, *options) if mode in _MODES else None
    if segments is None:
        return _in_scipy(signature, x, array, dtype, workers, *options, mode)
    if return_onesided and not segments.is_onesided:
        message = "Input data is complex, switching to return_onesided=False"
        warnings.warn(message, stacklevel=caller_level())
    call = _bind(signature, segments.shape, array, dtype, workers)

    def use(index: Index, spectra: Array) -> None:
        _MODES[mode](spectra, out := call.results[0][index])
        if mode == "psd":
            segments.fold(out)

    segments.transform(use, call)
    times = (np.arange(segments.shape[-2]) * segments.hop + len(segments.window) / 2) / fs
    spectra = np.moveaxis(call.finish(), -1, axis % array.ndim)
    return like(x, segments.frequencies(fs)), like(x, times), like(x, spectra)


def _segments(
    x: Array,
    overlaps: int,
    fs: Any,
    window: Any,
    length: Any,
    overlap: Any,
    nfft: Any,
    detrend: Any,
    is_onesided: Any,
    scaling: Any,
    axis: Any,
) -> Segments | None:
    """By default a segment shares one part in `overlaps`. With None, SciPy answers or refuses."""
    is_usual = (
        isinstance(fs, Real) and 0 < float(fs) < math.inf and scaling in ("density", "spectrum")
    )
    if not (x.size and is_usual and detrend in ("constant", "linear", False, None)):
        return None
    if not all(isinstance(each, Integral | None) for each in (length, overlap, nfft)):
        return None
    x = np.moveaxis(x, as_axis(axis, x.ndim), -1)
    if isinstance(window, str | tuple):
        length = _DEFAULT_LENGTH if length is None else length
        if length < 1:
            return None
        if length > x.shape[-1]:
            message = (
                f"nperseg={length} is greater than signal length {x.shape[-1]}, so that is used"
            )
            warnings.warn(message, stacklevel=caller_level())
            length = x.shape[-1]
        require_few_taps("window", length)
        window = named_window(window, length, periodic=True)
    window = as_array("window", window)
    length = window.size if length is None else int(length)
    hop = length - (length // overlaps if overlap is None else int(overlap))
    nfft = length if nfft is None else int(nfft)
    if window.shape != (length,) or not _dtypes.is_real(window.dtype):
        return None
    if not 0 < hop <= length <= min(nfft, x.shape[-1]):
        return None
    window = window.astype(FLOAT64)
    gain = math.sqrt(fs * (window @ window)) if scaling == "density" else abs(window.sum())
    if not 0 < gain < math.inf:
        return None
    samples = frames(x, (x.shape[-1] - length) // hop + 1, hop, length)
    is_onesided = bool(is_onesided) and _dtypes.is_real(x.dtype)
    return Segments(samples, window / gain, hop, nfft, detrend, is_onesided)


def _bind(signature: Signature, shape: Shape, x: Array, dtype: Any, workers: Any) -> Call:
    precision = FLOAT64 if _dtypes.is_double(x.dtype) else FLOAT32
    default = _dtypes.promote(precision) if signature is _COMPLEX else precision
    return signature.bind_to(shape, (x,), None, default if dtype is None else dtype, workers, x)


def _in_scipy(
    signature: Signature, given: Any, x: Array, dtype: Any, workers: Any, *options: Any
) -> tuple[Any, ...]:
    call = _bind(signature, (), x, dtype, workers)
    x = as_type(x, _dtypes.in_precision(x.dtype, FLOAT64 if call.in_double else FLOAT32))
    with scipy.fft.set_workers(call.workers or -1):
        *axes, values = scipy_function(signature.name)(x, *options)
    return tuple([like(given, each) for each in (*axes, values.astype(call.results[0].dtype))])

"""Filters by SciPy and NumPy, for the precisions that have no kernel. Zeros lie beyond the ends."""

import math

import numpy as np

from sipblas._call._dtypes import Array
from sipblas._call._scipy_signal import scipy_function
from sipblas.signal._taps import Taps
from sipblas.signal._tuning import NUMPY_TERMS


def prepared(x: Array, taps: Taps, outputs: int) -> Taps:
    """Convert the taps to their precision, and replace "auto" by SciPy's own choice."""
    h, method, first = taps.values(), taps.method, (0,) * (x.ndim - 1)
    if method == "auto":
        mode = "valid" if outputs <= abs(x.shape[-1] - taps.length) + 1 else "full"
        # Only the shapes count here: integers are looked at signal by signal.
        shapes = (np.broadcast_to(0.0, each[first].shape) for each in (x, h))
        method = scipy_function("choose_conv_method")(*shapes, mode)
    return taps._replace(h=h, conj=False, method=method)


def first_sample(taps: Taps, low: int, time: int) -> int:
    """Find the last sample up to `low` from which SciPy's outputs fall on `time`."""
    common = math.gcd(taps.up, taps.down)
    period = taps.down // common
    return low - (low - time // common * pow(taps.up // common, -1, period)) % period


def filtered(x: Array, taps: Taps, count: int, offset: int) -> Array:
    h = taps.h
    if taps.method == "fft" and x.dtype.kind in "fc":
        full = scipy_function("oaconvolve")(x, h, axes=-1)
    elif taps.keeps_rate and (
        x.dtype.char not in "dD" or h.size > taps.length or count * taps.length >= NUMPY_TERMS
    ):
        return _signal_by_signal(x, taps, count, offset)
    else:
        full = scipy_function("upfirdn")(h.ravel(), x, taps.up, taps.down)
    values: Array = full[..., offset // taps.down :][..., :count]
    missing = [(0, 0)] * (x.ndim - 1) + [(0, count - values.shape[-1])]
    return np.pad(values, missing) if values.shape[-1] < count else values


def _signal_by_signal(x: Array, taps: Taps, count: int, offset: int) -> Array:
    low, high = offset - taps.length + 1, offset + count
    if low < 0 or high > x.shape[-1]:
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(max(-low, 0), max(high - x.shape[-1], 0))])
    x, h = x[..., max(low, 0) :][..., : high - low], taps.h
    convolve = scipy_function("convolve") if taps.method == "fft" else np.convolve
    if x.size == x.shape[-1]:
        return np.reshape(convolve(x.ravel(), h.ravel(), "valid"), (*x.shape[:-1], count))
    values = np.empty((*x.shape[:-1], count), np.promote_types(x.dtype, h.dtype))
    h = np.broadcast_to(h, (*x.shape[:-1], taps.length))
    for index in np.ndindex(x.shape[:-1]):
        values[index] = convolve(x[index], h[index], "valid")
    return values

"""The taps of the resamplers, in double precision."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import i0

from sipblas._call._convert import converted
from sipblas._call._dtypes import FLOAT64, Array, in_precision
from sipblas._call._scipy_signal import named_window
from sipblas.fft._cache import kept

# Weights are blended between these, which leaves an error below that of the window.
PHASES = 256
_PIECE = 1 << 16


def with_gain(h: Array, up: int) -> Array:
    """The zeros between the samples take all but one part in `up` of the signal."""
    if up == 1:
        return h
    taps = converted(h, in_precision(h.dtype, FLOAT64))
    with np.errstate(all="ignore"):
        taps *= up
    return taps


def low_pass(rate: int, window: Any) -> Array:
    """The filter of SciPy's resample_poly. The usual window spares the import of scipy.signal."""
    match window:
        case ("kaiser", float(beta) | int(beta)):
            return _kaiser_low_pass(rate, beta)
    with np.errstate(all="ignore"):
        return _times_sinc(named_window(window, 20 * rate + 1, periodic=False), rate)


@kept(lambda rate, _: 20 * rate)
def _kaiser_low_pass(rate: int, beta: float) -> Array:
    half = 10 * rate
    with np.errstate(all="ignore"):
        taps = _times_sinc(_even(half, lambda at: i0(beta * np.sqrt(1 - (at / half) ** 2))), rate)
    taps.flags.writeable = False
    return taps


def _times_sinc(window: Array, rate: int) -> Array:
    window *= _even(len(window) // 2, lambda at: np.sinc(at / rate))
    window /= window.sum()
    return window


def _even(half: int, function: Callable[[Array], Array]) -> Array:
    """Evaluate it from -half to half, a piece at a time so that its temporaries stay small."""
    values = np.empty(2 * half + 1)
    for first in range(0, half + 1, _PIECE):
        end = min(first + _PIECE, half + 1)
        values[half:][first:end] = values[half::-1][first:end] = function(np.arange(first, end))
    return values


@lru_cache(4)
def sinc_table(taps: int) -> Array:
    """A sinc under a Kaiser window, for each fraction of a sample. Each row adds up to 1."""
    distance = np.arange(1 - taps // 2, taps // 2 + 1) - np.linspace(0, 1, PHASES + 1)[:, None]
    window = np.i0(min(taps / 2, 12) * np.sqrt(1 - (2 * distance / taps) ** 2))
    weights: Array = np.sinc(distance).round(15) * window
    weights /= weights.sum(1, keepdims=True)
    return weights

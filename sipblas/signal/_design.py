"""The taps of the resamplers, in double precision."""

import os
import threading
from functools import lru_cache
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from sipblas._call._dtypes import Array
from sipblas.signal._arguments import as_double_taps

# Weights are blended between these, which leaves an error below that of the window.
PHASES = 256

# scipy.signal takes longer to import than all the rest, so it waits until a window needs it.
# A child that was forked in the middle of that would inherit half a module.
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire, after_in_parent=_importing.release, after_in_child=_importing.release
)


def resampling_taps(up: int, down: int, window: Any) -> Array:
    rate = max(up, down)
    if rate == 1:
        return np.ones(1)
    with np.errstate(all="ignore"):
        if isinstance(window, str | tuple | Real):
            taps = np.sinc(np.arange(-10 * rate, 10 * rate + 1) / rate)
            taps *= _window(window, len(taps))
            taps *= up / taps.sum()
            return taps
        return up * as_double_taps("window", window)


def _window(window: Any, length: int) -> Array:
    match window:
        case ("kaiser", float(beta) | int(beta)):
            return np.kaiser(length, beta)
    with _importing:
        signal = import_module("scipy.signal")
    try:
        return np.asarray(signal.get_window(window, length, fftbins=False))
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise ValueError(f"window must be one that SciPy knows, got {window!r}: {error}") from None


@lru_cache(4)
def sinc_table(taps: int) -> Array:
    """A sinc under a Kaiser window, for each fraction of a sample. Each row adds up to 1."""
    distance = np.arange(1 - taps // 2, taps // 2 + 1) - np.linspace(0, 1, PHASES + 1)[:, None]
    window = np.i0(min(taps / 2, 12) * np.sqrt(1 - (2 * distance / taps) ** 2))
    weights: Array = np.sinc(distance).round(15) * window
    weights /= weights.sum(1, keepdims=True)
    return weights

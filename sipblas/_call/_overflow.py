"""Overflow follows numpy.errstate.

The CPU's overflow flag costs nothing to keep, and `run_tasks` collects it from every thread. It is
also set by steps that recover, so a call is reported only if its result holds an infinity.
"""

import inspect
import warnings
from collections.abc import Sequence

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._dtypes import Array
from sipblas._call._slices import blocks
from sipblas._machine._threads import note_overflow


def noting_overflow() -> np.errstate:
    """For work that NumPy does within a call, which is then reported with the rest."""
    return np.errstate(all="ignore", over="call", call=note_overflow)


def report(operator: str, results: Sequence[Array]) -> None:
    mode = np.geterr()["over"]
    result = None if mode == "ignore" else next(filter(_has_infinity, results), None)
    if result is None:
        return
    dtype = _dtypes.native(result.dtype)
    is_double = dtype in (_dtypes.FLOAT64, _dtypes.COMPLEX128)
    advice = "" if is_double else "; scale the inputs, or choose a wider type with dtype="
    message = f"overflow encountered in {operator}: {dtype} cannot hold the result{advice}"
    if mode == "raise":
        raise FloatingPointError(message)
    if mode == "warn":
        warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
    else:
        # NumPy then prints, logs or calls, as the user has arranged.
        np.array(1e5).astype(np.float16)


def caller_level() -> int:
    """The stack level, seen from the caller of this, of the first code outside the package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "sipblas":
        frame, level = frame.f_back, level + 1
    return level


def _has_infinity(result: Array) -> bool:
    """By their bits, as NumPy's tests of half types are slow."""
    dtype = _dtypes.native(result.dtype)
    if dtype.kind in "iu":
        return False
    part = dtype if _dtypes.is_real(dtype) else _dtypes.promote_real(dtype)
    infinity = np.array(np.inf, part).view(f"u{part.itemsize}")
    for index in blocks(result.shape, 1 << 16):
        bits = np.ascontiguousarray(result[index], dtype).view(infinity.dtype)
        if (bits << 1 == infinity << 1).any():
            return True
    return False

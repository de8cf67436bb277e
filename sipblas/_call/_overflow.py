"""Overflow and underflow follow numpy.errstate.

The CPU's flags cost nothing to keep, and `run_tasks` collects them from every thread. They are also
set by steps that recover, so a call is reported only if its result shows the damage.
"""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextvars import Context, ContextVar, copy_context
from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import unbroadcast
from sipblas._call._dtypes import Array
from sipblas._call._slices import SCAN_PIECE, blocks, part_of
from sipblas._machine._threads import note_flags

# These are the bits of 2**-14, the least float16 that has all its digits.
_LEAST_NORMAL = 0x400


def _error_variables() -> list[ContextVar[Any]]:
    with np.errstate(under="ignore"):
        return list(copy_context())


# NumPy 2 keeps its error state in a context variable, which is unset while the defaults hold.
# Reading that is ten times as quick as numpy.geterr.
_variables = Context().run(_error_variables)
error_state = _variables[0].get if _variables else lambda unset: np.geterr()


def noting_overflow() -> np.errstate:
    """For work that NumPy does within a call, which is then reported with the rest."""
    return np.errstate(all="ignore", over="call", under="call", call=_note)


def _note(kind: str, _: int) -> None:
    note_flags(kind == "overflow", kind == "underflow")


def report_overflow(
    operator: str, results: Sequence[Array], flagged: bool, inputs: Sequence[Array] | None
) -> None:
    """An infinity counts if the CPU has `flagged` one. It or a NaN does if `inputs` are finite."""
    if np.geterr()["over"] == "ignore":
        return
    spoilt = [result for result in results if not is_finite(result)]
    if spoilt and (inputs is None or not all(map(is_finite, inputs))):
        spoilt = [result for result in spoilt if flagged and _has_infinity(result)]
    if not spoilt:
        return
    dtype = _dtypes.native(spoilt[0].dtype)
    advice = "; scale the inputs, or choose a wider type with dtype=" * (
        not _dtypes.is_double(dtype)
    )
    message = f"overflow encountered in {operator}: {dtype} cannot hold the result{advice}"
    _announce(np.geterr()["over"], message, 1e5)


def report_underflow(operator: str, result: Array) -> None:
    """For a result made of float16. One that is wholly subnormal is reported even by default."""
    mode, dtype = np.geterr()["under"], _dtypes.native(result.dtype)
    if all(sizes.max() < _LEAST_NORMAL for sizes in _sizes(result)):
        mode, lost = "warn" if mode == "ignore" else mode, "the whole result is"
    elif mode != "ignore" and any(sizes.min() < _LEAST_NORMAL for sizes in _sizes(result)):
        lost = "part of the result is"
    else:
        return
    message = (
        f"underflow encountered in {operator}: {lost} below 2**-14, where {dtype} loses digits; "
        "choose a wider type with dtype=, or enlarge the inputs with the scale= of from_iq or cast"
    )
    _announce(mode, message, 1e-10)


def _announce(mode: str, message: str, example: float) -> None:
    if mode == "raise":
        raise FloatingPointError(message)
    if mode == "warn":
        warnings.warn(message, RuntimeWarning, stacklevel=caller_level())
    else:
        # NumPy then prints, logs or calls, as the user has arranged.
        np.array(example).astype(np.float16)


def caller_level() -> int:
    """The stack level, seen from the caller of this, of the first code outside the package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "sipblas":
        frame, level = frame.f_back, level + 1
    return level


def is_finite(array: Array) -> bool:
    if array.dtype.kind in "biu":
        return True
    if _dtypes.promote_real(array.dtype).itemsize == 2:
        return all(sizes.max() < _infinity(array) for sizes in _sizes(array))
    with np.errstate(invalid="ignore"):
        return all(np.isfinite(parts).all() for parts in _parts(array))


def may_fit_in_double(result: Array) -> bool:
    """Whether float32 overflowed in a result, which a second try in double precision may mend."""
    return _dtypes.promote_real(result.dtype) != _dtypes.FLOAT16 and not is_finite(result)


def _has_infinity(array: Array) -> bool:
    return any((sizes == _infinity(array)).any() for sizes in _sizes(array))


def _infinity(array: Array) -> Array:
    part = _dtypes.promote_real(array.dtype)
    return np.array(np.inf, part).view(f"u{part.itemsize}")


def _parts(array: Array) -> Iterator[Array]:
    """Its real numbers, a piece at a time."""
    array, dtype = unbroadcast(array), _dtypes.native(array.dtype)
    is_pairs = dtype in _dtypes.COMPLEX_TYPES
    for index in blocks(array.shape, SCAN_PIECE):
        piece = part_of(array, index).astype(dtype, copy=False).ravel("K")
        yield piece.view(_dtypes.promote_real(dtype)) if is_pairs else piece


def _sizes(array: Array) -> Iterator[Array]:
    """The bits of its real numbers without their signs, as NumPy's tests of half types are slow."""
    for parts in _parts(array):
        yield parts.view(f"u{parts.itemsize}") & (1 << 8 * parts.itemsize - 1) - 1

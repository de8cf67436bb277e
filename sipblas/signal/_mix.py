"""The public frequency shift."""

import math
from fractions import Fraction
from functools import lru_cache
from numbers import Rational
from typing import Any

import numpy as np

from sipblas._call._arguments import as_array, as_index, as_real_array, as_scalar
from sipblas._call._axes import as_axis
from sipblas._call._dtypes import COMPLEX64, COMPLEX128, Array, DType
from sipblas._call._signature import Signature
from sipblas._call._wrapped import unwrapped
from sipblas._elementwise._arithmetic import multiply_three
from sipblas.signal._arguments import along_last

_SIGNATURE = Signature("mix", "in_place x() -> ()")
# A sample's factor is that of its block's start times one from a table. Blocks are counted from the
# start of the stream, so a sample does not depend on how the stream is cut.
_BLOCK = 2048
_MOST_BLOCKS = 1 << 14
_QUARTERS = np.array([1, 1j, -1, -1j])


def mix(
    x: Any,
    frequency: Any,
    *,
    start: int = 0,
    phase: Any = 0,
    axis: int = -1,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Shift in frequency: ``x[k] * exp(2j * pi * (frequency * (start + k) + phase))``.

    The phase is reduced exactly, so it is as accurate after hours of samples as at the first.

    Parameters
    ----------
    x : array_like
    frequency : float or fractions.Fraction
        In cycles per sample.
    start : int, optional
        The index of the first sample in its stream.
    phase : float or fractions.Fraction, optional
        In turns. With it, a loop can change its frequency without a step.
    axis : int, optional
    out, dtype, workers : optional
        As in `sipblas.mul`, and so is the result.

    Examples
    --------
    >>> sipblas.signal.mix(np.ones(2, np.complex64), 0.25, start=10**15)
    array([1.+0.j, 0.+1.j], dtype=complex64)
    """
    array, start = as_array("x", unwrapped(x)), as_index("start", start)
    cycles, turns = _as_fraction("frequency", frequency), _as_fraction("phase", phase)
    axis = as_axis(axis, array.ndim)
    call = _SIGNATURE.bind_to(array.shape, (array,), out, dtype, workers, x)
    array, result = along_last(axis, *call.inputs, *call.results)
    precision, done = COMPLEX128 if call.in_double else COMPLEX64, 0
    while result.size and done < result.shape[-1]:
        block, first = divmod(start + done, _BLOCK)
        left = result.shape[-1] - done
        length = min(_BLOCK - first, left)
        count = min(left // _BLOCK, _MOST_BLOCKS) if length == _BLOCK else 1
        source, target = (
            each[..., done : done + count * length].reshape(*each.shape[:-1], count, length)
            for each in (array, result)
        )
        starts = _phasors(cycles * _BLOCK, block, count, turns).astype(precision)
        table = _table(cycles, precision)[first : first + length]
        multiply_three(source, table, starts[:, None], target, call.workers)
        done += count * length
    return call.finish()


def _as_fraction(name: str, given: Any) -> Fraction:
    if isinstance(given, Rational):
        return Fraction(int(given.numerator), int(given.denominator))
    value = as_scalar(name, as_real_array(name, given)).real
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value}")
    return Fraction(value)


@lru_cache(16)
def _table(cycles: Fraction, dtype: DType) -> Array:
    return _phasors(cycles, 0, _BLOCK).astype(dtype)


def _phasors(cycles: Fraction, first: int, count: int, turns: Fraction | int = 0) -> Array:
    """Phases are 64-bit fractions of a turn, which wrap as they should."""
    top, bottom = cycles.as_integer_ratio()
    start, (step, left) = (first * top << 64) // bottom, divmod(top << 64, bottom)
    start += (turns.numerator << 64) // turns.denominator
    # What a step drops would add up. The last four bits are then rounded off, to land on the axes.
    carries = (np.arange(count, dtype=float) * (left / bottom)).astype(np.uint64)
    phases = np.arange(count, dtype=np.uint64) * (step % 2**64) + carries
    phases += (start + 8 + 2**61) % 2**64
    # The nearest quarter turn is exact, and leaves an angle of at most an eighth.
    angles = ((phases & 2**62 - 16).view(np.int64) - 2**61).astype(complex)
    values: Array = np.exp(angles * (2j * np.pi / 2**64)) * _QUARTERS[(phases >> 62).view(np.int64)]
    return values

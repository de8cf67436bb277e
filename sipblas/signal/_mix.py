"""The public frequency shift."""

from typing import Any

from sipblas.signal._mixer import shift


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
    return shift(x, frequency, start, phase, axis, out, dtype, workers)

"""The one operation under all the filters.

    out[o] = sum over k of h[k] * upsampled[o * down + offset - k]

The upsampled signal has `up - 1` zeros after each sample of x. All arrays have one rank, and the
signal is along the last axis.
"""

import math

import numpy as np

from sipblas._call._arrays import frames
from sipblas._call._convert import as_type, kernels_read, store
from sipblas._call._dtypes import FLOAT32, FLOAT64, Array, in_precision, is_real, promote
from sipblas._call._overflow import is_finite, may_fit_in_double, noting_overflow
from sipblas._call._slices import blocks
from sipblas._machine._each import for_each
from sipblas._machine._threads import note_flags, overflows
from sipblas._products import vecdot
from sipblas.signal import _kernels, _scipy, _tuning
from sipblas.signal._extension import Extension
from sipblas.signal._taps import Taps

_ZEROS = Extension()


def fir(
    x: Array, taps: Taps, out: Array, offset: int, workers: int, ends: Extension = _ZEROS
) -> None:
    if not (x.size and out.size):
        out[...] = 0
        return
    if not (taps.keeps_rate and ends.is_zero):
        return _by_short_taps(x, taps, out, offset, workers, ends)
    taps = taps._replace(h=as_type(taps.h, in_precision(taps.h.dtype, taps.precision)))
    if taps.length > x.shape[-1] + _tuning.SURPLUS_TAPS:
        return _by_long_taps(x, taps, out, offset, workers)
    _by_short_taps(x, taps, out, offset, workers, ends)
    if not np.isfinite(taps.h).all():
        _outside_bad_taps(x, taps, out, offset, workers)


def _by_long_taps(x: Array, taps: Taps, out: Array, offset: int, workers: int) -> None:
    """The two change roles, but only for outputs that all of `x` reaches. Elsewhere a burst
    in `x` must stay among the samples, where it is looked for."""
    n, length = x.shape[-1], taps.length
    first, end = (min(max(time - offset, 0), out.shape[-1]) for time in (n - 1, length))
    head, tail = (taps._replace(h=h) for h in (taps.h[..., :n], taps.h[..., -n:]))
    fir(x, head, out[..., :first], offset, workers)
    fir(x, tail, out[..., end:], offset + end - length + n, workers)
    samples = np.broadcast_to(taps.values(), (*x.shape[:-1], length))
    swapped, middle = taps._replace(h=x, conj=False), out[..., first:end]
    if middle.size:
        _by_short_taps(samples, swapped, middle, offset + first, workers, _ZEROS)


def _outside_bad_taps(x: Array, taps: Taps, out: Array, offset: int, workers: int) -> None:
    """A tap that is not finite has also spoilt the outputs for which it lies beyond the signal."""
    h = taps.values()
    is_bad, clean = ~np.isfinite(h), np.empty(out.shape, out.dtype)
    fir(x, taps._replace(h=np.where(is_bad, 0, h), conj=False), clean, offset, workers)
    bad_before = np.insert(is_bad.cumsum(-1), 0, 0, -1)
    ends = offset + 1 + np.arange(out.shape[-1])
    newest, oldest = (bad_before.take(at, -1, mode="clip") for at in (ends, ends - x.shape[-1]))
    np.copyto(out, clean, where=newest == oldest)


def _by_short_taps(
    x: Array, taps: Taps, out: Array, offset: int, workers: int, ends: Extension
) -> None:
    is_inside = taps.keeps_rate and taps.length - 1 <= offset <= x.shape[-1] - out.shape[-1]
    is_few = out.size < _tuning.FEW_OUTPUTS and taps.length >= _tuning.LONG_DOT
    if is_inside and is_few and taps.precision in (FLOAT32, FLOAT64) and not ends.is_level:
        return _dot_products(x[..., offset - taps.length + 1 :], taps, out, workers)
    before = overflows()
    if taps.precision == FLOAT32 and ends.is_zero and kernels_read(x):
        _kernels.fir(x, taps, out, offset, workers)
    else:
        _in_pieces(x, taps, out, offset, workers, ends)
    # A transform adds up many samples, which may overflow where no output does.
    if taps.precision == FLOAT32 and overflows() != before and may_fit_in_double(out):
        _in_pieces(x, taps._replace(precision=FLOAT64), out, offset, workers, ends)


def _dot_products(x: Array, taps: Taps, out: Array, workers: int) -> None:
    # A dot product conjugates its first operand, and that of a correlation needs no copy.
    h = taps._replace(h=taps.h[..., ::-1], conj=not taps.conj).values()[..., None, :]
    windows = frames(x, out.shape[-1], 1, taps.length)
    with noting_overflow():
        if x.dtype == h.dtype == taps.precision:
            sums = (h.conj()[..., None, :] @ windows[..., None])[..., 0, 0]
        else:
            sums = vecdot(h, windows, dtype=promote(taps.precision), workers=workers or None)
        store(out, sums.real if is_real(out.dtype) else sums)


def _in_pieces(
    x: Array, taps: Taps, out: Array, offset: int, workers: int, ends: Extension
) -> None:
    """Converts and extends a stretch of a few signals at a time, for the kernels or for SciPy."""
    up, down, precision, outputs = taps.up, taps.down, taps.precision, out.shape[-1]
    if precision != FLOAT32:
        taps = _scipy.prepared(x, taps, outputs)
    least = _tuning.TIMES_OVERLAP * max(taps.length // down, up)
    # Even pieces, as a short last one would leave its thread idle.
    step = math.ceil(outputs / math.ceil(outputs / max(_tuning.PIECE * up // max(up, down), least)))
    signals = _tuning.PIECE // max(step, step * down // up + taps.depth)

    def fill(piece: tuple[tuple[slice, ...], int]) -> None:
        index, first = piece
        source, own, edges = x[index], taps.of_signals(index), ends.of_signals(index)
        target, time = out[index][..., first : first + step], first * down + offset
        low, high = time // up - taps.depth + 1, (time + (target.shape[-1] - 1) * down) // up + 1
        if ends.is_zero:
            low, high = min(max(low, 0), x.shape[-1] - 1), min(high, x.shape[-1])
        if precision != FLOAT32:
            low = _scipy.first_sample(own, low, time)
        with noting_overflow():
            samples = edges.samples(source, low, high, precision)
            if precision == FLOAT32:
                values = _kernels.filtered(samples, own, target.shape[-1], time - low * up)
            else:
                values = _scipy.filtered(samples, own, target.shape[-1], time - low * up)
                # SciPy and NumPy do not pass on the flags of these functions.
                if not is_finite(values) and is_finite(samples) and is_finite(own.h):
                    note_flags(True, False)
            store(target, values + edges.value if ends.is_level else values)

    batches = blocks(out.shape[:-1], signals)
    for_each(fill, ((at, first) for at in batches for first in range(0, outputs, step)), workers)

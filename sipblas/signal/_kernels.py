"""Filters by our own kernels, in whichever method costs least. Zeros lie beyond the ends."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided

from sipblas._call._arrays import empty
from sipblas._call._axes import NativeOrder
from sipblas._call._dtypes import COMPLEX64, FLOAT32, Array, is_real
from sipblas._call._slices import blocks, broadcast_index
from sipblas.fft import _plans
from sipblas.signal import _tuning
from sipblas.signal._loops import LANES, mend, polyphase
from sipblas.signal._taps import Taps

# The taps' tables are made so many elements at a time.
_PIECE = 1 << 16
# SciPy's "auto" takes direct sums only for fewer taps, or fewer terms in a signal, than these.
_AUTO_TAPS, _AUTO_TERMS = 1024, 1 << 23


def filtered(x: Array, taps: Taps, count: int, offset: int) -> Array:
    """Filter on the calling thread, and leave the result in single precision."""
    dtype = FLOAT32 if is_real(x.dtype) and is_real(taps.h.dtype) else COMPLEX64
    out = empty((*x.shape[:-1], count), dtype)
    fir(x, taps, out, offset, 1)
    return out


def fir(x: Array, taps: Taps, out: Array, offset: int, workers: int) -> None:
    h, length, count, choice = taps.h, taps.length, out.shape[-1], None
    if taps.keeps_rate:
        shared = math.prod(out.shape[:-1]) // math.prod(h.shape[:-1])
        choice = _block_choice(length, count, shared, is_real(h.dtype))
    with NativeOrder(out) as native:
        for index in blocks(
            h.shape[:-1], _PIECE // (math.prod(choice.lengths) if choice else length)
        ):
            cuts, own = broadcast_index(h.shape, index), taps.of_signals(index)
            if choice:
                _overlap_save(x[cuts], own, native[cuts], offset, choice, workers)
            else:
                polyphase(x[cuts], own.phases(), native[cuts], taps.up, taps.down, offset, workers)


@lru_cache(256)
def _block_choice(taps: int, outputs: int, signals: int, real: bool) -> _plans.Choice | None:
    """Choose the transform for overlap-save, or None if direct sums are quicker."""
    each = _tuning.REAL_TAP_CYCLES if real else _tuning.COMPLEX_TAP_CYCLES
    best, least = None, signals * outputs * (taps * each + _tuning.OUTPUT_CYCLES) / LANES
    longest = min(2 * (taps + outputs), max(2 * _plans.LONGEST_TABLED, 4 * taps))
    for n in _plans.quick_lengths(taps + 1, longest):
        count = -(-outputs // (n - taps + 1))
        batch = min(max(signals, count), _plans.FULL_BATCH)
        choice = _plans.choose(n, batch, last_axis=True, convolves=True)
        assert choice
        cycles = signals * count * (choice.cycles + _tuning.SEARCH_CYCLES * n)
        cycles += _tuning.SPECTRUM_CYCLES * n + _tuning.SET_UP_CYCLES
        if cycles < least and (2 * taps <= n or outputs <= n - taps + 1):
            best, least = choice, cycles
    return best


def _overlap_save(
    x: Array, taps: Taps, out: Array, offset: int, choice: _plans.Choice, workers: int
) -> None:
    plan, h, length = _plans.plan_for(choice), taps.values(), taps.length
    is_short = length <= _AUTO_TAPS or length * x.shape[-1] <= _AUTO_TERMS
    is_local = taps.method == "direct" or (taps.method == "auto" and is_short)
    table = taps.phases() if is_local else None
    hop, done, spectra = plan.n - length + 1, 0, {}
    while done < out.shape[-1]:
        # The taps are rotated so that the outputs which do not wrap around come first.
        start = max(done + offset - length + 1, 0)
        rotation = done + offset - start
        if rotation not in spectra:
            padded = spectra[rotation] = np.zeros((*h.shape[:-1], plan.n), COMPLEX64)
            padded[..., : length - rotation] = h[..., rotation:]
            padded[..., plan.n - rotation :] = h[..., :rotation]
            plan.run(padded, padded, workers, 1 / plan.n)
        source, target, spectrum, sums = x[..., start:], out[..., done:], spectra[rotation], table
        whole = min((source.shape[-1] - length + 1) // hop, target.shape[-1] // hop)
        if whole > 1 and rotation == length - 1:
            source, target = frames(source, whole, hop, plan.n), frames(target, whole, hop, hop)
            spectrum, sums = spectrum[..., None, :], None if sums is None else sums[..., None, :, :]
            done += whole * hop
        else:
            source, target = source[..., : rotation + min(hop, target.shape[-1])], target[..., :hop]
            done += hop
        plan.run(source, target, workers, spectrum=spectrum)
        if sums is not None:
            mend(source, sums, target, rotation, workers)


def frames(array: Array, count: int, hop: int, length: int) -> Array:
    # The view is of plain bytes, since NumPy cannot restride ml_dtypes' types.
    *strides, step = array.strides
    shape, strides = (*array.shape[:-1], count, length), [*strides, hop * step, step]
    return as_strided(array.view(f"V{array.itemsize}"), shape, strides).view(array.dtype)

"""The one operation under all the filters, by whichever method costs least.

    out[o] = sum over k of h[k] * upsampled[o * down + offset - k]

The upsampled signal has `up - 1` zeros after each sample of x, and zeros beyond its ends. All
arrays have one rank, and the signal is along the last axis.
"""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from scipy.fft import next_fast_len

from sipblas._call import _dtypes
from sipblas._call._axes import NativeOrder, needs_double
from sipblas._call._convert import converted, kernels_read, store
from sipblas._call._dtypes import COMPLEX64, COMPLEX128, FLOAT32, Array
from sipblas._call._overflow import noting_overflow
from sipblas._call._slices import block_of, blocks, broadcast_index
from sipblas.fft import _plans, _scipy
from sipblas.signal._loops import LANES, polyphase

# Elements of a piece: of the taps' tables, and of what NumPy works on.
_PIECE = 1 << 16
# The cycles of a transform's set-up, which is done in Python for each filter.
_SET_UP_CYCLES, _SPECTRUM_CYCLES = 200_000, 60
# Beyond this many taps, NumPy's dot products are slower than SciPy's transforms.
_LONGEST_DOT = 64


def fir(
    x: Array, h: Array, out: Array, up: int, down: int, offset: int, wide: bool, workers: int
) -> None:
    if not (x.size and out.size):
        out[...] = 0
        return
    taps, shared = h.shape[-1], math.prod(out.shape[:-1]) // math.prod(h.shape[:-1])
    plain = up == down == 1
    if wide or needs_double(h) or not kernels_read(x) or (plain and taps > _plans.LONGEST):
        return _in_numpy(x, h, out, up, down, offset)
    choice = None
    if plain:
        reach = min(taps, x.shape[-1] + 512)
        choice = _block_choice(taps, reach, out.shape[-1], shared, _dtypes.is_real(h.dtype))
    with NativeOrder(out) as native:
        for index in blocks(
            h.shape[:-1], _PIECE // (math.prod(choice.lengths) if choice else taps)
        ):
            cuts = broadcast_index(h.shape, index)
            if choice:
                _overlap_save(x[cuts], h[cuts], native[cuts], offset, choice, workers)
            else:
                table = _phases(h[cuts], up, FLOAT32 if _dtypes.is_real(h.dtype) else COMPLEX64)
                polyphase(x[cuts], table, native[cuts], up, down, offset, workers)


def _phases(h: Array, up: int, dtype: _dtypes.DType) -> Array:
    """For each phase its taps, oldest sample first. One row of zeros stands for all that follow."""
    *batch, taps = h.shape
    depth, rows = -(-taps // up), min(up, taps + 1)
    padded = np.zeros((math.prod(batch), depth * rows), dtype)
    store(padded[:, :taps], converted(h, dtype).reshape(-1, taps))
    table = padded.reshape(-1, depth, rows)[:, ::-1].swapaxes(1, 2)
    return np.ascontiguousarray(table).reshape(*batch, rows, depth)


@lru_cache(256)
def _block_choice(
    taps: int, reach: int, outputs: int, signals: int, real: bool
) -> _plans.Choice | None:
    """The transform for overlap-save, or None if direct sums over `reach` taps are quicker."""
    best, least = None, signals * outputs * (reach * (0.75 if real else 1.75) + 16) / LANES
    for n in _plans.quick_lengths(taps + 1, min(2 * (taps + outputs), 2 * _plans.LONGEST)):
        frames = -(-outputs // (n - taps + 1))
        choice = _plans.choose(n, max(signals, frames), last_axis=True, convolves=True)
        assert choice
        cycles = signals * frames * choice.cycles + _SPECTRUM_CYCLES * n + _SET_UP_CYCLES
        if cycles < least and (2 * taps <= n or outputs <= n - taps + 1):
            best, least = choice, cycles
    return best


def _overlap_save(
    x: Array, h: Array, out: Array, offset: int, choice: _plans.Choice, workers: int
) -> None:
    plan, taps = _plans.plan_for(choice), h.shape[-1]
    hop, done, spectra = plan.n - taps + 1, 0, {}
    while done < out.shape[-1]:
        # The taps are rotated so that the outputs which do not wrap around come first.
        start = max(done + offset - taps + 1, 0)
        rotation = done + offset - start
        if rotation not in spectra:
            padded = np.zeros((*h.shape[:-1], plan.n), complex)
            padded[..., np.arange(-rotation, taps - rotation)] = converted(h, COMPLEX128)
            with np.errstate(all="ignore"):
                spectra[rotation] = _scipy.call("fft", padded, norm="forward").astype(COMPLEX64)
        source, target, spectrum = x[..., start:], out[..., done:], spectra[rotation]
        whole = min((source.shape[-1] - taps + 1) // hop, target.shape[-1] // hop)
        if whole > 1 and rotation == taps - 1:
            source, target = _frames(source, whole, hop, plan.n), _frames(target, whole, hop, hop)
            plan.run(source, target, workers, spectrum=spectrum[..., None, :])
            done += whole * hop
        else:
            source = source[..., : rotation + min(hop, target.shape[-1])]
            plan.run(source, target[..., :hop], workers, spectrum=spectrum)
            done += hop


def _frames(array: Array, count: int, hop: int, length: int) -> Array:
    # As integers, since NumPy cannot restride ml_dtypes' types.
    *strides, step = array.strides
    shape, strides = (*array.shape[:-1], count, length), [*strides, hop * step, step]
    return as_strided(array.view(f"i{array.itemsize}"), shape, strides).view(array.dtype)


def _in_numpy(x: Array, h: Array, out: Array, up: int, down: int, offset: int) -> None:
    """In double precision, a piece of the batch and of the signal at a time."""
    depth = -(-h.shape[-1] // up)
    step = min(max(_PIECE * up // max(up, down), 2 * depth * up // down, 1), out.shape[-1])
    for index in blocks(out.shape[:-1], _PIECE // max(step, step * down // up + depth)):
        table = _phases(block_of(h, index), up, COMPLEX128)
        for first in range(0, out.shape[-1], step):
            target, time = out[index][..., first : first + step], first * down + offset
            low = time // up - depth + 1
            high = (time + (target.shape[-1] - 1) * down) // up + 1
            known = converted(x[index][..., max(low, 0) : high], COMPLEX128)
            samples = np.zeros((*target.shape[:-1], high - low), complex)
            samples[..., max(-low, 0) :][..., : known.shape[-1]] = known
            with noting_overflow():
                store(target, _filtered(samples, table, target.shape[-1], up, down, time % up))


def _filtered(samples: Array, table: Array, count: int, up: int, down: int, phase: int) -> Array:
    *_, rows, depth = table.shape
    if up == down == 1 and depth > _LONGEST_DOT:
        n = next_fast_len(samples.shape[-1])
        spectrum = _scipy.call("fft", samples, n) * _scipy.call("fft", table[..., 0, ::-1], n)
        result: Array = _scipy.call("ifft", spectrum)[..., depth - 1 : depth - 1 + count]
        return result
    result, common = np.empty((*samples.shape[:-1], count), complex), math.gcd(up, down)
    windows = sliding_window_view(samples, depth, -1)
    for first in range(min(up // common, count)):
        start, row = divmod(phase + first * down, up)
        taps = table[..., min(row, rows - 1), None, :].conj()
        to = result[..., first :: up // common]
        np.vecdot(taps, windows[..., start :: down // common, :][..., : to.shape[-1], :], out=to)
    return result

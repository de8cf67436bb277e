"""Filters by our own kernels, in whichever method costs least. Zeros lie beyond the ends."""

import math
from collections.abc import Callable
from functools import cached_property, lru_cache, partial

import numpy as np

from sipblas._call._arrays import empty, frames
from sipblas._call._axes import NativeOrder
from sipblas._call._dtypes import COMPLEX64, FLOAT32, Array, Shape, is_real
from sipblas._call._slices import blocks, broadcast_index
from sipblas.fft import _plans
from sipblas.fft._loop import Plan
from sipblas.signal import _tuning
from sipblas.signal._loops import LANES, mend, polyphase
from sipblas.signal._taps import Taps

# The taps' tables are made so many elements at a time.
_PIECE = 1 << 16
# SciPy's "auto" takes direct sums only for fewer taps, or fewer terms in a signal, than these.
_AUTO_TAPS, _AUTO_TERMS = 1024, 1 << 23
# It holds the taps in the form that its method reads, and takes x, out, offset and workers.
Routine = Callable[[Array, Array, int, int], None]


def filtered(x: Array, taps: Taps, count: int, offset: int) -> Array:
    """Filter on the calling thread, and leave the result in single precision."""
    dtype = FLOAT32 if is_real(x.dtype) and is_real(taps.h.dtype) else COMPLEX64
    out = empty((*x.shape[:-1], count), dtype)
    fir(x, taps, out, offset, 1)
    return out


def fir(x: Array, taps: Taps, out: Array, offset: int, workers: int) -> None:
    h, choice = taps.h, method_for(taps, out.shape, _tuning.SET_UP_CYCLES)
    size = math.prod(choice.lengths) if choice else taps.length
    with NativeOrder(out) as native:
        for index in blocks(h.shape[:-1], _PIECE // size):
            cuts = broadcast_index(h.shape, index)
            laid_out(taps.of_signals(index), choice)(x[cuts], native[cuts], offset, workers)


def method_for(taps: Taps, shape: Shape, set_up: int) -> _plans.Choice | None:
    """Choose the transform for overlap-save, or None if direct sums are quicker for that result."""
    if not taps.keeps_rate:
        return None
    shared = math.prod(shape[:-1]) // math.prod(taps.h.shape[:-1])
    return _block_choice(taps.length, shape[-1], shared, is_real(taps.h.dtype), set_up)


def laid_out(taps: Taps, choice: _plans.Choice | None) -> Routine:
    if choice:
        return _OverlapSave(taps, _plans.plan_for(choice))
    return partial(polyphase, taps.phases(), taps.up, taps.down)


@lru_cache(256)
def _block_choice(
    taps: int, outputs: int, signals: int, real: bool, set_up: int
) -> _plans.Choice | None:
    each = _tuning.REAL_TAP_CYCLES if real else _tuning.COMPLEX_TAP_CYCLES
    best, least = None, signals * outputs * (taps * each + _tuning.OUTPUT_CYCLES) / LANES
    longest = min(2 * (taps + outputs), max(2 * _plans.LONGEST_TABLED, 4 * taps))
    for n in _plans.quick_lengths(taps + 1, longest):
        count = -(-outputs // (n - taps + 1))
        batch = min(max(signals, count), _plans.FULL_BATCH)
        choice = _plans.choose(n, batch, last_axis=True, convolves=True)
        assert choice
        cycles = signals * count * (choice.cycles + _tuning.SEARCH_CYCLES * n)
        # The last frame is short, and so has a call of its own, with the lanes all but empty.
        cycles += (count > 1) * batch * choice.cycles
        cycles += set_up * (1 + n / _tuning.SET_UP_POINTS)
        if cycles < least and (2 * taps <= n or outputs <= n - taps + 1):
            best, least = choice, cycles
    return best


class _OverlapSave:
    def __init__(self, taps: Taps, plan: Plan) -> None:
        self._taps, self._plan, self._rotation = taps, plan, -1

    @cached_property
    def _table(self) -> Array:
        return self._taps.phases()

    def _spectrum(self, rotation: int, workers: int) -> Array:
        """The taps are rotated so that the outputs which do not wrap around come first."""
        if rotation != self._rotation:
            h, n = self._taps.values(), self._plan.n
            padded = np.zeros((*h.shape[:-1], n), COMPLEX64)
            padded[..., : h.shape[-1] - rotation] = h[..., rotation:]
            padded[..., n - rotation :] = h[..., :rotation]
            self._plan.run(padded, padded, workers, 1 / n)
            self._last, self._rotation = padded, rotation
        return self._last

    def __call__(self, x: Array, out: Array, offset: int, workers: int) -> None:
        plan, length, method = self._plan, self._taps.length, self._taps.method
        is_short = length <= _AUTO_TAPS or length * x.shape[-1] <= _AUTO_TERMS
        table = self._table if method == "direct" or (method == "auto" and is_short) else None
        hop, done = plan.n - length + 1, 0
        while done < out.shape[-1]:
            start = max(done + offset - length + 1, 0)
            rotation = done + offset - start
            source, target = x[..., start:], out[..., done:]
            spectrum, sums = self._spectrum(rotation, workers), table
            whole = min((source.shape[-1] - length + 1) // hop, target.shape[-1] // hop)
            if whole > 1 and rotation == length - 1:
                source, target = frames(source, whole, hop, plan.n), frames(target, whole, hop, hop)
                spectrum = spectrum[..., None, :]
                sums = None if sums is None else sums[..., None, :, :]
                done += whole * hop
            else:
                source = source[..., : rotation + min(hop, target.shape[-1])]
                target = target[..., :hop]
                done += hop
            plan.run(source, target, workers, spectrum=spectrum)
            if sums is not None:
                mend(source, sums, target, rotation, workers)

"""The public recursive filter."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_array, as_stored
from sipblas._call._arrays import frames
from sipblas._call._axes import NativeOrder, as_axis, with_length
from sipblas._call._convert import converted, kernels_read, store
from sipblas._call._dtypes import FLOAT32, FLOAT64, Array
from sipblas._call._overflow import noting_overflow
from sipblas._call._scipy_signal import scipy_function
from sipblas._call._slices import blocks
from sipblas._call._wrapped import like
from sipblas._machine._each import for_each
from sipblas.signal import _tuning, _types
from sipblas.signal._loops import LANES
from sipblas.signal._recursion import chain, recurse


def sosfilt(
    sos: Any,
    x: Any,
    axis: int = -1,
    zi: Any = None,
    *,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Filter with second-order sections, as `scipy.signal.sosfilt` does.

    The arithmetic is in double precision, whatever the types, and the result is rounded once.

    Parameters
    ----------
    sos : array_like, shape (sections, 6)
    x : array_like
        Real or complex, in a half type too.
    axis : int, optional
    zi : array_like, shape (sections, ..., 2, ...), optional
        The delays at the start, with the 2 in the place of `axis`. By default they are zero.
    out, dtype, workers : optional
        As in `upfirdn`. Neither `sos` nor `zi` widens the result.

    Returns
    -------
    y : ndarray or Tensor
    zf : ndarray or Tensor
        Only with `zi`: the delays at the end, for the next block, in double precision.

    Examples
    --------
    >>> sipblas.signal.sosfilt([1, 0, 0, 1, -0.5, 0], np.float32([8, 0, 0]))
    array([8., 4., 2.], dtype=float32)
    """
    sections, array = _as_sections(sos), as_stored("x", x)
    if not array.ndim:
        raise ValueError("x must be at least 1-D, got a scalar")
    axis = as_axis(axis, array.ndim)
    shape = len(sections), *with_length(array.shape, axis, 2)
    given = sections[0, 0, ...] if zi is None else as_array("zi", zi)
    if zi is not None and given.shape != shape:
        raise ValueError(f"Invalid zi shape: it must be {shape}, got {given.shape}")
    factors = _dtypes.common(sections.dtype, given.dtype)
    default = _types.result_type(array.dtype, factors)
    call = _types.bind("sosfilt", default, array.shape, (array, sections), out, dtype, workers, x)
    array, result = (each.swapaxes(axis, -1) for each in (call.inputs[0], call.results[0]))

    precision = _dtypes.common(FLOAT64, factors, array.dtype, result.dtype)
    has_kernel = _dtypes.is_real(sections.dtype) and precision in (FLOAT64, _dtypes.COMPLEX128)
    batch, count = array.shape[:-1], len(sections)
    if zi is None:
        # Many short signals have more delays than samples, so each task makes its own.
        state = np.broadcast_to(np.zeros(2 * count, precision), (*batch, 2 * count))
    else:
        state = np.zeros((*batch, 2 * count), precision)
        delays = state.reshape(*batch, count, 2).transpose(-2, *range(len(batch)), -1)
        delays = delays.swapaxes(axis + 1, -1)
        delays[...] = given
    if result.size and has_kernel and not (call.in_double or _dtypes.is_double(result.dtype)):
        with NativeOrder(result) as native:
            _in_kernels(converted(sections, FLOAT64), array, state, native, call.workers)
    elif result.size:
        _in_scipy(converted(sections, precision), array, state, result, call.workers)
        call.unwatched = True  # SciPy does not pass on the flags.
    return call.finish() if zi is None else (call.finish(), like(x, delays))


def _as_sections(sos: Any) -> Array:
    sections = np.atleast_2d(as_array("sos", sos))
    if sections.ndim != 2:
        raise ValueError(f"sos array must be 2D, got shape {sections.shape}")
    if sections.shape[1] != 6 or not len(sections):
        raise ValueError(f"sos array must be shape (n_sections, 6), got {sections.shape}")
    if any(each != 1 for each in sections[:, 3].tolist()):
        raise ValueError(
            f"sos[:, 3] should be all ones, got {sections[:, 3]}: each row must be divided by it"
        )
    return sections


def _carried(state: Array) -> Array:
    """The state itself, or a copy of the read-only one that stands for rest."""
    return state if state.flags.writeable else state.copy()


def _in_pieces(x: Array, state: Array) -> tuple[Iterator[tuple[slice, ...]], list[slice]]:
    """Blocks of signals, and the runs of time in which each is taken."""
    length, most = x.shape[-1], _tuning.PIECE
    runs = [slice(first, first + most) for first in range(0, length, most)]
    return blocks(x.shape[:-1], most // (length + state.shape[-1])), runs


def _in_kernels(sections: Array, x: Array, state: Array, out: Array, workers: int) -> None:
    if not kernels_read(x):
        # Float32 holds these samples, or the call would be in double precision.
        signals, runs = _in_pieces(x, state)
        for index in signals:
            own = _carried(state[index])
            for run in runs:
                piece = converted(x[index][..., run], _dtypes.in_precision(x.dtype, FLOAT32))
                _in_kernels(sections, piece, own, out[index][..., run], workers)
        return
    done = 0
    if state.nbytes < _tuning.LEAST_VECTORS * LANES * 16 * len(sections):
        state = _carried(state)
        done = _in_stretches(sections, x, state, out, workers)
    recurse(sections, x[..., done:], state, out[..., done:], workers)


def _in_stretches(sections: Array, x: Array, state: Array, out: Array, workers: int) -> int:
    """Fill the lanes with stretches of a few long signals. Returns how many samples that took.

    The filter is linear. So a first pass from rest gives what each stretch adds to the state, a
    short sum gives the state in which each starts, and a second pass gives the outputs.
    """
    delays, n = state.shape[-1], x.shape[-1]
    # An odd length keeps the stretches out of each other's sets of the cache.
    length = max(math.isqrt(n), _tuning.STRETCH_PER_DELAY * delays) | 1
    count = n // length
    if count < _tuning.STRETCH_PER_DELAY * delays:
        return 0
    transition = _transition(sections.tobytes(), length)
    if transition is None:
        return 0
    source, target = (frames(each, count, length, length) for each in (x, out))
    states = np.zeros((*source.shape[:-1], delays), state.dtype)
    recurse(sections, source, states, None, workers)
    parts = state.itemsize // 8
    chain(
        transition,
        states.view(FLOAT64).reshape(-1, count, delays, parts),
        state.view(FLOAT64).reshape(-1, delays, parts),
    )
    recurse(sections, source, states, target, workers)
    return int(count * length)


@lru_cache(16)
def _transition(sections: bytes, steps: int) -> Array | None:
    """Row j is what so many zeros leave of a unit in delay j.

    Its error would recur at every stretch, as if a pole had moved, so it is found in long double.
    It is None where even that would show in a result, and where it overflows.
    """
    rows = np.frombuffer(sections).reshape(-1, 6).astype(np.longdouble)
    step, x = np.eye(2 * len(rows), dtype=np.longdouble), 0
    with np.errstate(all="ignore"):
        for (b0, b1, b2, _, a1, a2), z in zip(rows, step.T.reshape(-1, 2, len(step)), strict=True):
            y = b0 * x + z[0]
            z[0], z[1], x = b1 * x - a1 * y + z[1], b2 * x - a2 * y, y
        power = np.ascontiguousarray(np.linalg.matrix_power(step, steps))
        fits = np.isfinite(power.astype(FLOAT64)).all()
    # Two poles beside each other move by the root of an error. A section has such near 1 or -1.
    is_close = (abs(1 - abs(rows[:, 4]) + rows[:, 5]) < 2.0**-26) & (rows[:, 5] > 0.5)
    return power if fits and not is_close.any() else None


def _in_scipy(sections: Array, x: Array, state: Array, out: Array, workers: int) -> None:
    signals, runs = _in_pieces(x, state)

    def fill(index: tuple[slice, ...]) -> None:
        own = _carried(state[index])
        own = np.moveaxis(own.reshape(*own.shape[:-1], -1, 2), -2, 0)
        for run in runs:
            at = *index, run
            with noting_overflow():
                samples = converted(x[at], state.dtype)
                values, own[...] = scipy_function("sosfilt")(sections, samples, zi=own)
                store(out[at], values)

    for_each(fill, signals, workers)

"""Transforms by our own kernels: of one axis, and of several in turn."""

import math
from typing import Any

import numpy as np

from sipblas._call._arrays import empty
from sipblas._call._axes import with_rank
from sipblas._call._convert import converted, kernels_read
from sipblas._call._dtypes import COMPLEX64, FLOAT32, Array, in_precision
from sipblas._machine._each import for_each
from sipblas._machine._threads import default_threads
from sipblas.fft._cache import kept
from sipblas.fft._chirps import fill_chirp
from sipblas.fft._loop import Plan
from sipblas.fft._plans import FULL_BATCH, PIECE, choose, plan_for, quick_lengths
from sipblas.fft._request import Request

_NONE = -1, -1
# Ctrl-C cannot end a converted piece on another thread, so the threads share a longer one.
_LONGEST_TASK = 1 << 20


def transform(request: Request, x: Array, out: Array, workers: int) -> None:
    if not kernels_read(x):
        single, is_long = in_precision(x.dtype, FLOAT32), math.prod(request.lengths) > _LONGEST_TASK

        def fill(piece: tuple[Array, Array]) -> None:
            source, target = piece
            threads = workers if is_long or target.size == out.size else 1
            transform(request, converted(source, single), target, threads)

        return for_each(fill, request.pieces(x, out), 1 if is_long else workers)
    if len(request.axes) > 1:
        return _several_axes(request, x, out, workers)
    [axis], [n] = request.axes, request.lengths
    batch, last_axis = out.size // out.shape[axis], math.prod(out.shape[axis + 1 :]) == 1
    x, out = x.swapaxes(axis, -1), out.swapaxes(axis, -1)
    before, after, real_in, real_out = request.window, None, _NONE, _NONE
    x = x[..., : n // 2 + 1 if request.real and request.inverse else n]
    if request.real:
        # The first frequency is real, and so is the middle one if there is one.
        real = 0, (n // 2 if n % 2 == 0 else -1)
        if request.inverse:
            before, real_in = _mirror_weights(n), (0, real[1] if real[1] < x.shape[-1] else -1)
        else:
            real_out = real
    elif request.shift and request.inverse:
        after = _shift_ramp(n, True, workers=workers)
    elif request.shift:
        before = _product(before, _shift_ramp(n, False, workers=workers), x.shape[-1])
    plan, chirp, spectrum = _method(n, batch, last_axis, request.inverse, x.ndim, workers)
    before, after = _product(before, chirp, x.shape[-1]), _product(after, chirp, out.shape[-1])
    scale, inverse = request.scale, request.inverse
    plan.run(x, out, workers, scale, inverse, before, after, real_in, real_out, spectrum)


def _method(
    n: int, batch: int, last_axis: bool, inverse: bool, rank: int, workers: int
) -> tuple[Plan, Any, Any]:
    """Return a plan, with a chirp and its spectrum if the length needs Bluestein's method.

    `batch` and `last_axis` are those of the whole call, so that its pieces take the same method.
    """
    batch = min(batch, FULL_BATCH)
    if choice := choose(n, batch, last_axis):
        return plan_for(choice), None, None
    plan, chirp, spectrum = _bluestein(n, batch, last_axis, inverse, workers=workers)
    return plan, chirp, with_rank(spectrum, rank)


def _several_axes(request: Request, x: Array, out: Array, workers: int) -> None:
    """A piece of the batch passes from axis to axis in complex64, so the result is rounded once."""
    steps = sorted(zip(request.axes, request.lengths, strict=True), reverse=True)
    size, points = math.prod(request.lengths), PIECE * (workers or default_threads())
    buffer = empty((min(max(points, size), out.size),), COMPLEX64)
    for source, target in request.pieces(x, out, points):
        middle, filled = buffer[: target.size].reshape(target.shape), list(map(slice, source.shape))
        for axis, n in steps:
            is_last, filled[axis] = axis == steps[-1][0], slice(n)
            to = target if is_last else middle[tuple(filled)]
            scale, inverse = request.scale if is_last else 1, request.inverse
            last_axis = axis == out.ndim - 1
            plan, chirp, taps = _method(n, out.size // n, last_axis, inverse, x.ndim, workers)
            ends = source.swapaxes(axis, -1), to.swapaxes(axis, -1)
            plan.run(*ends, workers, scale, inverse, chirp, chirp, spectrum=taps)
            source = to


def _product(first: Array | None, second: Array | None, length: int) -> Array | None:
    """Multiply two windows, in the form that the kernels take. None stands for ones."""
    if first is not None and second is not None:
        with np.errstate(all="ignore"):
            first = first[:length] * second[:length]
    window = second if first is None else first
    if window is None:
        return None
    with np.errstate(invalid="ignore"):
        return np.ascontiguousarray(window[:length], COMPLEX64)


@kept(lambda n, _: n)
def _shift_ramp(n: int, inverse: bool, workers: int) -> Array:
    """A rotation of the spectrum is this factor on the signal."""
    return fill_chirp(empty((n,), COMPLEX64), 0, n // 2 if inverse else -(n // 2), n, workers)


@kept(lambda n: n)
def _mirror_weights(n: int) -> Array:
    """Frequencies whose mirror image is left out count twice."""
    weights = np.full(n // 2 + 1, 2, COMPLEX64)
    weights[[0, -1] if n % 2 == 0 else 0] = 1
    return weights


@kept(lambda n, *_: 4 * n)
def _bluestein(
    n: int, batch: int, last_axis: bool, inverse: bool, workers: int
) -> tuple[Plan, Array, Array]:
    """A transform of any length is a convolution with a chirp, between two more."""
    choices = (choose(m, batch, last_axis, True) for m in quick_lengths(2 * n - 1, 4 * n))
    plan = plan_for(min(filter(None, choices)))
    sign, taps = -1 if inverse else 1, np.zeros(plan.n, COMPLEX64)
    chirp = fill_chirp(empty((n,), COMPLEX64), sign, 0, 2 * n, workers)
    fill_chirp(taps[:n], -sign, 0, 2 * n, workers)
    taps[plan.n - n + 1 :] = taps[n - 1 : 0 : -1]
    plan.run(taps, taps, workers, 1 / plan.n)
    return plan, chirp, taps

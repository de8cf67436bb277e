"""The public sums over axes."""

import math
import warnings
from typing import Any

import numpy as np

from sipblas._call._arguments import as_flag, as_stored
from sipblas._call._axes import NativeOrder, as_axes, collapsed
from sipblas._call._convert import as_type, kernels_read, store
from sipblas._call._dtypes import FLOAT64, Array, in_precision
from sipblas._call._overflow import caller_level, noting_overflow
from sipblas._call._signature import Signature
from sipblas._call._slices import block_of, blocks, broadcast_index, part_of
from sipblas._elementwise._conversions import cast
from sipblas._elementwise._sums import sum_over

_Axes = tuple[int, ...]
_SUM, _MEAN = Signature("sum", "x() -> ()"), Signature("mean", "x() -> ()")
_NORM = Signature("vector_norm", "x() -> real ()")
# NumPy copies so many elements at once, or reads so many in place.
_PIECE, _LONG_PIECE = 1 << 16, 1 << 24
# Squares of norms within these have neither overflowed nor lost digits.
_LEAST_NORM, _MOST_NORM = 1e-140, 1e140


def sum(
    x: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Add up elements, at least as accurately as pairwise in float32, and round once.

    Parameters
    ----------
    x : array_like
    axis : int or tuple of int, optional
        By default, all axes.
    keepdims : bool, optional
        Keep those axes, with length 1.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> complex(sipblas.sum(np.ones(50_016, sipblas.complex32)))
    (50016+0j)
    """
    return _reduce(_SUM, x, axis, keepdims, out, dtype, workers)


def mean(
    x: Any,
    axis: Any = None,
    *,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Average elements, with the arguments of `sum`.

    The sum may be beyond the range of the result's type. The mean of no elements is NaN, with a
    warning.

    Examples
    --------
    >>> complex(sipblas.mean(np.ones(100_000, sipblas.complex32)))
    (1+0j)
    """
    return _reduce(_MEAN, x, axis, keepdims, out, dtype, workers)


def vector_norm(
    x: Any,
    *,
    axis: Any = None,
    keepdims: bool = False,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute the Euclidean norm. No square overflows or underflows.

    The arguments are as in `sum`, but the result is real, with `dtype` as in `abs2`.

    Examples
    --------
    >>> float(sipblas.vector_norm(np.array([30000, 40000j], np.complex64)))
    50000.0
    """
    return _reduce(_NORM, x, axis, keepdims, out, dtype, workers)


def _reduce(
    signature: Signature, given: Any, axis: Any, keepdims: bool, out: Any, dtype: Any, workers: Any
) -> Any:
    x = as_stored("x", given)
    axes = list(range(x.ndim)) if axis is None else as_axes(axis, x.ndim)
    kept = collapsed(x.shape, axes)
    dropped = tuple([n for i, n in enumerate(x.shape) if i not in axes])
    shape = kept if as_flag("keepdims", keepdims) else dropped
    call = signature.bind_to(shape, (x,), out, dtype, workers, given)
    [x], result = call.inputs, call.results[0].reshape(kept)
    divisor = math.prod([x.shape[i] for i in axes]) if signature is _MEAN else 1
    if not divisor and result.size:
        warnings.warn("the mean of no elements is NaN", RuntimeWarning, caller_level())
    if call.in_double or not kernels_read(x) or not x.size:
        _reduce_in_numpy(x, result, tuple(axes), signature is _NORM, divisor)
    else:
        with NativeOrder(result) as native:
            sum_over(x, native, signature is _NORM, divisor, call.workers)
    return call.finish()


def _reduce_in_numpy(x: Array, result: Array, axes: _Axes, squares: bool, divisor: int) -> None:
    dtype = in_precision(x.dtype, FLOAT64)
    in_place = x.dtype == dtype and (not squares or (result.size == 1 and x.flags.forc))
    if squares and in_place and 0 < x.size <= _LONG_PIECE:
        # One piece needs no cutting or joining, whose many small steps would find the caches cold.
        with noting_overflow():
            result[...] = _norms(x, axes)
        return
    # Pieces follow the order in memory.
    order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
    x, result, axes = x.transpose(order), result.transpose(order), tuple(map(order.index, axes))
    # A mean always fits, so it notes an overflow of its sum here, where no caller hears of it.
    overflows: dict[str, int] = {}
    private = np.errstate(all="ignore", over="call", call=overflows.__setitem__)
    with private if divisor > 1 else noting_overflow():
        for index in blocks(result.shape, _PIECE):
            sums, terms = part_of(result, index), part_of(x, broadcast_index(result.shape, index))
            total = np.zeros(sums.shape, float if squares else complex)
            for part in blocks(terms.shape, _LONG_PIECE if in_place else _PIECE):
                piece, own = as_type(part_of(terms, part), dtype), block_of(total, part)
                if not squares:
                    own += piece.sum(axes, keepdims=True)
                else:
                    norms = _norms(piece, axes)
                    # Unlike a sum of squares, hypot would let an infinity hide a NaN.
                    own[...] = np.where(np.isnan(own + norms), np.nan, np.hypot(own, norms))
            if not squares:
                # Each part is divided alone, as a complex division would make NaN of an infinity.
                means = total.reshape(-1).view(float)
                means /= divisor
                if overflows.pop("overflow", None):
                    np.copyto(means, _scaled_means(terms, axes, divisor), where=~np.isfinite(means))
            store(sums, total)


def _scaled_means(terms: Array, axes: _Axes, count: int) -> Array:
    """Return their parts. The terms are scaled by a power of two, so that no sum overflows."""
    total, scale = np.zeros(collapsed(terms.shape, list(axes)), complex), 0.5 ** count.bit_length()
    for part in blocks(terms.shape, _PIECE):
        piece = cast(part_of(terms, part), complex, scale=scale)
        block_of(total, part)[...] += piece.sum(axes, keepdims=True)
    return np.asarray(total.reshape(-1).view(float) / (count * scale))


def _norms(x: Array, axes: _Axes) -> Array:
    def plain(x: Array) -> Any:
        if math.prod(collapsed(x.shape, list(axes))) == 1:
            return np.linalg.norm(x)
        squares = np.square(x.real) + np.square(x.imag) if x.dtype.kind == "c" else np.square(x)
        return np.sqrt(np.sum(squares, axes, keepdims=True))

    norms = np.asarray(plain(x))
    if ((norms > _LEAST_NORM) & (norms < _MOST_NORM)).all():
        return norms
    sizes = abs(x)
    largest = np.max(sizes, axes, keepdims=True)
    scales = np.ldexp(1.0, -np.frexp(largest)[1].clip(-1000, 1000))
    return np.asarray(plain(sizes * scales) / scales)

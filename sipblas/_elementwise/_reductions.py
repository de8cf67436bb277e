"""The public sums over axes."""

import math
import warnings
from typing import Any

import numpy as np

from sipblas._call._arguments import as_array, as_flag
from sipblas._call._axes import NativeOrder, as_axes, collapsed
from sipblas._call._convert import converted, kernels_read, store
from sipblas._call._dtypes import COMPLEX128, Array
from sipblas._call._overflow import caller_level, noting_overflow
from sipblas._call._signature import Signature
from sipblas._call._slices import block_of, blocks, broadcast_index, part_of
from sipblas._elementwise._sums import sum_over

_SUM, _MEAN = Signature("sum", "x() -> ()"), Signature("mean", "x() -> ()")
_NORM = Signature("vector_norm", "x() -> real ()")
_PIECE = 1 << 16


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
    """Average elements. The sum may be beyond the range of the result's type.

    Parameters
    ----------
    x, axis, keepdims, out, dtype, workers
        As in `sum`.

    Returns
    -------
    ndarray or Tensor
        Of no elements it is NaN, with a warning.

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
    """Compute the Euclidean norm. No square of a narrow type overflows or underflows.

    Parameters
    ----------
    x, axis, keepdims, out, workers
        As in `sum`.
    dtype : {float32, float64}, optional
        As in `abs2`.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> float(sipblas.vector_norm(np.array([30000, 40000j], np.complex64)))
    50000.0
    """
    return _reduce(_NORM, x, axis, keepdims, out, dtype, workers)


def _reduce(
    signature: Signature, given: Any, axis: Any, keepdims: bool, out: Any, dtype: Any, workers: Any
) -> Any:
    x = as_array("x", given)
    axes = list(range(x.ndim)) if axis is None else as_axes(axis, x.ndim)
    kept = collapsed(x.shape, axes)
    dropped = tuple([n for i, n in enumerate(x.shape) if i not in axes])
    shape = kept if as_flag("keepdims", keepdims) else dropped
    call = signature.bind_to(shape, (x,), out, dtype, workers, given)
    [x], result = call.inputs, call.results[0].reshape(kept)
    divisor = math.prod([x.shape[i] for i in axes]) if signature is _MEAN else 1
    if not divisor and result.size:
        warnings.warn("the mean of no elements is NaN", RuntimeWarning, caller_level())
    if call.wide or not kernels_read(x) or not x.size:
        _reduce_in_numpy(x, result, tuple(axes), signature is _NORM, divisor)
    else:
        with NativeOrder(result) as native:
            sum_over(x, native, signature is _NORM, divisor, call.workers)
    return call.finish()


def _reduce_in_numpy(
    x: Array, result: Array, axes: tuple[int, ...], squares: bool, divisor: int
) -> None:
    with noting_overflow():
        for index in blocks(result.shape, _PIECE):
            sums = part_of(result, index)
            terms = part_of(x, broadcast_index(result.shape, index))
            total = np.zeros(sums.shape, float if squares else complex)
            for part in blocks(terms.shape, _PIECE):
                piece = converted(part_of(terms, part), COMPLEX128)
                if squares:
                    piece = np.square(piece.real) + np.square(piece.imag)
                block_of(total, part)[...] += piece.sum(axes, keepdims=True)
            if squares:
                np.sqrt(total, out=total)
            else:
                # Part by part, as a complex division would make NaN of an infinity.
                total.reshape(-1).view(float)[...] /= divisor
            store(sums, total)

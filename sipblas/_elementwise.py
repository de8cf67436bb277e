"""The public element-wise operators."""

from typing import Any

import numpy as np

from sipblas import _core, _shapes
from sipblas._blocks import run_in_blocks, run_kernel
from sipblas._dtypes import COMPLEX128, Array, DType
from sipblas._machine._threads import resolve_workers
from sipblas._operands import Operands, Result, as_flag


def mul(
    x: Any,
    y: Any,
    *,
    conj: bool = False,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Multiply complex arrays element by element.

    Parameters
    ----------
    x, y : array_like
        The factors. They broadcast against each other.
    conj : bool, optional
        Multiply by the conjugate of `y`.
    out : ndarray or Tensor, optional
        Where to put the result. It may overlap the inputs.
    dtype : dtype, optional
        The result's type, if not that of the operands made complex.
    workers : int, optional
        Threads for this call; negative values count back from all.

    Returns
    -------
    ndarray or Tensor
        ``x * y`` or ``x * conj(y)``: a tensor if `x` is one.

    Examples
    --------
    >>> x = np.array([260 + 100j], sipblas.complex32)
    >>> sipblas.mul(x, x).astype(np.complex64)
    array([57600.+52000.j], dtype=complex64)
    """
    if dtype is None and workers is None and type(conj) is bool:
        product = _core.mul_if_plain(x, y, out, conj)
        if product is not None:
            return product
    operands = Operands(x=x, y=y)
    x, y = operands.arrays
    result = operands.result(_shapes.mul(x, y), out, dtype)
    return _multiply(x, y, as_flag("conj", conj), result, operands.precision(result), workers)


def colwise_mul(
    mat: Any, vec: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None
) -> Any:
    """Multiply every column of a matrix by a vector, element by element.

    Parameters
    ----------
    mat : array_like, shape (..., m, n)
        The matrices.
    vec : array_like, shape (..., m)
        One factor for each row. Leading axes broadcast against those of `mat`.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., m, n)
        ``result[..., i, j] = vec[..., i] * mat[..., i, j]``.

    Examples
    --------
    >>> sipblas.colwise_mul(np.ones((2, 2), np.complex64), np.array([2, 1j], np.complex64))
    array([[2.+0.j, 2.+0.j],
           [0.+1.j, 0.+1.j]], dtype=complex64)
    """
    if dtype is None and workers is None:
        product = _core.colwise_mul_if_plain(mat, vec, out)
        if product is not None:
            return product
    operands = Operands(mat=mat, vec=vec)
    mat, vec = operands.arrays
    result = operands.result(_shapes.colwise_mul(mat, vec), out, dtype)
    return _multiply(mat, vec[..., None], False, result, operands.precision(result), workers)


def _multiply(
    x: Array, y: Array, conj: bool, result: Result, precision: DType, workers: int | None
) -> Any:
    workers = resolve_workers(workers)
    out = result.array
    if out.size == 0:
        return result.finish()
    x, y = result.protect(x, elementwise=True), result.protect(y, elementwise=True)

    def in_double(x: Array, y: Array, out: Array) -> None:
        np.multiply(x, y.conj() if conj else y, out=out)

    def in_single(x: Array, y: Array, out: Array) -> None:
        _core.mul(x, y, out, conj, workers)

    if precision is COMPLEX128:
        run_in_blocks(in_double, (x, y), out, 0, {precision}, precision)
    else:
        run_kernel(in_single, (x, y), out, 0)
    return result.finish()

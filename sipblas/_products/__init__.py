"""The public matrix products."""

from typing import Any

import numpy as np

from sipblas import _shapes
from sipblas._blocks import run_in_blocks, run_kernel
from sipblas._dtypes import COMPLEX64, COMPLEX128, Array, DType
from sipblas._machine._threads import resolve_workers
from sipblas._operands import Operands
from sipblas._products import _batched


def gemm_batched(
    a: Any,
    b: Any,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    c: Any = None,
    trans_a: str | int = "N",
    trans_b: str | int = "N",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Multiply batches of complex matrices: ``alpha * op(a) @ op(b) + beta * c``.

    Parameters
    ----------
    a, b : array_like
        ``op(a)`` is (..., m, k) and ``op(b)`` is (..., k, n). Leading axes broadcast.
    alpha, beta : complex, optional
        Scalars. They do not affect the result's type.
    c : array_like, optional
        Broadcasts to (..., m, n). Needed unless `beta` is 0, and then never read.
        It changes only if it is `out`.
    trans_a, trans_b : {"N", "T", "C", 0, 1, 2}, optional
        ``op``: nothing, the transpose, or the conjugate transpose.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., m, n)
        A tensor if `a` is one.

    Examples
    --------
    >>> a = np.array([[1, 2j], [3, 4]], sipblas.complex32)
    >>> sipblas.gemm_batched(a, a, trans_a="C", dtype=np.complex64)
    array([[10.+0.j, 12.+2.j],
           [12.-2.j, 20.+0.j]], dtype=complex64)
    """
    transpose_a, conj_a = _shapes.operation("trans_a", trans_a)
    transpose_b, conj_b = _shapes.operation("trans_b", trans_b)
    if c is None and dtype is None and workers is None:
        plain = _batched.gemm_if_plain(
            a, b, out, alpha, beta, transpose_a, transpose_b, conj_a, conj_b
        )
        if plain is not None:
            return plain
    operands = Operands(a=a, b=b) if c is None else Operands(a=a, b=b, c=c)
    a, b, *addend = operands.arrays
    shape = _shapes.gemm(a, b, transpose_a, transpose_b, *addend)
    scalars = _shapes.scalars(alpha, beta, "c", c)
    result = operands.result(shape, out, dtype)
    product = _Product(*scalars, conj_a, conj_b, resolve_workers(workers))
    a, b = result.protect(a.mT if transpose_a else a), result.protect(b.mT if transpose_b else b)
    c = np.atleast_2d(result.protect(addend[0], elementwise=True)) if scalars[1] else _UNREAD
    product.fill(a, b, c, result.array, operands.precision(result))
    return result.finish()


def gemv_batched(
    a: Any,
    x: Any,
    *,
    alpha: complex = 1,
    beta: complex = 0,
    y: Any = None,
    trans: str | int = "N",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Multiply batches of complex matrices and vectors: ``alpha * op(a) @ x + beta * y``.

    Parameters
    ----------
    a : array_like
        ``op(a)`` is (..., m, n).
    x : array_like, shape (..., n)
        Leading axes broadcast against those of `a`.
    alpha, beta : complex, optional
        Scalars. They do not affect the result's type.
    y : array_like, optional
        Broadcasts to (..., m). Needed unless `beta` is 0, and then never read.
        It changes only if it is `out`.
    trans : {"N", "T", "C", 0, 1, 2}, optional
        ``op``: nothing, the transpose, or the conjugate transpose.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., m)
        A tensor if `a` is one.

    Examples
    --------
    >>> a = np.array([[1, 2j], [3, 4]], np.complex64)
    >>> sipblas.gemv_batched(a, np.array([1, 1j], np.complex64))
    array([-1.+0.j,  3.+4.j], dtype=complex64)
    """
    transpose, conj = _shapes.operation("trans", trans)
    if y is None and dtype is None and workers is None:
        plain = _batched.gemv_if_plain(a, x, out, alpha, beta, transpose, conj)
        if plain is not None:
            return plain
    operands = Operands(a=a, x=x) if y is None else Operands(a=a, x=x, y=y)
    a, x, *addend = operands.arrays
    shape = _shapes.gemv(a, x, transpose, *addend)
    scalars = _shapes.scalars(alpha, beta, "y", y)
    result = operands.result(shape, out, dtype)
    product = _Product(*scalars, conj, False, resolve_workers(workers))
    a, x = result.protect(a.mT if transpose else a), result.protect(x)
    y = result.protect(addend[0], elementwise=True) if scalars[1] else _UNREAD[0]
    x, y, column = x[..., None], np.atleast_1d(y)[..., None], result.array[..., None]
    product.fill(a, x, y, column, operands.precision(result))
    return result.finish()


class _Product:
    """alpha * a @ b + beta * c, by whichever of the kernels, BLAS and NumPy suits the operands."""

    def __init__(
        self, alpha: complex, beta: complex, conj_a: bool, conj_b: bool, workers: int | None
    ) -> None:
        self.alpha, self.beta = alpha, beta
        self.conj_a, self.conj_b = conj_a, conj_b
        self.workers = workers

    def fill(self, a: Array, b: Array, c: Array, out: Array, precision: DType) -> None:
        if out.size == 0:
            return
        (m, k), n = a.shape[-2:], b.shape[-1]
        if k == 0:
            a, b = (np.broadcast_to(np.complex64(0), shape) for shape in [(m, 1), (1, n)])
        inputs = a, b, c
        if precision is COMPLEX64 and _batched.suits_kernels(m, n, k):
            run_kernel(self._small, inputs, out, 2)
        else:
            run_in_blocks(self._delegate, inputs, out, 2, {precision}, precision)

    def _small(self, a: Array, b: Array, c: Array, out: Array) -> None:
        _batched.gemm(a, b, c, out, self.alpha, self.beta, self.conj_a, self.conj_b, self.workers)

    def _delegate(self, a: Array, b: Array, c: Array, out: Array) -> None:
        addend = scale_in_place(c.copy(), self.beta) if self.beta else None
        if out.dtype == COMPLEX128:
            np.matmul(a.conj() if self.conj_a else a, b.conj() if self.conj_b else b, out=out)
        else:
            from sipblas._products import _large

            _large.matmul(a, b, out, self.conj_a, self.conj_b)
        scale_in_place(out, self.alpha)
        if addend is not None:
            out += addend


_UNREAD = np.zeros((1, 1), COMPLEX64)


def scale_in_place(array: Array, factor: complex) -> Array:
    """Scale in place. As in the kernels, a real factor multiplies no infinity by zero."""
    if factor.imag:
        array *= factor
    elif factor != 1:
        array[..., None].view(array.real.dtype)[...] *= factor.real
    return array

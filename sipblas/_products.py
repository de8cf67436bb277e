"""The public matrix products."""

from typing import Any

import numpy as np

from sipblas import _batched
from sipblas._blocks import run_in_blocks, run_kernel
from sipblas._dtypes import COMPLEX64, COMPLEX128, Array, DType
from sipblas._operands import Operands, Result, as_scalar, broadcast, require_ndim
from sipblas._threads import resolve_workers

# Argument -> (transpose, conjugate).
_OPERATIONS: dict[object, tuple[bool, bool]] = {
    **dict.fromkeys(["N", "n", 0], (False, False)),
    **dict.fromkeys(["T", "t", 1], (True, False)),
    **dict.fromkeys(["C", "c", 2], (True, True)),
}

# BLAS wins once every side is longer than this, or the sum too long for the kernels' scratch.
_LONGEST_SMALL_SIDE = 256
_LONGEST_SMALL_SUM = 1024
_LONGEST_BLAS_SIDE = 2**31 - 1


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
    operands = Operands(a=a, b=b) if c is None else Operands(a=a, b=b, c=c)
    a, b, *addend = operands.arrays
    a, conj_a = _apply("a", a, "trans_a", trans_a)
    b, conj_b = _apply("b", b, "trans_b", trans_b)
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(
            f"op(a) must have as many columns as op(b) has rows, got {a.shape} and {b.shape}"
        )
    core = a.shape[-2], b.shape[-1]
    shape = broadcast("the batch axes", a=a.shape[:-2], b=b.shape[:-2]) + core
    if addend:
        shape = _with_addend("c", addend[0], shape, 2)
    scalars = _scalars(alpha, beta, "c", c)
    result = operands.result(shape, out, dtype)
    product = _Product(*scalars, conj_a, conj_b, resolve_workers(workers))
    product.fill(
        result, a, b, np.atleast_2d(addend[0]) if addend else None, operands.precision(result)
    )
    return result.finish()


def _apply(name: str, matrices: Array, argument: str, operation: object) -> tuple[Array, bool]:
    """op(matrices) as a view, and whether it is still to be conjugated."""
    require_ndim(name, matrices, "rows, columns")
    if not isinstance(operation, (str, int, np.integer)) or operation not in _OPERATIONS:
        raise ValueError(f'{argument} must be "N", "T", "C", 0, 1 or 2, got {operation!r}')
    transpose, conj = _OPERATIONS[operation]
    return matrices.mT if transpose else matrices, conj


def _with_addend(
    name: str, addend: Array, shape: tuple[int, ...], core_ndim: int
) -> tuple[int, ...]:
    total = broadcast("the shapes", **{"the product": shape, name: addend.shape})
    if total[-core_ndim:] != shape[-core_ndim:]:
        raise ValueError(f"{name} must broadcast to the product's {shape}, got {addend.shape}")
    return total


def _scalars(alpha: Any, beta: Any, name: str, addend: Any) -> tuple[complex, complex]:
    alpha, beta = as_scalar("alpha", alpha), as_scalar("beta", beta)
    if beta and addend is None:
        raise ValueError(f"{name} must be given when beta is not 0, got beta={beta} and no {name}")
    return alpha, beta


class _Product:
    """alpha * a @ b + beta * c, by whichever of the kernels, BLAS and NumPy suits the operands."""

    def __init__(
        self, alpha: complex, beta: complex, conj_a: bool, conj_b: bool, workers: int | None
    ) -> None:
        self.alpha, self.beta = alpha, beta
        self.conj_a, self.conj_b = conj_a, conj_b
        self.workers = workers

    def fill(self, result: Result, a: Array, b: Array, c: Array | None, precision: DType) -> None:
        out = result.array
        if out.size == 0:
            return
        (m, k), n = a.shape[-2:], b.shape[-1]
        if k == 0:
            a, b = (np.broadcast_to(np.complex64(0), shape) for shape in [(m, 1), (1, n)])
        c = result.protect(c, elementwise=True) if self.beta and c is not None else _UNREAD
        inputs = result.protect(a), result.protect(b), c
        if (
            precision is COMPLEX64
            and k <= _LONGEST_SMALL_SUM
            and min(m, n, k) <= _LONGEST_SMALL_SIDE
        ):
            run_kernel(self._small, inputs, out, 2)
        else:
            run_in_blocks(self._delegate, inputs, out, 2, {precision}, precision)

    def _small(self, a: Array, b: Array, c: Array, out: Array) -> None:
        _batched.gemm(a, b, c, out, self.alpha, self.beta, self.conj_a, self.conj_b, self.workers)

    def _delegate(self, a: Array, b: Array, c: Array, out: Array) -> None:
        addend = _scaled(c.copy(), self.beta) if self.beta else None
        if out.dtype == COMPLEX128 or max(a.shape[-2:] + b.shape[-1:]) > _LONGEST_BLAS_SIDE:
            np.matmul(a.conj() if self.conj_a else a, b.conj() if self.conj_b else b, out=out)
        else:
            from sipblas import _large

            _large.matmul(a, b, out, self.conj_a, self.conj_b)
        _scaled(out, self.alpha)
        if addend is not None:
            out += addend


_UNREAD = np.zeros((1, 1), COMPLEX64)


def _scaled(array: Array, factor: complex) -> Array:
    """Scale in place. As in the kernels, a real factor multiplies no infinity by zero."""
    if factor.imag:
        array *= factor
    elif factor != 1:
        array[..., None].view(array.real.dtype)[...] *= factor.real
    return array

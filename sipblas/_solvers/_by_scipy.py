"""What the kernels cannot solve or cannot vouch for, and the verdict on singular matrices."""

import numpy as np

from sipblas._dtypes import COMPLEX64, COMPLEX128, Array, DType
from sipblas._operands import unbroadcast

# Singular is a pivot this much smaller than the terms that made it, by the precision of the input.
_TOLERANCE = {COMPLEX64: 2.0**-40, COMPLEX128: 2.0**-49}
# Those terms can be rounding errors themselves. So past the first of these condition numbers that
# of the determinant is computed, and past the second, rounding alone explains the determinant.
_SUSPECT, _SINGULAR = 2.0**40, 2.0**48
# Scales whose squares leave float32 room for the normal equations, as in the kernels.
_MODERATE = 2.0**32


def solve_in_single(
    a: Array, b: Array | None, reg: Array | None, out: Array, uncertainty: float
) -> Array:
    """Fill `out`, and return which matrices of it are in doubt."""
    from sipblas._solvers._lapack import SINGLE_TOLERANCE, single_condition

    out[...], _, doubted, condition = _solve(a, b, reg, SINGLE_TOLERANCE, True)
    doubted |= ~(condition <= single_condition(uncertainty)) | ~np.isfinite(out).all((-2, -1))
    for array in (a, b):
        if array is not None:
            size = abs(unbroadcast(array, 2)).max((-2, -1))
            doubted |= (size != 0) & ~((size > 1 / _MODERATE) & (size < _MODERATE))
    return doubted


def solve_in_double(
    a: Array, b: Array | None, reg: Array | None, precision: DType
) -> tuple[Array, Array]:
    """The solutions for a batch that was widened from `precision`, and which are singular."""
    x, lu, singular, condition = _solve(a, b, reg, _TOLERANCE[precision], precision is COMPLEX64)
    for index in np.flatnonzero(~singular & (condition > _SUSPECT)):
        singular[index] = _determinant_condition(lu[index]) > _SINGULAR
    return x, singular


def _determinant_condition(lu: Array) -> float:
    """How much the errors of elimination can move the determinant, in units of one rounding.

    Unlike the usual condition number, it is small for graded and triangular matrices.
    """
    from scipy.linalg.lapack import zgetri

    inverse = zgetri(lu, np.arange(len(lu)))[0]
    sizes = abs(lu)
    errors = (np.tril(sizes, -1) + np.eye(len(lu))) @ np.triu(sizes)
    return float((abs(inverse).T * errors).sum())


def _solve(
    a: Array, b: Array | None, reg: Array | None, tolerance: float, estimates: bool
) -> tuple[Array, Array, Array, Array]:
    """The solutions in the type of a, the factors, and what `_lapack.solve` found."""
    from sipblas._solvers import _lapack

    wide, transpose = a.shape[-2] < a.shape[-1], a.mT
    if reg is not None:
        gram = _product(a, transpose, conj_b=True) if wide else _product(transpose, a, conj_a=True)
        a = gram + reg * np.eye(gram.shape[-1], dtype=a.dtype)
        if not wide:
            b = transpose.conj() if b is None else _product(transpose, b, conj_a=True)
    if b is None:
        b = np.eye(a.shape[-1], dtype=a.dtype)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    lu, x = (np.broadcast_to(y, batch + y.shape[-2:]).mT.copy() for y in (a, b))
    unsound, condition = _lapack.solve(
        lu.reshape(-1, *lu.shape[-2:]), x.reshape(-1, *x.shape[-2:]), tolerance, estimates
    )
    x = _product(transpose, x.mT, conj_a=True) if wide else x.mT
    return x, lu.mT, unsound.reshape(batch), condition.reshape(batch)


def _product(a: Array, b: Array, conj_a: bool = False, conj_b: bool = False) -> Array:
    """By the BLAS under LAPACK. NumPy has its own, and the two pools' idle threads would fight."""
    from sipblas._products import _large

    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    out = np.empty((*batch, a.shape[-2], b.shape[-1]), a.dtype)
    _large.matmul(a, b, out, conj_a, conj_b)
    return out

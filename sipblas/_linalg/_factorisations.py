"""Factorisations of batches of matrices, and the receiver that is built on them."""

import math
from typing import Any, NamedTuple

import numpy as np

from sipblas._call._arguments import as_array, as_flag, as_real_array, as_stored, unbroadcast
from sipblas._call._dtypes import FLOAT16, FLOAT64, Array, promote_real
from sipblas._linalg._driver import Operator
from sipblas._linalg._solvers import Errors

# NumPy's own named tuples, which it does not export.
_EighResult, _QRResult, _SVDResult = (
    type(function(np.empty((0, 1, 1))))
    for function in (np.linalg.eigh, np.linalg.qr, np.linalg.svd)
)


class LmmseResult(NamedTuple):
    """What `lmmse_batched` returns: the symbols, and the variance of their errors."""

    symbols: Any
    variance: Any


_UNCONVERGED = "the matrix{} is not finite, or its iteration did not converge"
_CHOLESKY = Operator(
    "cholesky_batched", "a(n, n) -> (n, n)", "the matrix{} is not positive definite, or not finite"
)
_EIGH = Operator("eigh_batched", "a(n, n) -> real eigenvalues(n), eigenvectors(n, n)", _UNCONVERGED)
_EIGENVALUES = Operator("eigh_batched", "a(n, n) -> real (n)", _UNCONVERGED)
_QR = Operator("qr_batched", "a(m, n) -> Q(m, r), R(r, n)", "")
_SVD = Operator("svd_batched", "a(m, n) -> U(m, r), real S(r), Vh(r, n)", _UNCONVERGED)
_SINGULAR_VALUES = Operator("svd_batched", "a(m, n) -> real (r)", _UNCONVERGED)
_PINV = Operator(
    "pinv_batched", "a(m, n), real weak rtol(), real weak rounding() -> (n, m)", _UNCONVERGED
)
_LMMSE = Operator(
    "lmmse_batched",
    "h(m, n), y(m, k?), optional real weak noise_var(), optional weak noise_cov(m, m)"
    " -> symbols(n, k?), real variance(n)",
    "the system{} is singular or not finite, or its noise_cov is not positive definite",
)


def _with_side(a: Any) -> tuple[Array, dict[str, int]]:
    array = as_stored("a", a)
    return array, {"r": min(array.shape[-2:], default=0)}


def _default_cutoffs(a: Array) -> tuple[float, float]:
    """The share of a matrix's norm that arithmetic may leave in a singular value of 0, and the
    share of each element that a half type may have changed."""
    part, side = promote_real(a.dtype), min(a.shape[-2:], default=0)
    rounding = 0.0 if part.itemsize > 2 else 2.0**-10 if part == FLOAT16 else 2.0**-7
    # Single precision has double to settle its doubts. Double must allow for LAPACK's long sums.
    if part == FLOAT64:
        return (2 * math.sqrt(side) + 64) * 2.0**-52, rounding
    return 2 * math.sqrt(side) * 2.0**-23, rounding


def cholesky_batched(
    a: Any,
    *,
    upper: bool = False,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Factor Hermitian positive definite matrices as ``L @ L^H``, or as ``U^H @ U``.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
        Only the factor's own triangle is read, and of the diagonal only the real parts.
    upper : bool, optional
    errors : {"raise", "nan"}, optional
        As in `inv_batched`, for a matrix that is not positive definite.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, n)
        With a positive diagonal, and zeros in the other triangle.

    Examples
    --------
    >>> abs(sipblas.cholesky_batched(np.array([[4, 2j], [-2j, 5]], np.complex64)))
    array([[2., 0.],
           [1., 2.]], dtype=float32)
    """
    return _CHOLESKY.run((a,), errors, out, dtype, workers, None, not as_flag("upper", upper))


def eigh_batched(
    a: Any,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Find the eigenvalues and eigenvectors of a batch of Hermitian matrices.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
    lower : bool, optional
        The triangle that is read. Of the diagonal, only the real parts are.
    eigvals_only : bool, optional
        Return the eigenvalues alone, and not in a tuple. `dtype` is then a real type.
    errors : {"raise", "nan"}, optional
        As in `inv_batched`, for a matrix that is not finite or does not converge.
    out, dtype, workers : optional
        As in `mul`. `out` is a tuple, and `dtype` is that of the vectors.

    Returns
    -------
    eigenvalues : ndarray or Tensor, shape (..., n)
        Real and ascending.
    eigenvectors : ndarray or Tensor, shape (..., n, n)
        Orthonormal columns. In each, the first element above ``2**-10`` is real and positive.

    Examples
    --------
    >>> w, v = sipblas.eigh_batched(np.array([[2, 1j], [-1j, 2]], np.complex64))
    >>> w.round(5), v[0].real.round(3)
    (array([1., 3.], dtype=float32), array([0.707, 0.707], dtype=float32))
    """
    lower, vectors = as_flag("lower", lower), not as_flag("eigvals_only", eigvals_only)
    found = (_EIGH if vectors else _EIGENVALUES).run((a,), errors, out, dtype, workers, None, lower)
    return _EighResult(*found) if vectors else found


def qr_batched(a: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None) -> Any:
    """Factor a batch of matrices as ``Q @ R``, in the reduced form.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
        A matrix that is not finite gives NaN.
    out, dtype, workers : optional
        As in `mul`. `out` is a tuple.

    Returns
    -------
    Q : ndarray or Tensor, shape (..., m, min(m, n))
        Orthonormal columns, at any rank.
    R : ndarray or Tensor, shape (..., min(m, n), n)
        Upper triangular. Its diagonal is real and not negative.

    Examples
    --------
    >>> sipblas.qr_batched(np.array([[3], [4j]], np.complex64)).R.real
    array([[5.]], dtype=float32)
    """
    array, sizes = _with_side(a)
    return _QRResult(*_QR.run((array,), "nan", out, dtype, workers, a, sizes=sizes))


def svd_batched(
    a: Any,
    *,
    compute_uv: bool = True,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Factor a batch of matrices as ``U * S[..., None, :] @ Vh``, in the reduced form.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
    compute_uv : bool, optional
        If false, return the singular values alone. `dtype` is then a real type.
    errors, out, dtype, workers : optional
        As in `eigh_batched`.

    Returns
    -------
    U : ndarray or Tensor, shape (..., m, min(m, n))
        Orthonormal columns, at any rank.
    S : ndarray or Tensor, shape (..., min(m, n))
        Real and descending.
    Vh : ndarray or Tensor, shape (..., min(m, n), n)
        Orthonormal rows. In each, the first element above ``2**-10`` is real and positive.

    Examples
    --------
    >>> sipblas.svd_batched(np.array([[0, 2j, 0], [-3, 0, 0]], np.complex64)).S
    array([3., 2.], dtype=float32)
    """
    vectors, (array, sizes) = as_flag("compute_uv", compute_uv), _with_side(a)
    operator = _SVD if vectors else _SINGULAR_VALUES
    found = operator.run((array,), errors, out, dtype, workers, a, sizes=sizes)
    return _SVDResult(*found) if vectors else found


def pinv_batched(
    a: Any,
    *,
    rtol: Any = None,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute the pseudo-inverse of each matrix, by its SVD.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
    rtol : float or array_like, shape (...), optional
        Singular values up to this share of the largest count as zero. The default drops only what
        rounding could have made: it is ``2 * sqrt(min(m, n))`` times the epsilon of single
        precision, and about 2e-14 in double. With a half type, a value also counts as zero if
        rounding the elements that it depends on could have made it.
    errors, out, dtype, workers : optional
        As in `eigh_batched`, with one array for `out`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, m)

    Examples
    --------
    >>> sipblas.pinv_batched(np.ones((2, 2), np.complex64)).real.round(5)
    array([[0.25, 0.25],
           [0.25, 0.25]], dtype=float32)
    """
    array = as_array("a", a)
    cutoffs = _default_cutoffs(array) if rtol is None else (rtol, 0.0)
    if rtol is not None and np.isnan(unbroadcast(as_real_array("rtol", rtol))).any():
        raise ValueError("rtol must be a number, got nan")
    return _PINV.run((array, *cutoffs), errors, out, dtype, workers, a)


def lmmse_batched(
    h: Any,
    y: Any,
    *,
    noise_var: Any = None,
    noise_cov: Any = None,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> LmmseResult:
    """Estimate symbols of unit power from ``y = h @ symbols + noise``, without bias.

    With a covariance this is interference rejection combining. Only the results are rounded to a
    half type.

    Parameters
    ----------
    h : array_like, shape (..., M, K)
    y : array_like, shape (..., M, n) or (M,)
    noise_var : float or array_like, shape (...), optional
        Of white noise. 0 gives zero forcing.
    noise_cov : array_like, shape (..., M, M), optional
        Give it or `noise_var`; neither affects the results' type. Only its lower triangle is read.
        One that is broadcast, as over the subcarriers of a resource block, is factored once.
    errors : {"raise", "nan"}, optional
        As in `inv_batched`, and for a covariance that is not positive definite.
    out, dtype, workers : optional
        As in `mul`. `out` is a tuple, and `dtype` is that of the symbols.

    Returns
    -------
    symbols : ndarray or Tensor, shape (..., K, n) or (..., K)
    variance : ndarray or Tensor, shape (..., K)
        Of the noise and the other streams on each stream, as in Sionna's ``lmmse_equalizer``. A
        stream whose channel is zero has symbols of 0 and an infinite variance.

    Examples
    --------
    >>> h = np.array([[1], [1j]], np.complex64)
    >>> symbols, variance = sipblas.lmmse_batched(h, 3 * h, noise_var=0.5)
    >>> symbols.real.round(5), variance.round(5)
    (array([[3.]], dtype=float32), array([0.25], dtype=float32))
    """
    if (noise_var is None) == (noise_cov is None):
        raise ValueError("exactly one of noise_var and noise_cov must be given")
    return LmmseResult(*_LMMSE.run((h, y, noise_var, noise_cov), errors, out, dtype, workers))

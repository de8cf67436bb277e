"""Products of matrices and vectors.

`_multiply` binds each as a matrix product, and picks its loop: `_batched` for small matrices,
`_dot` for long vectors, and `_blas` for large matrices and for double precision.
"""

from typing import Any

from sipblas._products import _multiply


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
    return _multiply.gemm(a, b, alpha, beta, c, trans_a, trans_b, out, dtype, workers)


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
    y : array_like, optional
        As `c` in `gemm_batched`. It broadcasts to (..., m).
    alpha, beta, trans, out, dtype, workers : optional
        As in `gemm_batched`, where `trans` is `trans_a`.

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
    return _multiply.gemv(a, x, alpha, beta, y, trans, out, dtype, workers)


def vecdot(
    x: Any,
    y: Any,
    *,
    axis: int = -1,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute dot products, the sums of ``conj(x) * y`` along an axis, as `numpy.vecdot` does.

    The sums are at least as accurate as pairwise ones in float32, and are rounded once.

    Parameters
    ----------
    x, y : array_like
        Equally long along `axis`. Their other axes broadcast.
    axis : int, optional
        Counted in each operand by itself.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor
        Without that axis. A tensor if `x` is one.

    Examples
    --------
    >>> x = np.full((2, 3000), 1j, sipblas.complex32)
    >>> sipblas.vecdot(x, x, dtype=np.complex64)
    array([3000.+0.j, 3000.+0.j], dtype=complex64)
    """
    return _multiply.vecdot(x, y, axis, out, dtype, workers)

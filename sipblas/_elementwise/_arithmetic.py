"""The public element-wise operators."""

from typing import Any

from sipblas import _core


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
    return _core.mul(x, y, conj, out, dtype, workers)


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
    return _core.colwise_mul(mat, vec, out, dtype, workers)


def abs2(x: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None) -> Any:
    """Compute the squared magnitude of each element.

    Parameters
    ----------
    x : array_like
    out, workers : optional
        As in `mul`.
    dtype : {float32, float64}, optional
        The result's type. By default it is float64 for double precision and for integers, and
        otherwise float32: a half type would lose the squares of small numbers.

    Returns
    -------
    ndarray or Tensor
        ``x.real**2 + x.imag**2``.

    Examples
    --------
    >>> sipblas.abs2(np.array([300 + 400j], sipblas.complex32))
    array([250000.], dtype=float32)
    """
    return _core.abs2(x, out, dtype, workers)

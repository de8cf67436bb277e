"""Inverses and linear systems."""

from typing import Any, Literal

from sipblas._call._arguments import as_flag, as_transposition
from sipblas._linalg._driver import Operator

Errors = Literal["raise", "nan"]

_SINGULAR = "the matrix{} is singular or not finite"
_ROWS = (
    "b must have shape (..., {m}, k) or ({m},), got {b}; for a batch of vectors, pass b[..., None]"
)
_INV = Operator("inv_batched", "a(n, n) -> (n', n)", _SINGULAR)
_SOLVE, _TRIANGULAR = (
    Operator(name, "a(m, m), b(m, k?) -> (m', k?)", _SINGULAR, m=_ROWS)
    for name in ("solve_batched", "solve_triangular_batched")
)
_RIDGE = Operator(
    "ridge_batched", "a(m, n), b(m, k?), real weak reg() -> (n, k?)", _SINGULAR, m=_ROWS
)
_RIDGE_MATRIX = Operator(
    "ridge_batched", "a(m, n), optional b(m, k), real weak reg() -> (n, m)", _SINGULAR
)


def inv_batched(
    a: Any,
    *,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Invert a batch of complex matrices, with partial pivoting.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
    errors : {"raise", "nan"}, optional
        What a matrix that is singular, or not finite, gives. It never affects another.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, n)

    Raises
    ------
    numpy.linalg.LinAlgError
        With the index of the first such matrix. `out` may by then be written.

    Examples
    --------
    >>> a = np.array([[[0, 1j], [2, 0]], [[1, 2], [2, 4]]], np.complex64)
    >>> inverses = sipblas.inv_batched(a, errors="nan")
    >>> bool((inverses[0] == [[0, 0.5], [-1j, 0]]).all()), bool(np.isnan(inverses[1]).all())
    (True, True)
    """
    return _INV.run((a,), errors, out, dtype, workers)


def solve_batched(
    a: Any,
    b: Any,
    *,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Solve ``a @ x = b`` for a batch of complex matrices, with partial pivoting.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
    b : array_like, shape (..., n, k) or (n,)
        As in `numpy.linalg.solve`, only a `b` with one axis is a vector. Leading axes broadcast.
    errors : {"raise", "nan"}, optional
        As in `inv_batched`. A NaN in `b` is no error: it spreads through its column.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, k) or (..., n)

    Examples
    --------
    >>> a = np.array([[2, 0], [1, 1]], np.complex64)
    >>> sipblas.solve_batched(a, np.array([2, 1 + 1j], np.complex64))
    array([1.+0.j, 0.+1.j], dtype=complex64)
    """
    return _SOLVE.run((a, b), errors, out, dtype, workers)


def solve_triangular_batched(
    a: Any,
    b: Any,
    *,
    lower: bool = False,
    trans: str | int = "N",
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Solve ``op(a) @ x = b`` for a batch of triangular matrices.

    Parameters
    ----------
    a : array_like, shape (..., n, n)
    b : array_like, shape (..., n, k) or (n,)
        As in `solve_batched`.
    lower : bool, optional
        The triangle of `a` that is read.
    trans : {"N", "T", "C", 0, 1, 2}, optional
        As in `gemm_batched`.
    errors : {"raise", "nan"}, optional
        As in `inv_batched`. A triangle is singular only if it has a zero on its diagonal.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, k) or (..., n)

    Examples
    --------
    >>> a = np.array([[2, 1], [0, 1]], np.complex64)
    >>> sipblas.solve_triangular_batched(a, np.array([4, 2], np.complex64)).real
    array([1., 2.], dtype=float32)
    """
    op = as_transposition("trans", trans)
    lower = as_flag("lower", lower) != (op > 0)
    return _TRIANGULAR.run((a, b), errors, out, dtype, workers, None, lower, op)


def ridge_batched(
    a: Any,
    b: Any = None,
    *,
    reg: Any = 0,
    errors: Errors = "raise",
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute ``(a^H a + reg I)^-1 a^H b``: zero forcing and MMSE, for equalisers and precoders.

    A wide `a` uses ``a^H (a a^H + reg I)^-1 b``. Only the result is rounded to a half type. At any
    condition number the error is within ten times that of LAPACK's least squares.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
    b : array_like, shape (..., m, k) or (m,), optional
        Without it the result is the matrix that would multiply it.
    reg : float or array_like, shape (...), optional
        Not negative: one value, or one for each matrix. It does not affect the result's type.
        A positive one makes any finite matrix solvable.
    errors : {"raise", "nan"}, optional
        As in `inv_batched`, for the matrix that is inverted.
    out, dtype, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., n, k), (..., n) or (..., n, m)

    Examples
    --------
    >>> sipblas.ridge_batched(np.ones((3, 1), np.complex64), reg=1).real
    array([[0.25, 0.25, 0.25]], dtype=float32)
    """
    return (_RIDGE_MATRIX if b is None else _RIDGE).run((a, b, reg), errors, out, dtype, workers)

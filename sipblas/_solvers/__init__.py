"""The public solvers."""

from typing import Any, Literal

import numpy as np

from sipblas._dtypes import Array, Shape
from sipblas._machine._threads import resolve_workers
from sipblas._operands import (
    Operands,
    as_real_array,
    broadcast,
    require_ndim,
    unbroadcast,
)
from sipblas._solvers import _systems
from sipblas._solvers._solution import Solution

Errors = Literal["raise", "nan"]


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
    if _are_defaults(errors, dtype, workers):
        plain = _systems.solve_if_plain(a, None, out)
        if plain is not None:
            return plain
    return _solve(Operands(a=a), None, errors, out, dtype, workers)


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
    if b is not None and _are_defaults(errors, dtype, workers):
        plain = _systems.solve_if_plain(a, b, out)
        if plain is not None:
            return plain
    return _solve(Operands(a=a, b=b), None, errors, out, dtype, workers)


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

    A wide `a` uses ``a^H (a a^H + reg I)^-1 b``. Every step is in float32, and only the result is
    rounded to a half type. The normal equations square the condition number: with ``reg=0`` the
    relative error is about ``1e-7 * cond(a)**2``.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
    b : array_like, shape (..., m, k) or (m,), optional
        Without it the result is the matrix that would multiply it.
    reg : float or array_like, shape (...), optional
        Not negative: one value, or one for each matrix. It does not affect the result's type.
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
    operands = Operands(a=a) if b is None else Operands(a=a, b=b)
    reg = as_real_array("reg", reg)
    lowest = np.fmin.reduce(unbroadcast(reg), None, initial=0)
    if lowest < 0:
        raise ValueError(f"reg must not be negative, got {lowest}")
    return _solve(operands, reg, errors, out, dtype, workers)


def _are_defaults(errors: str, dtype: Any, workers: int | None) -> bool:
    return dtype is workers is None and isinstance(errors, str) and errors == "raise"


def _solve(
    operands: Operands, reg: Array | None, errors: str, out: Any, dtype: Any, workers: int | None
) -> Any:
    if not isinstance(errors, str) or errors not in ("raise", "nan"):
        raise ValueError(f'errors must be "raise" or "nan", got {errors!r}')
    a, *rest = operands.arrays
    b = rest[0] if rest else None
    require_ndim("a", a, "n, n" if reg is None else "m, n")
    m, n = a.shape[-2:]
    if reg is None and m != n:
        raise ValueError(f"a must hold square matrices, got shape {a.shape}")
    batches = {"a": a.shape[:-2]}
    core: Shape = (n, m)
    if b is not None:
        if b.shape[-2:][:1] != (m,):
            raise ValueError(f"b must have shape (..., {m}, k) or ({m},), got {b.shape}")
        batches["b"], core = b.shape[:-2], (n, *b.shape[-2:][1:])
    if reg is not None:
        batches["reg"] = reg.shape
    result = operands.result(broadcast("the batch axes", **batches) + core, out, dtype)
    solution = Solution(operands.precision(result), errors == "raise", resolve_workers(workers))

    matrices = result.array
    if b is not None:
        b = result.protect(b)
        if b.ndim == 1:
            b, matrices = b[:, None], matrices[..., None]
    if reg is not None:
        reg = result.protect(reg)[..., None, None]
    solution.fill(result.protect(a), b, reg, matrices)
    written = result.finish()
    solution.check()
    return written

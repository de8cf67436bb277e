"""The calling convention of `scipy.linalg.blas`, for the routines that SciPy lacks.

The prefix ``hc`` is complex32, ``c`` complex64 and ``z`` complex128. As in SciPy, arrays are
converted to the routine's type. Sums are float32 or wider, and are rounded once.

An array that a routine may overwrite is written in place whenever it has the routine's type and
is writable, whatever its strides. Otherwise the result is a new array. Bad arguments raise
`TypeError` or `ValueError`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.linalg import blas as _scipy

from sipblas._call import _dtypes, _tensors
from sipblas._call._arguments import as_array, as_scalar, as_transposition
from sipblas._call._dtypes import COMPLEX32, COMPLEX64, COMPLEX128, DType
from sipblas._call._wrapped import like
from sipblas._elementwise._arithmetic import axpy
from sipblas._elementwise._conversions import cast
from sipblas._products import _multiply, gemm_batched, gemv_batched
from sipblas.blas._arguments import Updated, as_matrix, converted, default_count, elements, zeros

__all__ = [
    "cgemm_batched",
    "cgemv_batched",
    "get_blas_funcs",
    "hcaxpy",
    "hcdotc",
    "hcdotu",
    "hcgemm",
    "hcgemm_batched",
    "hcgemv",
    "hcgemv_batched",
    "hcnrm2",
    "hcscal",
    "zgemm_batched",
    "zgemv_batched",
]

_Routine = Callable[..., Any]
_PREFIXES = {COMPLEX32: "hc", COMPLEX64: "c", COMPLEX128: "z"}
# Each product is known by the name of its addend.
_PRODUCTS: dict[str, tuple[_Routine, Any]] = {
    "c": (gemm_batched, _multiply.GEMM),
    "y": (gemv_batched, _multiply.GEMV),
}


def _product(
    dtype: DType, alpha: Any, beta: Any, operands: dict[str, Any], overwrite: Any, **trans: Any
) -> Any:
    """The last of the operands is the addend. As in SciPy, a missing one is zero."""
    *factors, (name, addend) = operands.items()
    product, signature = _PRODUCTS[name]
    transposed = ["ab"[i] for i, option in enumerate(trans.items()) if as_transposition(*option)]
    arrays = [converted(key, value, dtype) for key, value in factors]
    beta = as_scalar("beta", beta)
    if addend is None:
        result = product(*arrays, alpha=alpha, **trans)
        return like(operands["a"], result)
    _, _, [shape] = signature.measure(*arrays, None, transposed=transposed)
    updated = Updated(name, addend, dtype, overwrite, shape)
    product(*arrays, alpha=alpha, beta=beta, out=updated.array, **{name: updated.array}, **trans)
    return updated.finish()


def _gemm_batched(dtype: DType) -> _Routine:
    def routine(
        alpha: complex,
        a: Any,
        b: Any,
        beta: complex = 0,
        c: Any = None,
        trans_a: int = 0,
        trans_b: int = 0,
        overwrite_c: int = 0,
    ) -> Any:
        """``alpha * op(a) @ op(b) + beta * c``: `scipy.linalg.blas.cgemm` over leading axes."""
        operands = {"a": a, "b": b, "c": c}
        return _product(dtype, alpha, beta, operands, overwrite_c, trans_a=trans_a, trans_b=trans_b)

    return routine


def _gemv_batched(dtype: DType) -> _Routine:
    def routine(
        alpha: complex,
        a: Any,
        x: Any,
        beta: complex = 0,
        y: Any = None,
        trans: int = 0,
        overwrite_y: int = 0,
    ) -> Any:
        """``alpha * op(a) @ x + beta * y``: `scipy.linalg.blas.cgemv` over leading axes."""
        return _product(dtype, alpha, beta, {"a": a, "x": x, "y": y}, overwrite_y, trans=trans)

    return routine


hcgemm_batched, cgemm_batched, zgemm_batched = map(_gemm_batched, _PREFIXES)
hcgemv_batched, cgemv_batched, zgemv_batched = map(_gemv_batched, _PREFIXES)


def hcgemm(
    alpha: complex,
    a: Any,
    b: Any,
    beta: complex = 0,
    c: Any = None,
    trans_a: int = 0,
    trans_b: int = 0,
    overwrite_c: int = 0,
) -> Any:
    """``alpha * op(a) @ op(b) + beta * c``, as `scipy.linalg.blas.cgemm`."""
    a, b, c = as_matrix("a", a), as_matrix("b", b), None if c is None else as_matrix("c", c)
    return hcgemm_batched(alpha, a, b, beta, c, trans_a, trans_b, overwrite_c)


def hcgemv(
    alpha: complex,
    a: Any,
    x: Any,
    beta: complex = 0,
    y: Any = None,
    offx: int = 0,
    incx: int = 1,
    offy: int = 0,
    incy: int = 1,
    trans: int = 0,
    overwrite_y: int = 0,
) -> Any:
    """``alpha * op(a) @ x + beta * y``, as `scipy.linalg.blas.cgemv`."""
    matrix = converted("a", as_matrix("a", a), COMPLEX32)
    rows, cols = matrix.shape[:: -1 if as_transposition("trans", trans) else 1]
    x = elements("x", converted("x", x, COMPLEX32), cols, offx, incx)
    if y is None:
        y, overwrite_y = zeros("y", rows, offy, incy, like=a), True
    updated = Updated("y", y, COMPLEX32, overwrite_y)
    y = updated.elements(rows, offy, incy)
    gemv_batched(matrix, x, alpha=alpha, beta=beta, y=y, trans=trans, out=y)
    return updated.finish()


def hcscal(a: complex, x: Any, n: int | None = None, offx: int = 0, incx: int = 1) -> Any:
    """``x *= a``, as `scipy.linalg.blas.cscal`. As in BLAS, a negative `incx` scales nothing.

    Examples
    --------
    >>> x = np.ones(4, sipblas.complex32)
    >>> sipblas.blas.hcscal(2j, x, incx=2).astype(complex)
    array([0.+2.j, 1.+0.j, 0.+2.j, 1.+0.j])
    """
    factor = as_scalar("a", a)
    updated = Updated("x", x, COMPLEX32, True)
    part = updated.elements(default_count(n, updated.array, offx, incx), offx, incx)
    if incx > 0:
        cast(part, None, scale=factor, out=part)
    return updated.finish()


def hcaxpy(
    x: Any,
    y: Any,
    n: int | None = None,
    a: complex = 1,
    offx: int = 0,
    incx: int = 1,
    offy: int = 0,
    incy: int = 1,
) -> Any:
    """``y += a * x``, as `scipy.linalg.blas.caxpy`."""
    factor = as_scalar("a", a)
    x = converted("x", x, COMPLEX32)
    n = default_count(n, x, offx, incx)
    x, updated = elements("x", x, n, offx, incx), Updated("y", y, COMPLEX32, True)
    y = updated.elements(n, offy, incy)
    if factor:
        axpy(factor, x, y)
    return updated.finish()


def _dot_product(
    x: Any, y: Any, n: int | None, offx: int, incx: int, offy: int, incy: int, conj: bool
) -> complex:
    x, y = converted("x", x, COMPLEX32), converted("y", y, COMPLEX32)
    n = default_count(n, x, offx, incx)
    return _multiply.dot(elements("x", x, n, offx, incx), elements("y", y, n, offy, incy), conj)


def hcdotu(
    x: Any, y: Any, n: int | None = None, offx: int = 0, incx: int = 1, offy: int = 0, incy: int = 1
) -> complex:
    """The sum of ``x * y``, as `scipy.linalg.blas.cdotu`. It is not rounded to complex32."""
    return _dot_product(x, y, n, offx, incx, offy, incy, False)


def hcdotc(
    x: Any, y: Any, n: int | None = None, offx: int = 0, incx: int = 1, offy: int = 0, incy: int = 1
) -> complex:
    """The sum of ``conj(x) * y``, as `scipy.linalg.blas.cdotc`. It is not rounded to complex32.

    Examples
    --------
    >>> x = np.full(3000, 1j, sipblas.complex32)
    >>> sipblas.blas.hcdotc(x, x)
    (3000+0j)
    """
    return _dot_product(x, y, n, offx, incx, offy, incy, True)


def hcnrm2(x: Any, n: int | None = None, offx: int = 0, incx: int = 1) -> float:
    """The Euclidean norm, as `scipy.linalg.blas.scnrm2`."""
    x = converted("x", x, COMPLEX32)
    x = elements("x", x, default_count(n, x, offx, incx), offx, incx)
    # The square of any float16 is a normal float32, so nothing needs scaling.
    return math.sqrt(_multiply.dot(x, x, True).real)


def get_blas_funcs(
    names: str | Sequence[str], arrays: Sequence[Any] = (), dtype: Any = None
) -> Any:
    """`scipy.linalg.blas.get_blas_funcs`, extended to complex32 and to the batched names.

    Parameters
    ----------
    names : str or sequence of str
        Without a prefix, such as ``"gemm"`` or ``"gemv_batched"``.
    arrays : sequence of arrays, optional
        Their common type picks the routine.
    dtype : dtype, optional
        Picks it if there are no arrays.

    Returns
    -------
    callable or list of callable
        This module's routine if it has one, else SciPy's. SciPy's are those of complex64 for a
        half complex type.

    Examples
    --------
    >>> sipblas.blas.get_blas_funcs("dot", dtype=sipblas.complex32).__name__
    'hcdotc'
    """
    arrays = [as_array("each of arrays", array) for array in arrays]
    dtypes = [array.dtype for array in arrays] or [np.dtype(_tensors.numpy_dtype(dtype))]
    common = _dtypes.promote(*dtypes)
    is_complex = not all(map(_dtypes.is_real, dtypes))

    def find(name: str) -> Any:
        own = f"{_PREFIXES.get(common, 'c' if common.itemsize < 8 else 'z')}{name}"
        own += "c" * (name == "dot")
        if own in __all__ and (is_complex or name.endswith("_batched")):
            return globals()[own]
        if is_complex:
            return _scipy.get_blas_funcs(name, dtype=_dtypes.promote(COMPLEX64, common))
        return _scipy.get_blas_funcs(name, arrays, dtype)

    return find(names) if isinstance(names, str) else [find(name) for name in names]


# SciPy gives its routines these attributes.
for _dtype, _prefix in _PREFIXES.items():
    for _name in __all__:
        if _name.startswith(_prefix):
            _routine = globals()[_name]
            _routine.__name__ = _routine.__qualname__ = _name
            _routine.typecode = _routine.prefix = _prefix
            _routine.dtype, _routine.module_name = _dtype, "sipblas"

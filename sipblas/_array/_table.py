"""NumPy's functions that have a kernel.

Each takes NumPy's arguments, and gives plain arrays. Where it raises TypeError or ValueError, as
for an option that it lacks or a singular matrix, NumPy's own function decides.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sipblas import fft
from sipblas._array._einsum import as_product
from sipblas._call._dtypes import COMPLEX64, COMPLEX128, DType
from sipblas._call._wrapped import Wrapped
from sipblas._elementwise import _arithmetic, _reductions
from sipblas._elementwise._conversions import cast
from sipblas._linalg import _factorisations, _solvers
from sipblas._products import gemm_batched, vecdot

_PLAIN = np.ndarray, int, float, complex


def _require(condition: object) -> None:
    if not condition:
        raise TypeError


def _type(*operands: Any) -> DType:
    """That of NumPy's result. A subclass of ndarray may mean something else by an operator."""
    kinds = [x.dtype if isinstance(x, Wrapped) else x for x in operands]
    for x, kind in zip(operands, kinds, strict=True):
        _require(kind is not x or type(x) in _PLAIN or isinstance(x, np.number))
    dtype: DType = np.result_type(*kinds)
    _require(dtype in (COMPLEX64, COMPLEX128))
    return dtype


def _read(x: Any) -> Any:
    return x._read() if isinstance(x, Wrapped) else x  # type: ignore[attr-defined]


def _factor(x: Any) -> tuple[Any, bool]:
    """The values, and whether their conjugate is meant."""
    return x._factor() if isinstance(x, Wrapped) else (x, False)  # type: ignore[attr-defined]


def _result(out: Any, *operands: Any) -> dict[str, Any]:
    """NumPy may broadcast the operands to `out`, and computes in their type whatever it has."""
    dtype = _type(*operands)
    _require(out is None or dtype == COMPLEX64 or out.dtype == dtype)
    return {"dtype": dtype} if out is None else {"out": out}


def _multiply(x: Any, y: Any, *, out: Any = None) -> Any:
    result, (second, conj) = _result(out, x, y), _factor(y)
    if conj:
        return _arithmetic.mul(_read(x), second, conj=True, **result)
    first, conj = _factor(x)
    return (
        _arithmetic.mul(second, first, conj=True, **result)
        if conj
        else _arithmetic.mul(first, second, **result)
    )


def _add(alpha: int, x: Any, y: Any, *, out: Any = None) -> Any:
    return _arithmetic.add(_read(x), _read(y), alpha=alpha, **_result(out, x, y))


def _matmul(a: Any, b: Any, *, out: Any = None) -> Any:
    result, (left, conj_a), (right, conj_b) = _result(out, a, b), _factor(a), _factor(b)
    ranks = np.ndim(left), np.ndim(right)
    _require(min(ranks) > (out is not None))
    left, right = left[None] if ranks[0] == 1 else left, right[:, None] if ranks[1] == 1 else right
    product = gemm_batched(
        left.swapaxes(-1, -2) if conj_a else left,
        right.swapaxes(-1, -2) if conj_b else right,
        trans_a="C" if conj_a else "N",
        trans_b="C" if conj_b else "N",
        **result,
    )
    return product.squeeze(tuple(axis for axis, n in zip((-2, -1), ranks, strict=True) if n == 1))


def _dot(a: Any, b: Any) -> Any:
    _require(hasattr(b, "ndim") and b.ndim <= 2)
    return _matmul(a, b)


def _vecdot(x: Any, y: Any, *, axis: int = -1) -> Any:
    return vecdot(_read(x), _read(y), axis=axis, dtype=_type(x, y))


def _vdot(x: Any, y: Any) -> Any:
    return vecdot(np.ravel(_read(x)), np.ravel(_read(y)), dtype=_type(x, y))


def _einsum(subscripts: str, a: Any, b: Any, *, optimize: Any = False) -> Any:
    _type(a, b)
    return as_product(subscripts, a, b, _matmul)


def _concatenate(arrays: Any, axis: int = 0) -> Any:
    """Each is widened straight into its place."""
    _require(isinstance(arrays, list | tuple))
    parts = [_read(each).swapaxes(axis, 0) for each in arrays]
    shape = list(arrays[0].shape)
    shape[axis], start = sum(map(len, parts)), 0
    whole = np.empty_like(parts[0].swapaxes(0, axis), _type(*arrays), shape=shape)
    for part in parts:
        cast(part, None, out=whole.swapaxes(axis, 0)[start : (start := start + len(part))])
    return whole


def _angle(z: Any) -> Any:
    _type(z)
    return _arithmetic.angle(_read(z))


def _reduce(function: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return function(_read(a), axis, keepdims=keepdims, dtype=_type(a))


def _vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    _type(x)
    return _reductions.vector_norm(_read(x), axis=axis, keepdims=keepdims)


def _norm(x: Any, ord: None = None, axis: Any = None, keepdims: bool = False) -> Any:
    _require(ord is None and np.size(axis) <= 2)
    return _vector_norm(x, axis=axis, keepdims=keepdims)


def _on_matrices(function: Any, a: Any, **options: Any) -> Any:
    return function(_read(a), dtype=_type(a), **options)


def _solve(a: Any, b: Any) -> Any:
    # NumPy solves for integers in double precision, and its versions read such a `b` differently.
    dtype = _type(a, b)
    _require(all(np.result_type(each).kind in "fc" for each in (a, b)))
    _require(np.ndim(b) == 1 or np.ndim(b) != np.ndim(a) - 1)
    return _solvers.solve_batched(_read(a), _read(b), dtype=dtype)


def _cholesky(a: Any, *, upper: bool = False) -> Any:
    return _on_matrices(_factorisations.cholesky_batched, a, upper=upper)


def _eigh(vectors: bool, a: Any, UPLO: str = "L") -> Any:
    _require(UPLO in ("L", "U"))
    _type(a)
    dtype = {"dtype": a.dtype} if vectors else {}
    return _factorisations.eigh_batched(
        _read(a), lower=UPLO == "L", eigvals_only=not vectors, **dtype
    )


def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    _type(a)
    if not compute_uv:
        return _factorisations.svd_batched(_read(a), compute_uv=False)
    _require(not full_matrices or len(set(a.shape[-2:])) == 1)
    return _on_matrices(_factorisations.svd_batched, a)


def _qr(a: Any, mode: str = "reduced") -> Any:
    _require(mode == "reduced")
    return _on_matrices(_factorisations.qr_batched, a)


def _pinv(a: Any, rcond: float = 1e-15) -> Any:
    _require(isinstance(rcond, float))
    return _on_matrices(_factorisations.pinv_batched, a, rtol=rcond)


def _transform(function: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return function(_read(a), n, axis, norm, dtype=_type(a))


def _transforms(function: Any, a: Any, s: None = None, *rest: Any, **options: Any) -> Any:
    _require(s is None and len(rest) <= 2 and options.keys() <= {"axes", "norm"})
    return function(_read(a), None, *rest, **options, dtype=_type(a))


TABLE: dict[Any, Callable[..., Any]] = {
    np.multiply: _multiply,
    np.add: partial(_add, 1),
    np.subtract: partial(_add, -1),
    np.matmul: _matmul,
    np.vdot: _vdot,
    np.einsum: _einsum,
    np.angle: _angle,
    np.concatenate: _concatenate,
    **dict.fromkeys([np.dot, np.ndarray.dot], _dot),
    **dict.fromkeys([np.sum, np.ndarray.sum], partial(_reduce, _reductions.sum)),
    **dict.fromkeys([np.mean, np.ndarray.mean], partial(_reduce, _reductions.mean)),
    np.linalg.norm: _norm,
    np.linalg.inv: lambda a: _on_matrices(_solvers.inv_batched, a),
    np.linalg.solve: _solve,
    np.linalg.cholesky: _cholesky,
    np.linalg.eigh: partial(_eigh, True),
    np.linalg.eigvalsh: partial(_eigh, False),
    np.linalg.svd: _svd,
    np.linalg.qr: _qr,
    np.linalg.pinv: _pinv,
}
# NumPy 1 lacks these, or transforms in double precision.
if hasattr(np, "vecdot"):
    TABLE |= {
        np.vecdot: _vecdot,
        np.linalg.vector_norm: _vector_norm,
        np.linalg.svdvals: lambda x: _svd(x, compute_uv=False),
        **{getattr(np.fft, n): partial(_transform, getattr(fft, n)) for n in ("fft", "ifft")},
        **{
            getattr(np.fft, name): partial(_transforms, getattr(fft, name))
            for name in ("fft2", "ifft2", "fftn", "ifftn")
        },
    }

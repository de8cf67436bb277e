"""Our kernels for ATen's operators, on tensors that are all complex64 or all complex32.

Each takes the operator's arguments, and gives results in PyTorch's layout, where matrices of linear
algebra lie by columns. A ValueError leaves the call to PyTorch.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor

from sipblas import fft
from sipblas._aten import _tuning
from sipblas._call._arguments import broadcast
from sipblas._call._arrays import view_of_tensor
from sipblas._call._dtypes import COMPLEX32, COMPLEX64, FLOAT32, Array
from sipblas._dropin.torch._private import MISSING, has_modes, is_transformed
from sipblas._linalg import _factorisations, _solvers
from sipblas._products import gemm_batched

# Under NumPy 1 there is no complex32 to view a tensor as.
_TYPES = {torch.complex64: COMPLEX64, torch.float32: FLOAT32}
_TYPES |= {torch.complex32: COMPLEX32} if COMPLEX32.names is None else {}
_NORMS = {True: ("backward", "ortho", "forward"), False: ("forward", "ortho", "backward")}


def _require(condition: object) -> None:
    if not condition:
        raise ValueError


def _stored(tensor: Tensor) -> Array:
    """What lies in memory, which a conjugate view shares with its source."""
    _require(tensor.dtype in _TYPES and tensor.numel() and not tensor.is_neg())
    return view_of_tensor(tensor, _TYPES[tensor.dtype])


def _values(tensor: Tensor) -> Array:
    return _stored(tensor).conj() if tensor.is_conj() else _stored(tensor)


def _factor(tensor: Tensor) -> tuple[Array, str]:
    """An operand and its transposition, for a kernel that can conjugate only what it transposes."""
    return (_stored(tensor).swapaxes(-1, -2), "C") if tensor.is_conj() else (_stored(tensor), "N")


def _new(like: Tensor, *shape: int, dtype: Any = None) -> Tensor:
    return like.new_empty(shape, dtype=dtype)


def _by_columns(like: Tensor, rows: int, columns: int) -> Tensor:
    return _new(like, *like.shape[:-2], columns, rows).mT


def _info(a: Tensor) -> Tensor:
    return torch.zeros(a.shape[:-2], dtype=torch.int32, device="cpu")


def _into(*results: Tensor) -> dict[str, Any]:
    out = tuple(map(_stored, results))
    return {"out": out if len(out) > 1 else out[0], "workers": torch.get_num_threads()}


def _sides(a: Tensor, least: int) -> tuple[int, int, int]:
    """The rows, the columns and the shorter side, if there are enough matrices of such a size."""
    _require(a.ndim > 2)
    *batch, m, n = a.shape
    count = math.prod(batch)
    _require(min(m, n) <= _tuning.LONGEST_SIDE and count >= _tuning.LEAST_MATRICES)
    _require(count * (m * n + _tuning.ELEMENTS_PER_CALL) >= least)
    return m, n, min(m, n)


def _require_right_sides(b: Tensor) -> None:
    n, k, _ = _sides(b, _tuning.LEAST_SOLVED)
    _require(n <= min(_tuning.LONGEST_SIDE, _tuning.MOST_ROWS_PER_COLUMN * k))


def _bmm(a: Tensor, b: Tensor, **addend: Any) -> Tensor:
    _require(a.ndim == b.ndim == 3)
    (count, m, k), (same, _, n) = a.shape, b.shape
    _require(count == same >= _tuning.LEAST_PRODUCTS and max(m, n, k) <= _tuning.LONGEST_SIDE)
    (left, trans_a), (right, trans_b), out = _factor(a), _factor(b), _new(a, count, m, n)
    gemm_batched(left, right, trans_a=trans_a, trans_b=trans_b, **addend, **_into(out))
    return out


def _baddbmm(c: Tensor, a: Tensor, b: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    # PyTorch skips a product that 0 multiplies, and so any NaN in it.
    _require(alpha != 0)
    return _bmm(a, b, alpha=alpha, beta=beta, c=_values(c))


def _one_matrix(*_: Tensor) -> None:
    """PyTorch's own is as fast. But `matmul` calls it for some batches, also of complex32."""
    raise ValueError


def _inv(a: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    out = _by_columns(a, *_sides(a, _tuning.LEAST_SOLVED)[:2])
    _solvers.inv_batched(_values(a), **_into(out))
    return out, _info(a)


def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    """The operator below this one returns its LU factors for the gradient, and ours has none."""
    _require(not (MISSING or is_transformed() or has_modes() or torch.compiler.is_compiling()))
    for each in (a, b):
        _require(each.is_cpu and each.layout == torch.strided)
        _require(not (each.requires_grad and torch.is_grad_enabled()) and each.data_ptr())
    _sides(a, _tuning.LEAST_SOLVED)
    is_vector = b.shape == a.shape[:-1]
    _require(left and (is_vector or b.shape[:-2] == a.shape[:-2]))
    out = _by_columns(b, *b.shape[-2:])
    right, target = (b[..., None], out[..., None]) if is_vector else (b, out)
    _solvers.solve_batched(_values(a), _values(right), **_into(target))
    return out, _info(a)


def _cholesky(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    out = _by_columns(a, *_sides(a, _tuning.LEAST_SOLVED)[:2])
    _factorisations.cholesky_batched(_values(a), upper=upper, **_into(out))
    return out, _info(a)


def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    _require(not unitriangular and min(a.ndim, b.ndim) >= 2)
    if a.shape[:-2] != b.shape[:-2]:
        batch = broadcast("the batches", a=a.shape[:-2], b=b.shape[:-2])
        a, b = a.expand(*batch, -1, -1), b.expand(*batch, -1, -1)
    _require_right_sides(b if left else b.mT)
    by_rows = a.is_conj() and a.mT.is_contiguous()
    out = target = _new(b, *b.shape) if by_rows else _by_columns(b, *b.shape[-2:])
    if not left:
        a, b, target, upper = a.mT, b.mT, out.mT, not upper
    triangle, trans = _factor(a)
    lower = upper == (trans == "C")
    _solvers.solve_triangular_batched(
        triangle, _values(b), lower=lower, trans=trans, **_into(target)
    )
    return out


def _cholesky_solve(b: Tensor, a: Tensor, upper: bool) -> Tensor:
    _require_right_sides(b)
    # The step between the two solves is not rounded to a half type.
    out, middle = _by_columns(b, *b.shape[-2:]), _new(b, *b.shape, dtype=torch.complex64)
    for source, target, trans in zip(
        (b, middle), (middle, out), "CN" if upper else "NC", strict=True
    ):
        _solvers.solve_triangular_batched(
            _values(a), _values(source), lower=not upper, trans=trans, **_into(target)
        )
    return out


def _reals(a: Tensor, n: int) -> Tensor:
    return _new(a, *a.shape[:-2], n, dtype=torch.float32)


def _eigh(a: Tensor, uplo: str = "L", compute_v: bool = True) -> tuple[Tensor, Tensor]:
    m, n, _ = _sides(a, _tuning.LEAST_ITERATED)
    _require(uplo in ("L", "U"))
    values, vectors = _reals(a, n), _by_columns(a, m, n) if compute_v else _new(a, 0)
    into = _into(values, vectors) if compute_v else _into(values)
    _factorisations.eigh_batched(_values(a), lower=uplo == "L", eigvals_only=not compute_v, **into)
    return values.to(a.dtype.to_real()), vectors


def _qr(a: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    m, n, side = _sides(a, _tuning.LEAST_SOLVED)
    _require(mode in ("reduced", "r") or (mode == "complete" and m <= n))
    q, r = _by_columns(a, m, side), _by_columns(a, side, n)
    _factorisations.qr_batched(_values(a), **_into(q, r))
    return _new(a, 0) if mode == "r" else q, r


def _svd(
    a: Tensor, full_matrices: bool = False, compute_uv: bool = True, *, driver: Any = None
) -> tuple[Tensor, Tensor, Tensor]:
    m, n, side = _sides(a, _tuning.LEAST_ITERATED)
    _require(driver is None and (m == n or not (full_matrices and compute_uv)))
    values = _reals(a, side)
    u, vh = (_by_columns(a, *each) if compute_uv else _new(a, 0) for each in [(m, side), (side, n)])
    into = _into(u, values, vh) if compute_uv else _into(values)
    _factorisations.svd_batched(_values(a), compute_uv=compute_uv, **into)
    return u, values.to(a.dtype.to_real()), vh


def _fft(x: Tensor, axes: list[int], normalization: int, forward: bool) -> Tensor:
    _require(x.numel() >= _tuning.LEAST_TRANSFORMED)
    _require(min(map(x.size, axes), default=0) >= _tuning.SHORTEST_TRANSFORM)
    order = _order_of_transform(_ranks(x.stride()), tuple([min(n, 2) for n in x.shape]), (*axes,))
    out = torch.empty_permuted(x.shape, order, dtype=x.dtype, device="cpu")
    function = fft.fftn if forward else fft.ifftn
    function(_values(x), None, axes, _NORMS[forward][normalization], **_into(out))
    return out


def _ranks(strides: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(map(sorted(strides).index, strides))


@lru_cache(64)
def _order_of_transform(ranks: tuple[int, ...], shape: tuple[int, ...], axes: Any) -> list[int]:
    """It depends on the library that PyTorch was built with, so that transforms a miniature."""
    strides = [2**rank for rank in ranks]
    miniature = torch.empty_strided(shape, strides, dtype=torch.complex128, device="cpu").zero_()
    steps = torch.ops.aten._fft_c2c(miniature, axes, 0, True).stride()
    return sorted(range(len(shape)), key=lambda axis: (-steps[axis], -shape[axis]))


KERNELS: dict[str, Callable[..., Any]] = {
    "mm": _one_matrix,
    "mv": _one_matrix,
    "bmm": _bmm,
    "baddbmm": _baddbmm,
    "linalg_inv_ex": _inv,
    "linalg_cholesky_ex": _cholesky,
    "linalg_solve_triangular": _solve_triangular,
    "_cholesky_solve_helper": _cholesky_solve,
    "_linalg_eigh": _eigh,
    "linalg_qr": _qr,
    "_linalg_svd": _svd,
    "_fft_c2c": _fft,
}
# PyTorch builds these from other operators, so they are called above autograd.
COMPOSITES: dict[str, Callable[..., Any]] = {"linalg_solve_ex": _solve}

"""The shapes and scalars that the products accept, for arrays on the CPU or on a device."""

from typing import Any

import numpy as np

from sipblas._dtypes import Shape, Shaped
from sipblas._operands import as_scalar, broadcast, require_ndim

# Argument -> (transpose, conjugate).
_OPERATIONS: dict[object, tuple[bool, bool]] = {
    **dict.fromkeys(["N", "n", 0], (False, False)),
    **dict.fromkeys(["T", "t", 1], (True, False)),
    **dict.fromkeys(["C", "c", 2], (True, True)),
}


def operation(argument: str, value: object) -> tuple[bool, bool]:
    """Whether `value` asks to transpose, and to conjugate."""
    if not isinstance(value, (str, int, np.integer)) or value not in _OPERATIONS:
        raise ValueError(f'{argument} must be "N", "T", "C", 0, 1 or 2, got {value!r}')
    return _OPERATIONS[value]


def scalars(alpha: Any, beta: Any, name: str, addend: Any) -> tuple[complex, complex]:
    alpha, beta = as_scalar("alpha", alpha), as_scalar("beta", beta)
    if beta and addend is None:
        raise ValueError(f"{name} must be given when beta is not 0, got beta={beta} and no {name}")
    return alpha, beta


def mul(x: Shaped, y: Shaped) -> Shape:
    return broadcast("the shapes", x=x.shape, y=y.shape)


def colwise_mul(mat: Shaped, vec: Shaped) -> Shape:
    require_ndim("mat", mat, "m, n")
    require_ndim("vec", vec, "m")
    if vec.shape[-1] != mat.shape[-2]:
        raise ValueError(
            f"vec must have one element for each of the {mat.shape[-2]} rows of mat, "
            f"got shape {vec.shape}"
        )
    return broadcast("the batch axes", mat=mat.shape[:-2], vec=vec.shape[:-1]) + mat.shape[-2:]


def gemm(
    a: Shaped, b: Shaped, transpose_a: bool, transpose_b: bool, c: Shaped | None = None
) -> Shape:
    left, right = _operated("a", a, transpose_a), _operated("b", b, transpose_b)
    if left[-1] != right[-2]:
        raise ValueError(
            f"op(a) must have as many columns as op(b) has rows, got {left} and {right}"
        )
    shape = (*broadcast("the batch axes", a=left[:-2], b=right[:-2]), left[-2], right[-1])
    return shape if c is None else _with_addend("c", c, shape, 2)


def gemv(a: Shaped, x: Shaped, transpose: bool, y: Shaped | None = None) -> Shape:
    left = _operated("a", a, transpose)
    require_ndim("x", x, "n")
    if left[-1] != x.shape[-1]:
        raise ValueError(
            f"x must have one element for each column of op(a), got {x.shape} and {left}"
        )
    shape = (*broadcast("the batch axes", a=left[:-2], x=x.shape[:-1]), left[-2])
    return shape if y is None else _with_addend("y", y, shape, 1)


def _operated(name: str, matrices: Shaped, transpose: bool) -> Shape:
    require_ndim(name, matrices, "rows, columns")
    shape = matrices.shape
    return (*shape[:-2], shape[-1], shape[-2]) if transpose else shape


def _with_addend(name: str, addend: Shaped, shape: Shape, core_ndim: int) -> Shape:
    total = broadcast("the shapes", **{"the product": shape, name: addend.shape})
    if total[-core_ndim:] != shape[-core_ndim:]:
        raise ValueError(f"{name} must broadcast to the product's {shape}, got {addend.shape}")
    return total

"""The public products. SiP ignores some arguments in silence, so each limit is checked here."""

from typing import Any

from sipblas import _shapes
from sipblas._dtypes import COMPLEX32, COMPLEX64
from sipblas._operands import as_flag
from sipblas.acl import _launches
from sipblas.acl._call import Call

_BOTH_TYPES = frozenset([COMPLEX32, COMPLEX64])
_LONGEST_SIDE = 32


def mul(x: Any, y: Any, *, conj: bool = False, out: Any = None, dtype: Any = None) -> Any:
    """Multiply complex32 or complex64 arrays element by element, on the current device.

    Parameters
    ----------
    x, y : DeviceArray or array_like
        Of one shape. Device arrays are multiplied on the current stream, without waiting.
        Host arrays are copied over, and the result back.
    conj : bool, optional
        Must be false.
    out, dtype : optional
        As in `sipblas.mul`. `out` is on the device if the operands are.

    Returns
    -------
    DeviceArray, ndarray or Tensor
        Where the operands are.
    """
    call = Call("mul", out, x=x, y=y)
    shape = _shapes.mul(*call.arrays)
    call.require(not as_flag("conj", conj), "conj must be False")
    return call.run(shape, (0, 0, 0), dtype, _BOTH_TYPES, lambda x, _: _launches.mul(x))


def colwise_mul(mat: Any, vec: Any, *, out: Any = None, dtype: Any = None) -> Any:
    """Multiply every column of complex64 matrices by a vector, on the current device.

    Parameters
    ----------
    mat : DeviceArray or array_like, shape (..., m, n)
    vec : DeviceArray or array_like, shape (..., m)
        With the same leading axes.
    out, dtype : optional
        As in `mul`.

    Returns
    -------
    DeviceArray, ndarray or Tensor, shape (..., m, n)
    """
    call = Call("colwise_mul", out, mat=mat, vec=vec)
    shape = _shapes.colwise_mul(*call.arrays)
    longest = _launches.MOST_ELEMENTS // _launches.ITEMS_TO_ALIGN
    call.require(shape[-1] <= longest, f"mat has at most {longest} columns, got {shape[-1]}")
    types = frozenset([COMPLEX64])
    return call.run(shape, (2, 1, 2), dtype, types, lambda mat, _: _launches.colwise_mul(mat))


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
) -> Any:
    """Multiply batches of complex32 or complex64 matrices, on the current device.

    Parameters
    ----------
    a, b : DeviceArray or array_like, shapes (..., m, k) and (..., k, n)
        With the same leading axes, of any length. m, n and k are at most 32.
    alpha, beta, c, trans_a, trans_b : optional
        As in `sipblas.gemm_batched`, but SiP takes only the defaults. `c` is not read.
    out, dtype : optional
        As in `mul`.

    Returns
    -------
    DeviceArray, ndarray or Tensor, shape (..., m, n)
    """
    call = Call("gemm_batched", out, a=a, b=b, **({} if c is None else {"c": c}))
    a, b, *addend = call.arrays
    transpose_a = _shapes.operation("trans_a", trans_a)[0]
    transpose_b = _shapes.operation("trans_b", trans_b)[0]
    shape = _shapes.gemm(a, b, transpose_a, transpose_b, *addend)
    _require_plain(call, _shapes.scalars(alpha, beta, "c", c), a=a, b=b)
    call.require(
        not (transpose_a or transpose_b),
        f'trans_a and trans_b must be "N", got {trans_a!r} and {trans_b!r}',
    )
    return call.run(shape, (2, 2, 2), dtype, _BOTH_TYPES, _launches.gemm)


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
) -> Any:
    """Multiply batches of complex32 or complex64 matrices and vectors, on the current device.

    Parameters
    ----------
    a : DeviceArray or array_like
        ``op(a)`` is (..., m, n). m and n are at most 32.
    x : DeviceArray or array_like, shape (..., n)
        With the same leading axes, of any length.
    alpha, beta, y : optional
        As in `sipblas.gemv_batched`, but SiP takes only the defaults. `y` is not read.
    trans : {"N", "T", "C", 0, 1, 2}, optional
        ``op``: nothing, the transpose, or the conjugate transpose.
    out, dtype : optional
        As in `mul`.

    Returns
    -------
    DeviceArray, ndarray or Tensor, shape (..., m)
    """
    call = Call("gemv_batched", out, a=a, x=x, **({} if y is None else {"y": y}))
    a, x, *addend = call.arrays
    transpose, conj = _shapes.operation("trans", trans)
    shape = _shapes.gemv(a, x, transpose, *addend)
    _require_plain(call, _shapes.scalars(alpha, beta, "y", y), a=a)
    return call.run(
        shape, (2, 1, 1), dtype, _BOTH_TYPES, lambda a, _: _launches.gemv(transpose + conj, a)
    )


def _require_plain(call: Call, scalars: tuple[complex, complex], **matrices: Any) -> None:
    call.require(scalars == (1, 0), "alpha must be 1 and beta 0, got {} and {}".format(*scalars))
    for name, array in matrices.items():
        call.require(
            max(array.shape[-2:]) <= _LONGEST_SIDE,
            f"the matrices of {name} are at most {_LONGEST_SIDE} x {_LONGEST_SIDE}, "
            f"got shape {array.shape}",
        )

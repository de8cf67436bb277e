"""The public products. SiP ignores some arguments in silence, so each limit is checked here."""

from functools import partial
from typing import Any

from sipblas._call._arguments import as_flag, as_scalar, as_transposition
from sipblas._call._dtypes import COMPLEX64
from sipblas._elementwise import _arithmetic
from sipblas._products import _multiply
from sipblas.acl import _launches
from sipblas.acl._call import ALL_CHIPS, ATLAS_CHIPS, Call
from sipblas.acl._torch_npu import takes_tensors

_LONGEST_SIDE = 32


@takes_tensors
def mul(x: Any, y: Any, *, conj: bool = False, out: Any = None, dtype: Any = None) -> Any:
    """Multiply complex32 or complex64 arrays element by element, on the current device.

    Parameters
    ----------
    x, y : DeviceArray, Tensor or array_like
        Of one shape. Device arrays are multiplied on the current stream, without waiting.
        Tensors of ``torch_npu`` are read where they are, as by `from_dlpack`.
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
    call = Call(_arithmetic.MUL, ALL_CHIPS, out, [], x=x, y=y)
    call.require(not as_flag("conj", conj), "conj must be False")
    return call.run(_launches.mul, dtype)


@takes_tensors
def colwise_mul(mat: Any, vec: Any, *, out: Any = None, dtype: Any = None) -> Any:
    """Compute `sipblas.colwise_mul` in complex64, on the current device as `mul` does.

    `mat` and `vec` have the same leading axes.
    """
    call = Call(_arithmetic.COLWISE_MUL, ATLAS_CHIPS, out, [], mat=mat, vec=vec)
    n, longest = call.arrays["mat"].shape[-1], _launches.MOST_ELEMENTS // _launches.ITEMS_TO_ALIGN
    call.require(n <= longest, f"mat has at most {longest} columns, got {n}")
    return call.run(_launches.colwise_mul, dtype, frozenset([COMPLEX64]))


@takes_tensors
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
    """Compute `sipblas.gemm_batched` in complex32 or complex64, on the device as `mul` does.

    `a` and `b` have the same leading axes, of any length, and m, n and k are at most 32.
    SiP takes only the defaults of `alpha`, `beta`, `trans_a` and `trans_b`, so `c` is not read.
    """
    transposed = ["a"] * bool(as_transposition("trans_a", trans_a))
    transposed += ["b"] * bool(as_transposition("trans_b", trans_b))
    call = Call(_multiply.GEMM, ATLAS_CHIPS, out, transposed, a=a, b=b, c=c)
    _require_plain(call, alpha, _multiply.as_beta(beta, "c", c), "a", "b")
    call.require(
        not transposed, f'trans_a and trans_b must be "N", got {trans_a!r} and {trans_b!r}'
    )
    return call.run(_launches.gemm, dtype)


@takes_tensors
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
    """Compute `sipblas.gemv_batched` in complex32 or complex64, on the device as `mul` does.

    `a` and `x` have the same leading axes, of any length, and m and n are at most 32.
    SiP takes any `trans`, but only the defaults of `alpha` and `beta`, so `y` is not read.
    """
    op = as_transposition("trans", trans)
    call = Call(_multiply.GEMV, ATLAS_CHIPS, out, ["a"] * bool(op), a=a, x=x, y=y)
    _require_plain(call, alpha, _multiply.as_beta(beta, "y", y), "a")
    return call.run(partial(_launches.gemv, trans=op), dtype)


def _require_plain(call: Call, alpha: Any, beta: complex, *matrices: str) -> None:
    alpha = as_scalar("alpha", alpha)
    call.require((alpha, beta) == (1, 0), f"alpha must be 1 and beta 0, got {alpha} and {beta}")
    for name in matrices:
        shape = call.arrays[name].shape
        call.require(
            max(shape[-2:]) <= _LONGEST_SIDE,
            f"the matrices of {name} are at most {_LONGEST_SIDE} x {_LONGEST_SIDE}, "
            f"got shape {shape}",
        )

"""The type of a filter's result, and the precision that it is computed in."""

from functools import cache
from typing import Any

from sipblas._call import _dtypes
from sipblas._call._axes import needs_double
from sipblas._call._dtypes import FLOAT32, FLOAT64, Array, DType, Shape
from sipblas._call._signature import Call, Signature
from sipblas._call._wrapped import Wrapped

_REAL_TYPES = _dtypes.REAL_TYPES | {FLOAT64}


@cache
def result_type(x: DType, h: DType, keeps_integers: bool = False) -> DType:
    """It is the samples' type, made complex if the taps are. Beside integers it is SciPy's."""
    found = _dtypes.common(x, h) if x.kind in "biu" else _dtypes.native(x)
    if _dtypes.is_real(found) and not (keeps_integers and found.kind in "biu"):
        found = _dtypes.common(found, FLOAT32)
    return found if _dtypes.is_real(h) else _dtypes.promote(found)


@cache
def signature_for(name: str, default: DType) -> Signature:
    """A real result may also be asked for as a complex one, but not the other way round."""
    allowed = _dtypes.COMPLEX_TYPES | (_REAL_TYPES if _dtypes.is_real(default) else set())
    return Signature(name, "x(), weak h() -> ()", result_types=allowed | {default})


def beside(like: Any, default: DType) -> DType:
    """A `sipblas.Array` counts as its `dtype`, and not as its storage."""
    return _dtypes.promote(default, like.dtype) if isinstance(like, Wrapped) else default


def bind(
    name: str,
    default: DType,
    shape: Shape,
    operands: tuple[Array, Array],
    out: Any,
    dtype: Any,
    workers: Any,
    like: Any,
) -> Call:
    default = beside(like, default)
    dtype = default if dtype is None and out is None else dtype
    return signature_for(name, default).bind_to(shape, operands, out, dtype, workers, like)


def precision_of(call: Call, taps: Array) -> DType:
    """A real type: float32 for the kernels. Integers and long doubles keep their own, in SciPy."""
    result = _dtypes.native(call.results[0].dtype)
    if result not in _REAL_TYPES and result not in _dtypes.COMPLEX_TYPES:
        return result.type(0).real.dtype if result.kind == "c" else result
    return FLOAT64 if call.in_double or result == FLOAT64 or needs_double(taps) else FLOAT32

"""The element types, and which one a result gets."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]


class OnDevice:
    """An array whose memory the CPU cannot read."""


FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX32: DType = np.dtype(ml_dtypes.complex32)
BCOMPLEX32: DType = np.dtype(ml_dtypes.bcomplex32)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

REAL_TYPES = frozenset([BFLOAT16, FLOAT16, FLOAT32])
COMPLEX_TYPES = frozenset([COMPLEX32, BCOMPLEX32, COMPLEX64, COMPLEX128])

_MADE_COMPLEX = {FLOAT16: COMPLEX32, BFLOAT16: BCOMPLEX32, FLOAT32: COMPLEX64}


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


# The kind codes of ml_dtypes' types cannot be relied on, so these two ask what converts.
@cache
def is_number(dtype: DType) -> bool:
    return dtype.kind in "biufc" or (dtype.names is None and np.can_cast(dtype, COMPLEX128))


@cache
def is_real(dtype: DType) -> bool:
    return dtype.kind != "c" and native(dtype) != BCOMPLEX32


@cache
def promote(*dtypes: DType) -> DType:
    """numpy.result_type, made complex. With no types, as for Python scalars, it is complex128."""
    if not dtypes:
        return COMPLEX128
    try:
        common = np.result_type(*map(native, dtypes))
    except TypeError:
        # NumPy has no rule for some of ml_dtypes' pairs, such as bfloat16 with float16.
        return np.result_type(*(np.result_type(COMPLEX64, dtype) for dtype in dtypes))
    if common in COMPLEX_TYPES:
        return common
    if common.kind in "biu":
        return COMPLEX128
    return _MADE_COMPLEX.get(common) or np.result_type(COMPLEX64, common)


def promote_real(*dtypes: DType) -> DType:
    """The type of the parts of promote(*dtypes)."""
    parts = {whole: part for part, whole in _MADE_COMPLEX.items()}
    return parts.get(promote(*dtypes), FLOAT64)


def names(dtypes: frozenset[DType]) -> str:
    return ", ".join(sorted(map(str, dtypes)))


def checked(name: str, dtype: Any, allowed: frozenset[DType]) -> DType:
    """`dtype` in native byte order, or a TypeError if it is not among those allowed."""
    try:
        found = native(np.dtype(dtype))
    except TypeError:
        pass
    else:
        if found in allowed:
            return found
        dtype = found
    raise TypeError(f"{name} must be one of {names(allowed)}, got {dtype}")

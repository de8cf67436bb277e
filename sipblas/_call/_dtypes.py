"""The element types, and which one a result gets."""

from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]


class OnDevice:
    """An array whose memory the CPU cannot read."""


class _Missing:
    """This stands for a type that ml_dtypes has only since 0.7. NumPy's errors quote it."""

    def __init__(self, name: str) -> None:
        self.__name__ = name
        # The tables of types need a key, which no caller's array has.
        self.key: DType = np.dtype([(repr(self), "V4")])

    def __repr__(self) -> str:
        return f"{self.__name__}, which needs an upgrade: pip install 'numpy>=2' 'ml_dtypes>=0.7'"

    def __call__(self, *_: Any) -> NoReturn:
        raise TypeError(f"this installation lacks {self}")


def _half_complex(name: str) -> tuple[Any, DType]:
    scalar: Any = getattr(ml_dtypes, name, _Missing(name))
    return scalar, scalar.key if isinstance(scalar, _Missing) else np.dtype(scalar)


complex32, COMPLEX32 = _half_complex("complex32")
bcomplex32, BCOMPLEX32 = _half_complex("bcomplex32")
_MISSING = {t.key: t for t in (complex32, bcomplex32) if isinstance(t, _Missing)}

FLOAT16: DType = np.dtype(np.float16)
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
COMPLEX64: DType = np.dtype(np.complex64)
COMPLEX128: DType = np.dtype(np.complex128)

REAL_TYPES = frozenset([BFLOAT16, FLOAT16, FLOAT32])
COMPLEX_TYPES = frozenset([COMPLEX32, BCOMPLEX32, COMPLEX64, COMPLEX128])

_PARTS = {COMPLEX32: FLOAT16, BCOMPLEX32: BFLOAT16, COMPLEX64: FLOAT32}


def available(dtype: DType) -> DType:
    """`dtype`, or a TypeError that says what to upgrade for it."""
    if dtype in _MISSING:
        _MISSING[dtype]()
    return dtype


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
def common(*dtypes: DType) -> DType:
    """numpy.result_type. With no types, as for Python scalars, it is float64."""
    try:
        return np.result_type(*map(native, dtypes or [FLOAT64]))
    except TypeError:
        # NumPy has no rule for some of ml_dtypes' pairs, such as bfloat16 with float16.
        return np.result_type(*(np.result_type(FLOAT32, dtype) for dtype in dtypes))


@cache
def promote(*dtypes: DType) -> DType:
    """The common type, made complex. It is a half type only if one of them is a complex half."""
    found = common(*dtypes)
    if found in COMPLEX_TYPES:
        return found
    return COMPLEX128 if found.kind in "biu" else np.result_type(COMPLEX64, found)


@cache
def promote_real(*dtypes: DType) -> DType:
    """The common type if it is a real one of the kernels, or else that of its parts."""
    found = common(*dtypes)
    return found if found in REAL_TYPES else _PARTS.get(promote(found), FLOAT64)


@cache
def is_double(dtype: DType) -> bool:
    """Whether complex64 lacks some of its values."""
    return promote(COMPLEX64, dtype) != COMPLEX64


def in_precision(dtype: DType, precision: DType) -> DType:
    """`precision`, which is real, or its complex type if `dtype` is complex."""
    return precision if is_real(dtype) else promote(precision)


def part_type(record: DType) -> DType | None:
    """Of a record of two adjacent real numbers, in which HDF5 and others store a complex one."""
    if record.names is None or len(record.names) != 2:
        return None
    first, second = (record[name] for name in record.names)
    if not (is_number(first) and is_real(first)):
        return None
    if first != second or record != np.dtype([(name, first) for name in record.names]):
        return None
    real, imaginary = (name.lower() for name in record.names)
    if real.startswith(("im", "q")) or imaginary.startswith("r"):
        raise TypeError(f"a record must have its real part first, got the fields {record.names}")
    return first


def from_parts(part: DType) -> DType | None:
    """The complex type that has such parts, in their byte order."""
    wholes = {own: whole for whole, own in (_PARTS | {COMPLEX128: FLOAT64}).items()}
    whole = wholes.get(native(part))
    if whole is None:
        return None
    return available(whole) if part.isnative else available(whole).newbyteorder()


def names(dtypes: frozenset[DType]) -> str:
    return ", ".join(sorted(map(str, dtypes.difference(_MISSING))))


def checked(name: str, dtype: Any, allowed: frozenset[DType]) -> DType:
    """`dtype` in native byte order, or a TypeError if it is not among those allowed."""
    if isinstance(dtype, str) and dtype in ("complex32", "bcomplex32"):
        dtype = globals()[dtype]
    with suppress(TypeError):
        dtype = found = native(np.dtype(dtype))
        if found in allowed and found not in _MISSING:
            return found
    dtype = _MISSING.get(dtype, dtype) if isinstance(dtype, np.dtype) else dtype
    raise TypeError(f"{name} must be one of {names(allowed)}, got {dtype}")

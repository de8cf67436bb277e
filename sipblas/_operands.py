"""The one place where arguments become arrays: types, broadcasting, `out=` and overlap."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sipblas import _dtypes, _tensors
from sipblas._arrays import empty
from sipblas._dtypes import COMPLEX64, COMPLEX128, COMPLEX_TYPES, Array, DType

Shape = tuple[int, ...]

_WEAK_TYPES = (bool, int, float, complex)
# Deciding overlap exactly can take exponential time; past this effort the input is copied.
_OVERLAP_EFFORT = 10_000


def as_array(name: str, value: Any) -> Array:
    """A numeric array that shares the argument's memory where it has any."""
    if type(value) is np.ndarray:
        array = value
    elif _tensors.is_tensor(value):
        array = _tensors.to_array(name, value)
    elif isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} must not be a masked array: its mask would be ignored")
    else:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if not _dtypes.is_number(array.dtype):
        raise TypeError(f"{name} must hold numbers, got dtype {array.dtype}")
    return array


def as_real_array(name: str, value: Any) -> Array:
    array = as_array(name, value)
    if not _dtypes.is_real(array.dtype):
        raise TypeError(f"{name} must be real, got dtype {array.dtype}")
    return array


def as_scalar(name: str, value: Any) -> complex:
    if type(value) in _WEAK_TYPES:
        return complex(value)
    array = as_array(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be a scalar, got an array of shape {array.shape}")
    return complex(array.astype(COMPLEX128))


def require_ndim(name: str, array: Array, axes: str) -> None:
    """Check that the array has at least the trailing axes listed, as in "m, n"."""
    if array.ndim <= axes.count(","):
        raise ValueError(f"{name} must have shape (..., {axes}), got {array.shape}")


def broadcast(what: str, **shapes: Shape) -> Shape:
    """The shape that the named shapes broadcast to."""
    result: Shape = ()
    for shape in shapes.values():
        if not result:
            result = shape
        elif shape and shape != result:
            width = max(len(shape), len(result))
            padded = ((1,) * (width - len(each)) + each for each in (result, shape))
            pairs = list(zip(*padded, strict=True))
            if any(a != b and 1 not in (a, b) for a, b in pairs):
                listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
                raise ValueError(f"{what} must broadcast together, but {listed}")
            result = tuple(b if a == 1 else a for a, b in pairs)
    return result


def unbroadcast(array: Array, core_ndim: int = 0) -> Array:
    """A view in which leading axes that repeat one value have length 1."""
    if 0 not in array.strides:
        return array
    leading = array.strides[: array.ndim - core_ndim]
    return array[(*(slice(None if stride else 1) for stride in leading), ...)]


class Operands:
    """The inputs of a complex operator, and the precision that they call for."""

    __slots__ = ("arrays", "first", "promoted")

    def __init__(self, **values: Any) -> None:
        self.first = next(iter(values.values()))
        self.arrays = [
            np.array(complex(value)) if type(value) in _WEAK_TYPES else as_array(name, value)
            for name, value in values.items()
        ]
        pairs = zip(self.arrays, values.values(), strict=True)
        self.promoted = _dtypes.promote(*[a.dtype for a, v in pairs if type(v) not in _WEAK_TYPES])

    def result(self, shape: Shape, out: Any, dtype: Any) -> "Result":
        return Result(shape, out, dtype, self.promoted, COMPLEX_TYPES, self.first)

    def precision(self, result: "Result") -> DType:
        """complex128 if the inputs or the result need it; else complex64, the kernels' own."""
        double = max(self.promoted.itemsize, result.array.itemsize) > COMPLEX64.itemsize
        return COMPLEX128 if double else COMPLEX64


class Result:
    """The array that an operator fills, and what the caller gets back for it."""

    __slots__ = ("_as_tensor", "_out", "array")

    def __init__(
        self,
        shape: Shape,
        out: Any,
        dtype: Any,
        default: DType,
        allowed: tuple[DType, ...],
        first_operand: Any,
    ) -> None:
        self._out = out
        if dtype is not None:
            dtype = _dtypes.checked("dtype", _tensors.numpy_dtype(dtype), allowed)
        if out is not None:
            self.array = _checked_out(out, shape, dtype, allowed)
            return
        if dtype is None and default not in allowed:
            raise TypeError(
                f"a result of type {default} is not supported: "
                f"choose one of {', '.join(map(str, allowed))} with dtype="
            )
        dtype = default if dtype is None else dtype
        self._as_tensor = _tensors.is_tensor(first_operand)
        if self._as_tensor:
            _tensors.check_result_type(dtype)
        self.array = empty(shape, dtype)

    def protect(self, array: Array, *, elementwise: bool = False) -> Array:
        """The input, or a copy if filling the result could change it before it is read.

        An `elementwise` input is read just before the same place is written, so it may be `out`.
        """
        if self._out is None or not np.may_share_memory(array, self.array, _OVERLAP_EFFORT):
            return array
        if elementwise and _layout(array) == _layout(self.array):
            return array
        return np.broadcast_to(unbroadcast(array).copy(), array.shape)

    def finish(self) -> Any:
        if self._out is None:
            return _tensors.from_array(self.array) if self._as_tensor else self.array
        if _tensors.is_tensor(self._out):
            _tensors.mark_written(self._out, self.array)
        return self._out


def _layout(array: Array) -> Sequence[object]:
    return array.__array_interface__["data"][0], array.shape, array.strides, array.itemsize


def _checked_out(out: Any, shape: Shape, dtype: DType | None, allowed: tuple[DType, ...]) -> Array:
    if not (isinstance(out, np.ndarray) or _tensors.is_tensor(out)):
        raise TypeError(f"out must be an array or a tensor, got {type(out).__name__}")
    array = as_array("out", out)
    found = array.dtype
    if found not in allowed:
        found = _dtypes.checked("the dtype of out", found, allowed)
    if dtype is not None and dtype != found:
        raise TypeError(f"out must have the dtype asked for, {dtype}, got {found}")
    if array.shape != shape:
        raise ValueError(f"out must have the result's shape, {shape}, got {array.shape}")
    flags = array.flags
    if not flags.forc and _overlaps_itself(array):
        raise ValueError(f"out must not overlap itself, got strides {array.strides} for {shape}")
    if not flags.writeable:
        raise ValueError("out must be writable, got a read-only array")
    return array


def _overlaps_itself(array: Array) -> bool:
    # Two elements differ first on some axis; shift both so that one is at index 0 there.
    for axis, length in enumerate(array.shape):
        rest = array[(0,) * axis]
        if length > 1 and np.shares_memory(rest[:1], rest[1:]):
            return True
    return False

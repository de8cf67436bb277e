"""For operators that work along axes of the caller's choice, on the arrays themselves."""

from typing import Any

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_index
from sipblas._call._dtypes import Array, Shape
from sipblas._call._slices import SCAN_PIECE, blocks

_MOST_AXES = 64
# Factors within this range leave float32 space for their products and sums.
_LEAST_PEAK, _GREATEST_PEAK = 1e-30, 1e30


def as_axis(value: Any, ndim: int, name: str = "axis") -> int:
    axis = as_index(name, value)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(f"{name} must be one of the {ndim} axes of x, got {axis}")
    return axis % ndim


def as_integers(name: str, value: Any) -> list[int]:
    """From one, or from a sequence."""
    several = isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) == 1
    if several and len(value[: _MOST_AXES + 1]) > _MOST_AXES:
        raise ValueError(f"{name} must have at most {_MOST_AXES} entries, one for each axis")
    return [as_index(name, each) for each in (value if several else [value])]


def as_axes(value: Any, ndim: int, name: str = "axis") -> list[int]:
    axes = [as_axis(each, ndim, name) for each in as_integers(name, value)]
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name} must not repeat an axis, got {value}")
    return axes


def with_length(shape: Shape, axis: int, length: int) -> Shape:
    return *shape[:axis], length, *shape[axis + 1 :]


def collapsed(shape: Shape, axes: list[int]) -> Shape:
    """With length 1 along those axes."""
    return tuple([1 if i in axes else n for i, n in enumerate(shape)])


def with_rank(array: Array, ndim: int) -> Array:
    return array.reshape((1,) * (ndim - array.ndim) + array.shape)


def needs_double(factors: Array) -> bool:
    """Whether float32 lacks the range for the largest of a window's or a filter's values."""
    if not _dtypes.is_double(factors.dtype):
        return False
    peak = max(
        (abs(factors[index]).max() for index in blocks(factors.shape, SCAN_PIECE)), default=0
    )
    return bool(0 < float(peak) < _LEAST_PEAK or _GREATEST_PEAK < float(peak) < np.inf)


class NativeOrder:
    """Lets kernels write to a result in either byte order."""

    def __init__(self, result: Array) -> None:
        self._result = result

    def __enter__(self) -> Array:
        dtype = self._result.dtype
        return self._result if dtype.isnative else self._result.view(dtype.newbyteorder())

    def __exit__(self, *error: object) -> None:
        if not self._result.dtype.isnative:
            self._result.byteswap(inplace=True)

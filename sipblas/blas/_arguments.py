"""How `scipy.linalg.blas` reads its arguments: conversion, offsets, increments and overwriting."""

import operator
from typing import Any

import numpy as np

from sipblas import _dtypes, _tensors
from sipblas._conversions import cast
from sipblas._dtypes import COMPLEX32, COMPLEX_TYPES, Array, DType, Shape
from sipblas._operands import Result, as_array, as_flag, broadcast, unbroadcast


def converted(name: str, value: Any, dtype: DType) -> Array:
    array = as_array(name, value)
    if array.dtype == dtype:
        return array
    return np.broadcast_to(cast(unbroadcast(array), dtype), array.shape)


def is_whole(x: Any, n: Any, offset: Any, increment: Any) -> bool:
    """Whether the arguments pick all of a complex32 vector, which then needs no other check."""
    return (
        n is None
        and type(offset) is type(increment) is int
        and (offset, increment) == (0, 1)
        and type(x) is np.ndarray
        and x.dtype is COMPLEX32
        and x.ndim == 1
    )


def as_matrix(name: str, value: Any) -> Any:
    """A vector is a column."""
    array = as_array(name, value)
    if array.ndim > 2:
        raise ValueError(
            f"{name} must be one matrix, got shape {array.shape}: use a batched routine"
        )
    return (
        value if array.ndim == 2 else (value if _tensors.is_tensor(value) else array).reshape(-1, 1)
    )


def _integer(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None


def _steps(name: str, offset: Any, increment: Any) -> tuple[int, int]:
    offset, increment = _integer(f"off{name}", offset), _integer(f"inc{name}", increment)
    if offset < 0:
        raise ValueError(f"off{name} must not be negative, got {offset}")
    if increment == 0:
        raise ValueError(f"inc{name} must not be 0")
    return offset, increment


def _span(n: int, offset: int, increment: int) -> int:
    return offset + (n - 1) * abs(increment) + 1 if n else offset


def default_count(n: Any, x: Array, offx: Any, incx: Any) -> int:
    if n is not None:
        if _integer("n", n) < 0:
            raise ValueError(f"n must not be negative, got {n}")
        return int(n)
    offset, increment = _steps("x", offx, incx)
    return max(x.size - offset, 0) // abs(increment)


def elements(name: str, array: Array, n: int, offset: Any, increment: Any) -> Array:
    """The n elements that BLAS visits, in its order. More axes count in Fortran order."""
    offset, increment = _steps(name, offset, increment)
    end = _span(n, offset, increment)
    if end > array.size or offset >= max(array.size, 1):
        raise ValueError(
            f"{name} must have {max(end, offset + 1)} elements for n={n}, off{name}={offset} and "
            f"inc{name}={increment}, got {array.size}"
        )
    return array.reshape(-1, order="F")[offset : end : abs(increment)][
        :: 1 if increment > 0 else -1
    ]


class Updated:
    """An argument that is also the result: itself if it may be overwritten, else a copy."""

    def __init__(
        self, name: str, value: Any, dtype: DType, overwrite: Any, product: Shape | None = None
    ) -> None:
        array = as_array(name, value)
        shape = array.shape
        if product is not None:
            shape = broadcast("the shapes", **{"the product": product, name: shape})
        in_place = (
            as_flag(f"overwrite_{name}", overwrite)
            and (isinstance(value, np.ndarray) or _tensors.is_tensor(value))
            and _dtypes.native(array.dtype) == dtype
            and array.flags.writeable
            and array.shape == shape
        )
        self._name = name
        self._flat: Array | None = None
        self._result = Result(
            shape, value if in_place else None, dtype, dtype, COMPLEX_TYPES, value
        )
        self.array = self._result.array
        if not in_place:
            cast(np.broadcast_to(array, shape), dtype, out=self.array)

    @staticmethod
    def zeros(name: str, n: int, offset: Any, increment: Any, like: Any) -> Any:
        """The shortest vector that holds those elements."""
        vector = np.zeros(_span(n, *_steps(name, offset, increment)), COMPLEX32)
        return _tensors.from_array(vector) if _tensors.is_tensor(like) else vector

    def elements(self, n: int, offset: Any, increment: Any) -> Array:
        self._flat = self.array.reshape(-1, order="F")
        return elements(self._name, self._flat, n, offset, increment)

    @staticmethod
    def protect(x: Array, y: Array) -> Array:
        """x, or a copy if updating y could change it before it is read."""
        return Result(y.shape, y, None, y.dtype, COMPLEX_TYPES, y).protect(x, elementwise=True)

    def finish(self) -> Any:
        if self._flat is not None and not np.may_share_memory(self._flat, self.array):
            self.array[...] = self._flat.reshape(self.array.shape, order="F")
        return self._result.finish()

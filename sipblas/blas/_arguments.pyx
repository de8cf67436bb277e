"""How `scipy.linalg.blas` reads its arguments: conversion, offsets, increments and overwriting."""

import numpy as np

cimport cython
cimport numpy as cnp

from sipblas._call._arguments cimport as_flag, as_index, as_stored

from sipblas._call import _checks, _dtypes, _tensors, _wrapped
from sipblas._call._arguments import broadcast, unbroadcast
from sipblas._elementwise._conversions import cast

cnp.import_array()


def converted(str name, value, dtype):
    array = as_stored(name, value)
    if array.descr is dtype or array.descr == dtype:
        return array
    return np.broadcast_to(cast(unbroadcast(array), dtype), np.shape(array))


def as_matrix(str name, value):
    """A vector is a column."""
    array = as_stored(name, value)
    if array.ndim > 2:
        raise ValueError(
            f"{name} must be one matrix, got shape {np.shape(array)}: use a batched routine"
        )
    if array.ndim == 2:
        return value
    return (value if _tensors.is_tensor(value) else _wrapped.like(value, array)).reshape(-1, 1)


cdef (Py_ssize_t, Py_ssize_t) steps(str name, offset, increment) except *:
    cdef Py_ssize_t start = as_index("offx" if name == "x" else "offy", offset)
    cdef Py_ssize_t step = as_index("incx" if name == "x" else "incy", increment)
    if start < 0:
        raise ValueError(f"off{name} must not be negative, got {start}")
    if step == 0:
        raise ValueError(f"inc{name} must not be 0")
    return start, step


cdef object span(n, offset, increment):
    """In Python's integers, which cannot wrap."""
    return offset + (n - 1) * abs(increment) + 1 if n else offset


def default_count(n, cnp.ndarray x, offx, incx):
    if n is not None:
        if as_index("n", n) < 0:
            raise ValueError(f"n must not be negative, got {n}")
        return int(n)
    start, step = steps("x", offx, incx)
    return max(cnp.PyArray_SIZE(x) - start, 0) // abs(step)


cpdef elements(str name, cnp.ndarray array, Py_ssize_t n, offset, increment):
    """The n elements that BLAS visits, in its order. More axes count in Fortran order."""
    cdef Py_ssize_t start, step, size = cnp.PyArray_SIZE(array)
    start, step = steps(name, offset, increment)
    if array.ndim == 1 and n == size and start == 0 and step == 1:
        return array
    end = span(n, start, step)
    if end > size or start >= max(size, 1):
        raise ValueError(
            f"{name} must have {max(end, <object>start + 1)} elements for n={n}, "
            f"off{name}={start} and inc{name}={step}, got {size}"
        )
    return array.reshape(-1, order="F")[start:end:abs(step)][::1 if step > 0 else -1]


def zeros(str name, n, offset, increment, like):
    """The shortest vector that holds those elements."""
    start, step = steps(name, offset, increment)
    vector = np.zeros(span(n, start, step), _dtypes.available(_dtypes.COMPLEX32))
    return _wrapped.like(like, vector)


@cython.final
cdef class Updated:
    """An argument that is also the result: itself if it may be overwritten, else a copy."""

    cdef readonly cnp.ndarray array
    cdef cnp.ndarray flat
    cdef str name
    cdef object value
    cdef bint in_place, is_tensor

    def __init__(self, str name, value, dtype, overwrite, tuple product=None):
        cdef cnp.ndarray array = as_stored(name, value)
        self.name, self.value, self.array = name, value, array
        self.is_tensor = not cnp.PyArray_Check(value) and _tensors.is_tensor(value)
        if product is not None:
            shape = broadcast("the shapes", **{"the product": product, name: np.shape(array)})
            array = array if shape == np.shape(array) else np.broadcast_to(array, shape)
        self.in_place = (
            as_flag("overwrite_c" if name == "c" else "overwrite_y", overwrite)
            and (cnp.PyArray_Check(value) or self.is_tensor or isinstance(value, _wrapped.Wrapped))
            and cnp.PyArray_ISWRITEABLE(array)
            and (array.descr is dtype or _dtypes.native(array.descr) == dtype)
        )
        if not self.in_place:
            self.array = cast(array, dtype)
        elif not cnp.PyArray_ISONESEGMENT(array):
            _checks.require_no_self_overlap(array)

    def elements(self, n, offset, increment):
        if self.array.ndim == 1:
            return elements(self.name, self.array, n, offset, increment)
        self.flat = self.array.reshape(-1, order="F")
        return elements(self.name, self.flat, n, offset, increment)

    def finish(self):
        if self.flat is not None and not np.may_share_memory(self.flat, self.array):
            self.array[...] = self.flat.reshape(np.shape(self.array), order="F")
        if not self.in_place:
            return _wrapped.like(self.value, self.array)
        if self.is_tensor:
            _tensors.mark_written(self.value, self.array)
        return self.value

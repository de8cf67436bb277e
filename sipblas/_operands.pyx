"""The one place where arguments become arrays: types, broadcasting, `out=` and overlap.

It is compiled because, on a small batch, these checks take longer than the arithmetic.
"""

import numpy as np
from numpy.ma import MaskedArray

cimport numpy as cnp

from sipblas._arrays cimport are_far_apart, empty, is_same_view
from sipblas._kernels cimport Size

from sipblas import _dtypes, _tensors

from sipblas._dtypes import COMPLEX64, COMPLEX128, COMPLEX_TYPES, is_number, promote

cnp.import_array()

# Deciding overlap exactly can take exponential time; past this effort the input is copied.
OVERLAP_EFFORT = 10_000


cdef bint is_weak(value) noexcept:
    return type(value) in (int, float, complex, bool)


cdef int refuse_device_array(str name, value) except -1:
    if isinstance(value, _dtypes.OnDevice):
        raise TypeError(
            f"{name} must be on the CPU, got a DeviceArray: use the operators of sipblas.acl, "
            "or copy it here with sipblas.acl.asnumpy"
        )
    return 0


cpdef cnp.ndarray as_array(str name, value):
    """A numeric array that shares the argument's memory where it has any."""
    cdef cnp.ndarray array
    if cnp.PyArray_CheckExact(value):
        array = <cnp.ndarray>value
    elif _tensors.is_tensor(value):
        array = _tensors.to_array(name, value)
    elif isinstance(value, MaskedArray):
        raise TypeError(f"{name} must not be a masked array: its mask would be ignored")
    else:
        refuse_device_array(name, value)
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if not is_number(array.descr):
        raise TypeError(f"{name} must hold numbers, got dtype {array.descr}")
    return array


def as_real_array(str name, value):
    array = as_array(name, value)
    if not _dtypes.is_real(array.descr):
        raise TypeError(f"{name} must be real, got dtype {array.descr}")
    return array


def as_scalar(str name, value):
    if is_weak(value):
        try:
            return complex(value)
        except OverflowError:
            raise ValueError(
                f"{name} must fit double precision, got an integer of {value.bit_length()} bits"
            ) from None
    array = as_array(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be a scalar, got an array of shape {np.shape(array)}")
    return complex(array.astype(COMPLEX128))


def as_flag(str name, value):
    if not isinstance(value, (int, np.bool_, np.integer)):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def require_ndim(str name, array, str axes):
    """Check that the array has at least the trailing axes listed, as in "m, n"."""
    if array.ndim <= axes.count(","):
        raise ValueError(f"{name} must have shape (..., {axes}), got {array.shape}")


def broadcast(str what, **shapes):
    """The shape that the named shapes broadcast to."""
    cdef list result = []
    cdef tuple shape
    cdef Size axis
    for shape in shapes.values():
        for axis in range(-1, -len(shape) - 1, -1):
            if -axis > len(result):
                result.insert(0, shape[axis])
            elif result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] != 1 and shape[axis] != result[axis]:
                listed = ", ".join([f"{name} has {each}" for name, each in shapes.items()])
                raise ValueError(f"{what} must broadcast together, but {listed}")
    return tuple(result)


def unbroadcast(array, int core_ndim=0):
    """A view in which leading axes that repeat one value have length 1."""
    leading = array.strides[:array.ndim - core_ndim]
    return array[(*[slice(None if stride else 1) for stride in leading], ...)]


cdef class Operands:
    """The inputs of a complex operator, and the precision that they call for."""

    cdef readonly list arrays
    cdef readonly cnp.dtype promoted
    cdef object first

    def __init__(self, **values):
        self.arrays, dtypes = [], []
        for name, value in values.items():
            if not self.arrays:
                self.first = value
            if is_weak(value):
                self.arrays.append(np.array(as_scalar(name, value)))
            else:
                array = as_array(name, value)
                self.arrays.append(array)
                dtypes.append(array.descr)
        self.promoted = promote(*dtypes)

    def result(self, tuple shape, out, dtype):
        return Result(shape, out, dtype, self.promoted, COMPLEX_TYPES, self.first)

    def precision(self, Result result):
        """complex128 if the inputs or the result need it; else complex64, the kernels' own."""
        return COMPLEX128 if max(self.promoted.itemsize, result.array.descr.itemsize) > 8 \
            else COMPLEX64


cdef class Result:
    """The array that an operator fills, and what the caller gets back for it."""

    cdef readonly cnp.ndarray array
    cdef object out
    cdef bint as_tensor

    def __init__(self, tuple shape, out, dtype, default, allowed, first_operand):
        self.out = out
        model = first_operand if out is None else out
        self.as_tensor = not cnp.PyArray_Check(model) and _tensors.is_tensor(model)
        if dtype is not None:
            dtype = _dtypes.checked("dtype", _tensors.numpy_dtype(dtype), allowed)
        if out is not None:
            self.array = checked_out(out, shape, dtype, allowed)
            return
        if dtype is None and default not in allowed:
            raise TypeError(
                f"a result of type {default} is not supported: "
                f"choose one of {_dtypes.names(allowed)} with dtype="
            )
        dtype = default if dtype is None else dtype
        if self.as_tensor:
            _tensors.check_result_type(dtype)
        self.array = empty(shape, dtype)

    def protect(self, cnp.ndarray array, *, bint elementwise=False):
        """The input, or a copy if filling the result could change it before it is read.

        An `elementwise` input is read just before the same place is written, so it may be `out`.
        """
        if (
            self.out is None
            or are_far_apart(array, self.array)
            or (elementwise and is_same_view(array, self.array))
            or not np.may_share_memory(array, self.array, OVERLAP_EFFORT)
        ):
            return array
        return np.broadcast_to(unbroadcast(array).copy(), np.shape(array))

    def finish(self):
        if self.out is None:
            return _tensors.from_array(self.array) if self.as_tensor else self.array
        if self.as_tensor:
            _tensors.mark_written(self.out, self.array)
        return self.out


cpdef int require_fit(tuple actual_shape, found, tuple shape, dtype, allowed) except -1:
    """Check the shape and the type of `out` against the result's."""
    if found not in allowed:
        found = _dtypes.checked("the dtype of out", found, allowed)
    if dtype is not None and dtype != found:
        raise TypeError(f"out must have the dtype asked for, {dtype}, got {found}")
    if actual_shape != shape:
        raise ValueError(f"out must have the result's shape, {shape}, got {actual_shape}")
    return 0


cdef cnp.ndarray checked_out(out, tuple shape, dtype, allowed):
    if not (cnp.PyArray_Check(out) or _tensors.is_tensor(out)):
        refuse_device_array("out", out)
        raise TypeError(f"out must be an array or a tensor, got {type(out).__name__}")
    array = as_array("out", out)
    require_fit((<object>array).shape, array.descr, shape, dtype, allowed)
    if not cnp.PyArray_ISONESEGMENT(array) and overlaps_itself(array):
        raise ValueError(
            f"out must not overlap itself, got strides {(<object>array).strides} for {shape}"
        )
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("out must be writable, got a read-only array")
    return array


cdef bint overlaps_itself(array) except -1:
    # Two elements differ first on some axis; shift both so that one is at index 0 there.
    for axis, length in enumerate(array.shape):
        rest = array[(0,) * axis]
        if length > 1 and np.shares_memory(rest[:1], rest[1:]):
            return True
    return False

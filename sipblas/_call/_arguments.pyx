"""One argument at a time: an array, a scalar, a flag."""

import sys
from itertools import zip_longest

import numpy as np
from numpy.ma import MaskedArray

cimport numpy as cnp
from cpython.number cimport PyNumber_AsSsize_t

from sipblas._call._arrays cimport format_of
from sipblas.kernels.common.types cimport OTHER_FORMAT

from sipblas._call import _dtypes, _tensors
from sipblas._call._wrapped import unwrapped

cnp.import_array()

cdef dict transpositions = {
    key: code for code, letter in enumerate("NTC") for key in (code, letter, letter.lower())
}


cdef int refuse_device_array(str name, value) except -1:
    if isinstance(value, _dtypes.OnDevice):
        raise TypeError(
            f"{name} must be on the CPU, got a DeviceArray: use the operators of sipblas.acl, "
            "or copy it here with sipblas.acl.asnumpy"
        )
    return 0


cpdef cnp.ndarray as_array(str name, value):
    """A numeric array that shares the argument's memory where it has any."""
    cdef cnp.ndarray array = as_any_array(name, value)
    if format_of(array.descr) != OTHER_FORMAT or _dtypes.is_number(array.descr):
        return array
    part = _dtypes.part_type(array.descr)
    whole = None if part is None else _dtypes.from_parts(part)
    if whole is None:
        advice = "" if part is None else "; from_iq reads pairs of integers"
        raise TypeError(f"{name} must hold numbers, got dtype {array.descr}{advice}")
    return array.view(whole)


cpdef cnp.ndarray as_stored(str name, value):
    """As `as_array`, but a `sipblas.Array` gives what it stores, which may be in a half type."""
    # A call of Python would be a tenth of a short routine's time.
    return as_array(name, value if cnp.PyArray_Check(value) else unwrapped(value))


cdef cnp.ndarray as_any_array(str name, value):
    cdef cnp.ndarray array
    if cnp.PyArray_CheckExact(value):
        array = <cnp.ndarray>value
    elif _tensors.is_tensor(value):
        array = _tensors.to_array(name, value)
    elif isinstance(value, MaskedArray):
        raise TypeError(f"{name} must not be a masked array: its mask would be ignored")
    elif isinstance(value, getattr(sys.modules.get("jax.core"), "Tracer", ())):
        raise TypeError(
            f"{name} must be an array with values, got one that JAX is tracing: call sipblas "
            "outside jax.jit, jax.vmap and jax.grad, or through jax.pure_callback"
        )
    else:
        refuse_device_array(name, value)
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    return array


def as_real_array(str name, value):
    array = as_array(name, value)
    if not _dtypes.is_real(array.descr):
        raise TypeError(f"{name} must be real, got dtype {array.descr}")
    return array


cpdef double complex as_scalar(str name, value) except *:
    if is_weak(value):
        try:
            return <double complex>value if type(value) is complex else <double>value
        except OverflowError:
            raise ValueError(
                f"{name} must fit double precision, got an integer of {value.bit_length()} bits"
            ) from None
    array = as_array(name, value)
    if array.ndim:
        raise ValueError(f"{name} must be a scalar, got an array of shape {np.shape(array)}")
    return complex(array.astype(_dtypes.COMPLEX128))


cpdef bint as_flag(str name, value) except -1:
    if not isinstance(value, int) and not isinstance(value, (np.bool_, np.integer)):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return value


cpdef Py_ssize_t as_index(str name, value) except? -1:
    try:
        return PyNumber_AsSsize_t(value, OverflowError)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    except OverflowError:
        raise ValueError(f"{name} must fit 64 bits, got {value}") from None


cpdef int as_transposition(str name, value) except -1:
    """0, 1 or 2, as in SciPy."""
    if isinstance(value, (str, int)) or isinstance(value, np.integer):
        code = transpositions.get(value)
        if code is not None:
            return code
    raise ValueError(f'{name} must be "N", "T", "C", 0, 1 or 2, got {value!r}')


def broadcast(str what, **shapes):
    """The shape that the named shapes broadcast to. NumPy's function stops at 32 axes."""
    axes = zip_longest(*map(reversed, shapes.values()), fillvalue=1)
    lengths = [set(each) - {1} for each in axes]
    if any([len(each) > 1 for each in lengths]):
        listed = ", ".join([f"{name} has {each}" for name, each in shapes.items()])
        raise ValueError(f"{what} must broadcast together, but {listed}")
    return tuple([max(each, default=1) for each in reversed(lengths)])


def unbroadcast(array):
    """A view in which axes that repeat one value have length 1."""
    return array[(*[slice(None if stride else 1) for stride in array.strides], ...)]

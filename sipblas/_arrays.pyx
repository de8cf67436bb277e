"""NumPy arrays as the kernels see them."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF

from sipblas._kernels cimport (BCOMPLEX32, BFLOAT16, COMPLEX32, COMPLEX64, FLOAT16, FLOAT32,
                               IQ_INT8, IQ_INT16, IQ_UINT8, SWAPPED_BCOMPLEX32, SWAPPED_COMPLEX32,
                               SWAPPED_COMPLEX64, SWAPPED_IQ_INT16, Size, round_up)

from sipblas import _dtypes

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    cnp.ndarray PyArray_NewFromDescr(PyTypeObject *, cnp.dtype, int, cnp.npy_intp *,
                                     cnp.npy_intp *, void *, int, void *)

cdef enum:
    MAX_NDIM = 64
    ALIGNMENT = 64
    # Smaller results are not worth the time that aligning them takes.
    ALIGNED_FROM = 4096

cdef dict formats = {
    _dtypes.COMPLEX64: COMPLEX64,
    _dtypes.COMPLEX32: COMPLEX32,
    _dtypes.BCOMPLEX32: BCOMPLEX32,
    _dtypes.FLOAT32: FLOAT32,
    _dtypes.FLOAT16: FLOAT16,
    _dtypes.BFLOAT16: BFLOAT16,
}

# What `scale` reads: whole numbers by their type, and pairs by the type of one part.
cdef dict source_formats = {
    **formats,
    _dtypes.COMPLEX64.newbyteorder(): SWAPPED_COMPLEX64,
    _dtypes.COMPLEX32.newbyteorder(): SWAPPED_COMPLEX32,
    _dtypes.BCOMPLEX32.newbyteorder(): SWAPPED_BCOMPLEX32,
}
cdef dict pair_formats = {
    np.dtype(np.int8): IQ_INT8,
    np.dtype(np.uint8): IQ_UINT8,
    np.dtype(np.int16): IQ_INT16,
    np.dtype(np.int16).newbyteorder(): SWAPPED_IQ_INT16,
    _dtypes.FLOAT16: COMPLEX32,
    _dtypes.FLOAT16.newbyteorder(): SWAPPED_COMPLEX32,
    _dtypes.FLOAT32: COMPLEX64,
    _dtypes.FLOAT32.newbyteorder(): SWAPPED_COMPLEX64,
}
SOURCE_TYPES, PAIR_TYPES = frozenset(source_formats), frozenset(pair_formats)


cdef int source_format_of(cnp.ndarray array, bint pairs) except -1:
    return (pair_formats if pairs else source_formats)[array.descr]


cdef int format_of(cnp.ndarray array) except -2:
    """The kernels' name for the array's type, or -1 if they cannot read it."""
    return formats.get(array.descr, -1)


def kernels_read(*arrays):
    for array in arrays:
        if format_of(array) < 0:
            return False
    return True


cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype):
    """Like numpy.empty, but aligned to a cache line when large."""
    cdef cnp.npy_intp[MAX_NDIM] lengths
    cdef double size = dtype.itemsize
    cdef int axis, ndim = len(shape)
    if ndim > MAX_NDIM:
        raise ValueError(f"the result must have at most {MAX_NDIM} axes, got {ndim}")
    for axis in range(ndim):
        lengths[axis] = shape[axis]
        size *= lengths[axis]
    if size >= 2.0**53:
        raise MemoryError(f"cannot allocate {size:.0f} bytes for an array of shape {shape}")
    if size < ALIGNED_FROM:
        return new_array(ndim, lengths, dtype, NULL)
    cdef cnp.npy_intp room = <Size>size + ALIGNMENT
    cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &room, cnp.NPY_UINT8, False)
    array = new_array(ndim, lengths, dtype, <char *>round_up(<Size>memory.data, ALIGNMENT))
    cnp.set_array_base(array, memory)
    return array


cdef cnp.ndarray new_array(int ndim, cnp.npy_intp *lengths, cnp.dtype dtype, char *data):
    Py_INCREF(dtype)  # NumPy takes this reference over
    return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, lengths, NULL, data,
                                cnp.NPY_ARRAY_CARRAY if data else 0, NULL)

# cython: boundscheck=False, wraparound=False
"""New arrays, and the kernels' names for NumPy's types."""

cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF

cimport sipblas.kernels.common.types as types
from sipblas.kernels.common.types cimport OTHER_FORMAT, Size, round_up

from sipblas._call import _dtypes

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    cnp.ndarray PyArray_NewFromDescr(PyTypeObject *, cnp.dtype, int, const Size *, const Size *,
                                     void *, int, void *)

cdef enum:
    MAX_NDIM = 64
    ALIGNMENT = 64
    # Smaller results are not worth the time that aligning them takes.
    ALIGNED_FROM = 4096

cdef dict formats = {
    _dtypes.COMPLEX64: types.COMPLEX64,
    _dtypes.COMPLEX32: types.COMPLEX32,
    _dtypes.BCOMPLEX32: types.BCOMPLEX32,
    _dtypes.FLOAT32: types.FLOAT32,
    _dtypes.FLOAT16: types.FLOAT16,
    _dtypes.BFLOAT16: types.BFLOAT16,
    _dtypes.FLOAT32.newbyteorder(): types.SWAPPED_FLOAT32,
    _dtypes.FLOAT16.newbyteorder(): types.SWAPPED_FLOAT16,
    _dtypes.BFLOAT16.newbyteorder(): types.SWAPPED_BFLOAT16,
    _dtypes.COMPLEX64.newbyteorder(): types.SWAPPED_COMPLEX64,
    _dtypes.COMPLEX32.newbyteorder(): types.SWAPPED_COMPLEX32,
    _dtypes.BCOMPLEX32.newbyteorder(): types.SWAPPED_BCOMPLEX32,
    _dtypes.COMPLEX128: types.COMPLEX128,
    _dtypes.FLOAT64: types.FLOAT64,
}
cdef tuple dtypes = tuple(map({v: k for k, v in formats.items()}.get, range(OTHER_FORMAT)))
cdef int index
for index in range(USUAL_FORMATS):
    usual_types[index] = <void *>dtypes[index]


cdef int look_up_format(cnp.dtype dtype) except -1:
    return formats.get(dtype, OTHER_FORMAT)


cdef cnp.dtype dtype_of(int format):
    return <cnp.dtype>dtypes[format]


cdef cnp.ndarray view_at(char *data, cnp.dtype dtype, int ndim, const Size *shape,
                         const Size *strides):
    """Without `data` it is a new array, and without `strides` it is contiguous."""
    Py_INCREF(dtype)  # NumPy takes this reference over
    return PyArray_NewFromDescr(&PyArray_Type, dtype, ndim, shape, strides, data,
                                cnp.NPY_ARRAY_WRITEABLE if data else 0, NULL)


cdef cnp.ndarray allocate(int ndim, const Size *shape, cnp.dtype dtype):
    """Like numpy.empty, but aligned to a cache line when large."""
    cdef double size = dtype.itemsize
    cdef int axis
    if ndim > MAX_NDIM:
        raise ValueError(f"the result must have at most {MAX_NDIM} axes, got {ndim}")
    for axis in range(ndim):
        size *= shape[axis]
    if size < ALIGNED_FROM:
        return view_at(NULL, dtype, ndim, shape, NULL)
    cdef cnp.npy_intp padded = <Size>min(size, 2.0**60) + ALIGNMENT
    cdef cnp.ndarray memory
    try:
        memory = cnp.PyArray_EMPTY(1, &padded, cnp.NPY_UINT8, False)
    except MemoryError:
        raise MemoryError(
            f"cannot allocate {size / 2**30:.3g} GiB for an array of shape "
            f"{tuple([shape[axis] for axis in range(ndim)])} and type {dtype}"
        ) from None
    array = view_at(<char *>round_up(<Size>memory.data, ALIGNMENT), dtype, ndim, shape, NULL)
    cnp.set_array_base(array, memory)
    return array


cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype):
    cdef Size[MAX_NDIM] lengths
    cdef int axis
    for axis in range(min(len(shape), MAX_NDIM)):
        lengths[axis] = shape[axis]
    return allocate(len(shape), lengths, dtype)


def view_of_tensor(tensor, cnp.dtype dtype):
    """Of a dense tensor's memory, whatever its flags. It is valid only while the tensor is.

    `Tensor.numpy` would forbid the program to resize the tensor ever after.
    """
    cdef Size[MAX_NDIM] shape, strides
    cdef int axis = 0
    cdef tuple steps = tensor.stride()
    if len(steps) > MAX_NDIM:
        raise ValueError(f"a tensor must have at most {MAX_NDIM} axes, got {len(steps)}")
    for length, stride in zip(tensor.shape, steps):
        shape[axis], strides[axis] = length, stride * dtype.itemsize
        axis += 1
    return view_at(<char *><size_t>tensor.data_ptr(), dtype, axis, shape, strides)


def frames(cnp.ndarray array, Size count, Size hop, Size length):
    """A view whose last two axes are `count` stretches of the array's last, `hop` apart."""
    cdef Size[MAX_NDIM + 1] shape, strides
    cdef int axis, last = array.ndim - 1
    for axis in range(array.ndim):
        shape[axis], strides[axis] = array.shape[axis], array.strides[axis]
    shape[last], shape[last + 1], strides[last + 1] = count, length, strides[last]
    strides[last] *= hop
    view = view_at(array.data, array.descr, last + 2, shape, strides)
    cnp.set_array_base(view, array)
    return view

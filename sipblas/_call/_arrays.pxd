cimport numpy as cnp
from cpython.object cimport PyObject

from sipblas._call._operands cimport Operand, Operands
from sipblas.kernels.common.types cimport Size, View

cdef enum:
    USUAL_FORMATS = 6  # those that kernels both read and write


# NumPy's own accessors, for an array that someone else keeps alive. Counting references to it
# would take much of the time of a small call.
cdef extern from "numpy/arrayobject.h":
    ctypedef struct Array "PyArrayObject":
        pass

    char *data_of "PyArray_BYTES"(Array *)
    void *type_of "PyArray_DESCR"(Array *)
    Size itemsize_of "PyArray_ITEMSIZE"(Array *)
    int ndim_of "PyArray_NDIM"(Array *)
    Size *shape_of "PyArray_DIMS"(Array *)
    Size *strides_of "PyArray_STRIDES"(Array *)

cdef void *usual_types[USUAL_FORMATS]
cdef int look_up_format(cnp.dtype dtype) except -1
cdef cnp.dtype dtype_of(int format)
cdef cnp.ndarray allocate(int ndim, const Size *shape, cnp.dtype dtype)
cdef cnp.ndarray view_at(char *data, cnp.dtype dtype, int ndim, const Size *shape,
                         const Size *strides)
cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype)


cdef inline int format_of(cnp.dtype dtype) except -1:
    # Nearly every array has the very object, which is quicker to find than an equal one.
    cdef int format
    for format in range(USUAL_FORMATS):
        if usual_types[format] == <void *>dtype:
            return format
    return look_up_format(dtype)


cdef inline cnp.ndarray array_of(const Operand *operand, int ndim, const Size *size):
    """With the axes of the call that are longer than 1. It is valid only while the loop runs."""
    cdef Size[64] shape, strides
    cdef int axis, kept = 0
    for axis in range(ndim):
        if size[axis] != 1:
            shape[kept], strides[kept] = size[axis], operand.stride[axis]
            kept += 1
    return view_at(operand.data, <cnp.dtype>operand.dtype, kept, shape, strides)


cdef inline int line_up(Operands *o, tuple arrays, int ndim) except -1:
    """Describe the first `ndim` axes of arrays that broadcast to the first of them."""
    cdef cnp.ndarray array
    cdef Operand *operand
    cdef int i, axis
    o.count, o.results, o.ndim, o.core_ndim, o.workers = len(arrays), 1, ndim, 0, 0
    for i, array in enumerate(arrays):
        operand = &o.operand[i]
        operand.data, operand.dtype = array.data, <PyObject *>type_of(<Array *>array)
        operand.format, operand.itemsize = format_of(array.descr), cnp.PyArray_ITEMSIZE(array)
        operand.core, operand.real, operand.conj = 0, False, False
        for axis in range(ndim):
            operand.stride[axis] = array.strides[axis] if array.shape[axis] != 1 else 0
            if i == 0:
                o.size[axis] = array.shape[axis]
    return 0


cdef inline View rows_of(cnp.ndarray array, Size stride) except *:
    """Its last axis, and rows `stride` bytes apart."""
    cdef View view
    view.data, view.format = array.data, format_of(array.descr)
    view.stride[0], view.stride[1], view.stride[2] = 0, stride, array.strides[array.ndim - 1]
    return view


cdef inline (Size, Size) bounds(Array *array) noexcept:
    cdef Size axis, reach, low = <Size>data_of(array), high = low + itemsize_of(array)
    for axis in range(ndim_of(array)):
        reach = strides_of(array)[axis] * (shape_of(array)[axis] - 1)
        low += min(reach, 0)
        high += max(reach, 0)
    return low, high


cdef inline bint is_same_view(cnp.ndarray a, cnp.ndarray b) noexcept:
    return (a.data == b.data and cnp.PyArray_ITEMSIZE(a) == cnp.PyArray_ITEMSIZE(b)
            and cnp.PyArray_SAMESHAPE(a, b)
            and cnp.PyArray_CompareLists(a.strides, b.strides, a.ndim))

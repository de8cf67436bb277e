cimport numpy as cnp

from sipblas._call._operands cimport Operand
from sipblas.kernels.common.types cimport Size


cdef int format_of(cnp.dtype dtype) except -1
cdef cnp.dtype dtype_of(int format)
cdef cnp.ndarray allocate(int ndim, const Size *shape, cnp.dtype dtype)
cdef cnp.ndarray view_at(char *data, cnp.dtype dtype, int ndim, const Size *shape,
                         const Size *strides)
cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype)


cdef inline cnp.ndarray array_of(const Operand *operand, int ndim, const Size *size):
    """With the axes of the call that are longer than 1. It is valid only while the loop runs."""
    cdef Size[64] shape, strides
    cdef int axis, kept = 0
    for axis in range(ndim):
        if size[axis] != 1:
            shape[kept], strides[kept] = size[axis], operand.stride[axis]
            kept += 1
    return view_at(operand.data, <cnp.dtype>operand.dtype, kept, shape, strides)


cdef inline (Size, Size) bounds(cnp.ndarray array) noexcept:
    cdef Size axis, reach, low = <Size>array.data, high = low + cnp.PyArray_ITEMSIZE(array)
    for axis in range(array.ndim):
        reach = array.strides[axis] * (array.shape[axis] - 1)
        low += min(reach, 0)
        high += max(reach, 0)
    return low, high


cdef inline bint is_same_view(cnp.ndarray a, cnp.ndarray b) noexcept:
    return (a.data == b.data and cnp.PyArray_ITEMSIZE(a) == cnp.PyArray_ITEMSIZE(b)
            and cnp.PyArray_SAMESHAPE(a, b)
            and cnp.PyArray_CompareLists(a.strides, b.strides, a.ndim))

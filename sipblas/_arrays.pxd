cimport numpy as cnp

from sipblas._kernels cimport Size, View


cdef int format_of(cnp.ndarray array) except -2
cdef int source_format_of(cnp.ndarray array, bint pairs) except -1
cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype)


cdef inline Size stride_from_end(cnp.ndarray array, int axis) noexcept:
    """The stride of axis -1, -2 and so on; 0 where the array is broadcast."""
    axis += array.ndim
    return 0 if axis < 0 or array.shape[axis] == 1 else array.strides[axis]


cdef inline View matrix_view(cnp.ndarray array):
    """The last two axes; the stride of the batch is left to the caller."""
    cdef View view
    view.data, view.format = array.data, format_of(array)
    view.stride[0] = 0
    view.stride[1] = stride_from_end(array, -2)
    view.stride[2] = stride_from_end(array, -1)
    return view


cdef inline (Size, Size) bounds(cnp.ndarray array) noexcept:
    cdef Size axis, low = <Size>array.data, high = low + array.descr.itemsize
    for axis in range(array.ndim):
        low += min(array.strides[axis] * (array.shape[axis] - 1), 0)
        high += max(array.strides[axis] * (array.shape[axis] - 1), 0)
    return low, high


cdef inline bint are_far_apart(cnp.ndarray a, cnp.ndarray b) noexcept:
    return bounds(a)[1] <= bounds(b)[0] or bounds(b)[1] <= bounds(a)[0]


cdef inline bint is_same_view(cnp.ndarray a, cnp.ndarray b) noexcept:
    return (a.data == b.data and a.descr.itemsize == b.descr.itemsize
            and cnp.PyArray_SAMESHAPE(a, b)
            and cnp.PyArray_CompareLists(a.strides, b.strides, a.ndim))

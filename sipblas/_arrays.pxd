cimport numpy as cnp

from sipblas._kernels cimport Size


cdef int format_of(cnp.ndarray array) except -2
cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype)


cdef inline Size stride_from_end(cnp.ndarray array, int axis) noexcept:
    """The stride of axis -1, -2 and so on; 0 where the array is broadcast."""
    axis += array.ndim
    return 0 if axis < 0 or array.shape[axis] == 1 else array.strides[axis]

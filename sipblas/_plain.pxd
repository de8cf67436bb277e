# Calls that plainly need none of the general checks, which take longer than a small product.
#
# These raise no error of their own: whatever they decline goes the general way.

cimport numpy as cnp

from sipblas._arrays cimport are_far_apart, empty, format_of, is_same_view
from sipblas._kernels cimport is_complex


cdef inline bint are_plain(x, y) except -1:
    """Whether both are non-empty arrays of one complex type of the kernels."""
    if not (cnp.PyArray_CheckExact(x) and cnp.PyArray_CheckExact(y)):
        return False
    cdef cnp.ndarray left = <cnp.ndarray>x, right = <cnp.ndarray>y
    if left.descr is not right.descr or not (cnp.PyArray_SIZE(left) and cnp.PyArray_SIZE(right)):
        return False
    cdef int format = format_of(left)
    return format >= 0 and is_complex(format)


cdef inline bint is_plain_scalar(value) except -1:
    return type(value) in (float, complex) or (type(value) is int and abs(value) < 1 << 30)


cdef inline cnp.ndarray plain_result(tuple shape, out, cnp.ndarray x, cnp.ndarray y,
                                     cnp.dtype dtype, bint elementwise):
    """A new array, or `out` if it is contiguous, like that one, and safe to fill; or None."""
    if out is None:
        return empty(shape, dtype)
    if not cnp.PyArray_CheckExact(out):
        return None
    cdef cnp.ndarray array = <cnp.ndarray>out
    if (array.descr is dtype and cnp.PyArray_IS_C_CONTIGUOUS(array)
            and cnp.PyArray_ISWRITEABLE(array) and out.shape == shape
            and (are_far_apart(x, array) or (elementwise and is_same_view(x, array)))
            and (are_far_apart(y, array) or (elementwise and is_same_view(y, array)))):
        return array
    return None

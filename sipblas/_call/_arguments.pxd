cimport numpy as cnp

cdef enum Transposition:
    NO_TRANSPOSE, TRANSPOSE, CONJUGATE_TRANSPOSE

cpdef cnp.ndarray as_array(str name, value)
cpdef cnp.ndarray as_stored(str name, value)
cdef cnp.ndarray as_any_array(str name, value)
cpdef double complex as_scalar(str name, value) except *
cpdef bint as_flag(str name, value) except -1
cpdef Py_ssize_t as_index(str name, value) except? -1
cpdef int as_transposition(str name, value) except -1
cdef int refuse_device_array(str name, value) except -1


cdef inline bint is_weak(value) noexcept:
    kind = type(value)
    return kind is int or kind is float or kind is complex or kind is bool


cdef inline bint fits_single(double complex scalar) noexcept:
    """Whether float32 has the range for both parts."""
    cdef double part
    for part in (abs(scalar.real), abs(scalar.imag)):
        if 0 < part < 1.2e-38 or (part > 3.4e38 and part - part == 0):
            return False
    return True

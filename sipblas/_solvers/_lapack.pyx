"""Linear systems by SciPy's LAPACK, without the GIL. Imported on first use, as SciPy is slow."""

import numpy as np

cimport cython
from libc.math cimport fabs, isfinite
from scipy.linalg.cython_lapack cimport cgetrf, cgetrs, zgetrf, zgetrs

from sipblas._kernels cimport SINGLE_CANCELLATION

SINGLE_TOLERANCE = SINGLE_CANCELLATION

ctypedef fused Number:
    float complex
    double complex


cdef inline double magnitude(Number z) noexcept nogil:
    return fabs(z.real) + fabs(z.imag)


cdef bint has_sound_pivots(const Number *lu, Py_ssize_t n, double tolerance) noexcept nogil:
    """Whether each pivot is finite, and above `tolerance` times the terms that made it."""
    cdef Py_ssize_t j, p
    cdef double terms, size
    for j in range(n):
        terms, size = 0, magnitude(lu[j * n + j])
        for p in range(j):
            terms += magnitude(lu[p * n + j]) * magnitude(lu[j * n + p])
        if not (isfinite(size) and size > tolerance * terms):
            return False
    return True


@cython.boundscheck(False)
def solve(Number[:, :, ::1] a, Number[:, :, ::1] b, double tolerance):
    """Solve in place, for batches of column-major matrices. Returns which were singular."""
    cdef int n = a.shape[1], k = b.shape[1], info
    cdef int[::1] pivots = np.empty(n, np.intc)
    singular = np.zeros(a.shape[0], np.uint8)
    cdef unsigned char[::1] flags = singular
    cdef Py_ssize_t i
    cdef Number *lu
    with nogil:
        for i in range(a.shape[0]):
            lu = &a[i, 0, 0]
            if Number is cython.floatcomplex:
                cgetrf(&n, &n, lu, &n, &pivots[0], &info)
                cgetrs("N", &n, &k, lu, &n, &pivots[0], &b[i, 0, 0], &n, &info)
            else:
                zgetrf(&n, &n, lu, &n, &pivots[0], &info)
                zgetrs("N", &n, &k, lu, &n, &pivots[0], &b[i, 0, 0], &n, &info)
            flags[i] = not has_sound_pivots(lu, n, tolerance)
    return singular.view(bool)

"""Linear systems by SciPy's LAPACK, without the GIL. Imported on first use, as SciPy is slow."""

import numpy as np

cimport cython
from libc.math cimport fabs, isfinite
from scipy.linalg.cython_lapack cimport cgetrf, cgetrs, zgetrf, zgetrs

from sipblas._kernels cimport SINGLE_CANCELLATION, SINGLE_GROWTH, probe_element

SINGLE_TOLERANCE = SINGLE_CANCELLATION

ctypedef fused Number:
    float complex
    double complex


cdef inline double magnitude(Number z) noexcept nogil:
    return fabs(z.real) + fabs(z.imag)


cdef double total_magnitude(const Number *numbers, Py_ssize_t count) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t i
    for i in range(count):
        total += magnitude(numbers[i])
    return total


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


cdef bint passes_probe(float complex *lu, int n, int *pivots, double size,
                       float complex *probe) noexcept nogil:
    cdef int i, one = 1, info
    for i in range(n):
        probe[i] = probe_element(i)
    cdef double before = total_magnitude(probe, n)
    cgetrs("N", &n, &one, lu, &n, pivots, probe, &n, &info)
    return size * total_magnitude(probe, n) <= SINGLE_GROWTH * before


@cython.boundscheck(False)
def solve(Number[:, :, ::1] a, Number[:, :, ::1] b, double tolerance, double uncertainty):
    """Solve in place, for batches of column-major matrices. Returns which were singular.

    In single precision, that includes those that are too ill-conditioned to tell.
    """
    cdef int n = a.shape[1], k = b.shape[1], info
    cdef int[::1] pivots = np.empty(n, np.intc)
    singular = np.zeros(a.shape[0], np.uint8)
    cdef unsigned char[::1] flags = singular
    cdef Py_ssize_t i
    cdef Number *lu
    cdef double size
    cdef float complex[::1] probe = np.empty(n, np.complex64)
    with nogil:
        for i in range(a.shape[0]):
            lu = &a[i, 0, 0]
            if Number is cython.floatcomplex:
                size = uncertainty * total_magnitude(lu, a.shape[1] * n) / n
                cgetrf(&n, &n, lu, &n, &pivots[0], &info)
                cgetrs("N", &n, &k, lu, &n, &pivots[0], &b[i, 0, 0], &n, &info)
                flags[i] = not passes_probe(lu, n, &pivots[0], size, &probe[0])
            else:
                zgetrf(&n, &n, lu, &n, &pivots[0], &info)
                zgetrs("N", &n, &k, lu, &n, &pivots[0], &b[i, 0, 0], &n, &info)
            flags[i] |= not has_sound_pivots(lu, n, tolerance)
    return singular.view(bool)

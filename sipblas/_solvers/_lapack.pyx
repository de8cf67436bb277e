"""Linear systems by SciPy's LAPACK, without the GIL. Imported on first use, as SciPy is slow."""

import numpy as np

cimport cython
from libc.math cimport fabs, isfinite
from scipy.linalg.cython_lapack cimport cgetrf, cgetrs, zgetrf, zgetrs

from sipblas._kernels cimport SINGLE_CANCELLATION, SINGLE_GROWTH, probe_element, probe_margin

SINGLE_TOLERANCE = SINGLE_CANCELLATION

ctypedef fused Number:
    float complex
    double complex


def single_condition(float uncertainty):
    """The largest estimate of a condition number at which single precision can be trusted."""
    return SINGLE_GROWTH / (uncertainty * probe_margin(uncertainty))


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


cdef void substitute(Number *lu, int n, int *pivots, Number *b, int k) noexcept nogil:
    cdef int info
    if Number is cython.floatcomplex:
        cgetrs("N", &n, &k, lu, &n, pivots, b, &n, &info)
    else:
        zgetrs("N", &n, &k, lu, &n, pivots, b, &n, &info)


cdef double probe_growth(Number *lu, int n, int *pivots, Number *probe) noexcept nogil:
    cdef int i
    for i in range(n):
        probe[i].real, probe[i].imag = probe_element(i).re, probe_element(i).im
    cdef double before = total_magnitude(probe, n)
    substitute(lu, n, pivots, probe, 1)
    return total_magnitude(probe, n) / before


@cython.boundscheck(False)
def solve(Number[:, :, ::1] a, Number[:, :, ::1] b, double tolerance, bint estimates):
    """Factor and solve in place, for batches of column-major matrices.

    Returns which have an unsound pivot, and estimates of their condition numbers, or else zeros.
    """
    cdef int n = a.shape[1], info
    cdef int[::1] pivots = np.empty(n, np.intc)
    unsound, conditions = np.zeros(a.shape[0], np.uint8), np.zeros(a.shape[0])
    cdef unsigned char[::1] flags = unsound
    cdef double[::1] condition = conditions
    cdef Number[::1] probe = np.empty(n, np.asarray(a).dtype)
    cdef Py_ssize_t i
    cdef Number *lu
    with nogil:
        for i in range(a.shape[0]):
            lu = &a[i, 0, 0]
            if estimates:
                condition[i] = total_magnitude(lu, a.shape[1] * n) / n
            if Number is cython.floatcomplex:
                cgetrf(&n, &n, lu, &n, &pivots[0], &info)
            else:
                zgetrf(&n, &n, lu, &n, &pivots[0], &info)
            substitute(lu, n, &pivots[0], &b[i, 0, 0], b.shape[1])
            if estimates:
                condition[i] *= probe_growth(lu, n, &pivots[0], &probe[0])
            flags[i] = not has_sound_pivots(lu, n, tolerance)
    return unsound.view(bool), conditions

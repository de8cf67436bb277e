"""SciPy's LAPACK over stacks of finite matrices, most in complex128,, without the GIL.

Unlike the functions of SciPy and NumPy, these say for each matrix whether it failed.
"""

import numpy as np

cimport numpy as cnp
from scipy.linalg.cython_blas cimport ctrsm, ctrsv, dtrsm, dtrsv, strsm, strsv, ztrsm, ztrsv
from scipy.linalg.cython_lapack cimport zgeqrf, zgesdd, zheevd, zpotrf, zungqr

from sipblas.kernels.common.types cimport Size

cnp.import_array()

cdef extern from "_products/_forks.h" nogil:
    void sipblas_enter_blas()
    void sipblas_leave_blas()
    void sipblas_guard_blas()

sipblas_guard_blas()

cdef enum:
    # Columns of workspace, which is enough for the blocked algorithms.
    BLOCK = 64

ctypedef double complex Number


cdef cnp.ndarray by_columns(a):
    return np.array(a.mT, complex, order="C").mT


cdef cnp.ndarray new_matrices(batch, rows, cols):
    return np.empty((*batch, cols, rows), complex).mT


def cholesky(a):
    """The lower factors, with what was above their diagonals, and which succeeded."""
    cdef cnp.ndarray factors = by_columns(a), infos = np.empty(a.shape[:-2], np.intc)
    cdef int n = a.shape[-1]
    cdef Size i, count = infos.size
    with nogil:
        sipblas_enter_blas()
        for i in range(count):
            zpotrf("L", &n, <Number *>factors.data + i * n * n, &n, <int *>infos.data + i)
        sipblas_leave_blas()
    return factors, infos == 0


def solve_triangles(a, b, bint lower):
    """Both have one of BLAS's four types, and their batch axes broadcast."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    # To BLAS, a matrix that is stored by rows is its transpose.
    cdef bint by_rows = not a.mT.flags.c_contiguous
    cdef cnp.ndarray factors = np.require(a if by_rows else a.mT, requirements=["C", "A"])
    cdef cnp.ndarray x = np.broadcast_to(b, batch + b.shape[-2:]).mT.copy()
    places = np.arange(np.prod(a.shape[:-2], dtype=np.intp)).reshape(a.shape[:-2])
    cdef cnp.ndarray which = np.array(np.broadcast_to(places, batch), order="C")
    cdef int n = b.shape[-2], k = b.shape[-1]
    cdef Size i, count = which.size if n and k else 0, item = a.itemsize
    cdef const Size *index = <const Size *>which.data
    cdef char kind = ord(a.dtype.char), triangle = b"L" if lower != by_rows else b"U"
    with nogil:
        sipblas_enter_blas()
        for i in range(count):
            substitute(kind, triangle, b"T" if by_rows else b"N", n, k,
                       factors.data + index[i] * n * n * item, x.data + i * n * k * item)
        sipblas_leave_blas()
    return x.mT


cdef void substitute(char kind, char triangle, char op, int n, int k, void *a,
                     void *b) noexcept nogil:
    """TRSM would copy the triangle, which for one column takes longer than the solution."""
    cdef int step = 1
    cdef float complex one = 1
    cdef Number wide_one = 1
    if kind == b"f" and k == 1:
        strsv(&triangle, &op, "N", &n, <float *>a, &n, <float *>b, &step)
    elif kind == b"f":
        strsm("L", &triangle, &op, "N", &n, &k, <float *>&one, <float *>a, &n, <float *>b, &n)
    elif kind == b"d" and k == 1:
        dtrsv(&triangle, &op, "N", &n, <double *>a, &n, <double *>b, &step)
    elif kind == b"d":
        dtrsm("L", &triangle, &op, "N", &n, &k, <double *>&wide_one, <double *>a, &n,
              <double *>b, &n)
    elif kind == b"F" and k == 1:
        ctrsv(&triangle, &op, "N", &n, <float complex *>a, &n, <float complex *>b, &step)
    elif kind == b"F":
        ctrsm("L", &triangle, &op, "N", &n, &k, &one, <float complex *>a, &n,
              <float complex *>b, &n)
    elif k == 1:
        ztrsv(&triangle, &op, "N", &n, <Number *>a, &n, <Number *>b, &step)
    else:
        ztrsm("L", &triangle, &op, "N", &n, &k, &wide_one, <Number *>a, &n, <Number *>b, &n)


def eigh(a, bint with_vectors):
    """Reads the lower triangles. Returns the values, the vectors, and which converged."""
    cdef int n = a.shape[-1]
    side = a.shape[-1] * with_vectors
    cdef int lwork = side * side + (BLOCK + 2) * n, lrwork = 2 * side * side + 5 * n + 1
    cdef int liwork = 5 * n + 3
    cdef cnp.ndarray vectors = by_columns(a), values = np.empty(a.shape[:-1])
    cdef cnp.ndarray infos = np.empty(a.shape[:-2], np.intc), work = np.empty(lwork, complex)
    cdef cnp.ndarray rwork = np.empty(lrwork), iwork = np.empty(liwork, np.intc)
    cdef Size i, count = infos.size
    cdef char job = b"V" if with_vectors else b"N"
    with nogil:
        sipblas_enter_blas()
        for i in range(count):
            zheevd(&job, "L", &n, <Number *>vectors.data + i * n * n, &n,
                   <double *>values.data + i * n, <Number *>work.data, &lwork,
                   <double *>rwork.data, &lrwork, <int *>iwork.data, &liwork, <int *>infos.data + i)
        sipblas_leave_blas()
    return values, vectors, infos == 0


def qr(a):
    cdef int m = a.shape[-2], n = a.shape[-1], side = min(m, n), lwork = BLOCK * a.shape[-1], info
    cdef cnp.ndarray factors = by_columns(a), work = np.empty(lwork, complex)
    cdef cnp.ndarray taus = np.empty((*a.shape[:-2], side), complex)
    cdef Size i, count = taus.size // side
    with nogil:
        sipblas_enter_blas()
        for i in range(count):
            zgeqrf(&m, &n, <Number *>factors.data + i * m * n, &m, <Number *>taus.data + i * side,
                   <Number *>work.data, &lwork, &info)
        sipblas_leave_blas()
    r = np.triu(factors[..., :side, :])
    with nogil:
        sipblas_enter_blas()
        for i in range(count):
            zungqr(&m, &side, &side, <Number *>factors.data + i * m * n, &m,
                   <Number *>taus.data + i * side, <Number *>work.data, &lwork, &info)
        sipblas_leave_blas()
    return factors[..., :side], r


def svd(a, bint with_vectors):
    """Returns u, the values, vh, and which converged."""
    batch, (least, most) = a.shape[:-2], sorted(a.shape[-2:])
    cdef int m = a.shape[-2], n = a.shape[-1], side = least, kept = side * with_vectors
    cdef int lwork = -1, info
    cdef Number best
    cdef cnp.ndarray copy = by_columns(a), values = np.empty((*batch, side))
    cdef cnp.ndarray u = new_matrices(batch, m, kept), vh = new_matrices(batch, kept, n)
    cdef cnp.ndarray infos = np.empty(batch, np.intc)
    # LAPACK first makes a square of a matrix that is over about twice as long as wide.
    cdef cnp.ndarray rwork = np.empty(kept * (5 * least + 2 * min(most, 2 * least)) + 7 * least)
    cdef cnp.ndarray iwork = np.empty(8 * least, np.intc)
    cdef Size i, count = infos.size
    cdef char job = b"S" if with_vectors else b"N"
    zgesdd(&job, &m, &n, NULL, &m, NULL, NULL, &m, NULL, &side, &best, &lwork, NULL, NULL, &info)
    lwork = <int>best.real
    cdef cnp.ndarray work = np.empty(lwork, complex)
    with nogil:
        sipblas_enter_blas()
        for i in range(count):
            zgesdd(&job, &m, &n, <Number *>copy.data + i * m * n, &m,
                   <double *>values.data + i * side, <Number *>u.data + i * m * kept, &m,
                   <Number *>vh.data + i * kept * n, &side, <Number *>work.data, &lwork,
                   <double *>rwork.data, <int *>iwork.data, <int *>infos.data + i)
        sipblas_leave_blas()
    return u, values, vh, infos == 0

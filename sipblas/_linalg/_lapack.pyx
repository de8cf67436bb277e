"""Gives the kernels the addresses of SciPy's BLAS and LAPACK."""

from scipy.linalg.cython_blas cimport (cgemm, ctrsm, ctrsv, dtrsm, dtrsv, strsm, strsv, zgemm,
                                       ztrsm, ztrsv)
from scipy.linalg.cython_lapack cimport zgeqrf, zgesdd, zheevd, zpotrf, zungqr


cdef extern from "_products/_forks.h" nogil:
    void sipblas_enter_blas()
    void sipblas_leave_blas()
    void sipblas_guard_blas()

sipblas_guard_blas()
lapack.enter, lapack.leave = sipblas_enter_blas, sipblas_leave_blas
lapack.gemm = [<void *>cgemm, <void *>zgemm]
lapack.trsv = [[<void *>strsv, <void *>ctrsv], [<void *>dtrsv, <void *>ztrsv]]
lapack.trsm = [[<void *>strsm, <void *>ctrsm], [<void *>dtrsm, <void *>ztrsm]]
lapack.zpotrf, lapack.zheevd, lapack.zgesdd = <void *>zpotrf, <void *>zheevd, <void *>zgesdd
lapack.zgeqrf, lapack.zungqr = <void *>zgeqrf, <void *>zungqr

from sipblas.kernels.linalg.table cimport Lapack


cdef Lapack lapack

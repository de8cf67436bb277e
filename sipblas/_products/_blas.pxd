from sipblas._call._operands cimport Operands


cdef bint multiply_by_blas(Operands *o, double complex alpha, double complex beta) except -1

from sipblas._call._operands cimport Operands

cdef enum:
    # Multiply-adds in one call of BLAS, while Ctrl-C waits. In double precision, half as many.
    LARGEST_BLAS_CALL = 1 << 30

cdef int multiply_by_blas(Operands *o, double complex alpha, double complex beta) except -1
cdef void subtract_product(bint wide, int m, int n, int k, const void *a, int lda, const void *b,
                           int ldb, void *c, int ldc) noexcept nogil

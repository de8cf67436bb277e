from sipblas._call._operands cimport Operands

cdef enum:
    # Ctrl-C waits for a call of BLAS, which has so many multiply-adds, or half as many in double.
    LARGEST_BLAS_CALL = 1 << 30

cdef int multiply_by_blas(Operands *o, double complex alpha, double complex beta) except -1
cdef void subtract_product(bint wide, int m, int n, int k, const void *a, int lda, const void *b,
                           int ldb, void *c, int ldc) noexcept nogil

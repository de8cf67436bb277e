from sipblas._call._operands cimport Operands


cdef bint takes_triangle(const Operands *o, double complex alpha, double complex beta) noexcept
cdef int multiply_small(Operands *o, double complex alpha, double complex beta) except -1

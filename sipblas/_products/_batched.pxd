from sipblas._call._operands cimport Operands
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.products.table cimport LONGEST_SUM


cdef int multiply_small(Operands *o, double complex alpha, double complex beta) except -1


cdef inline bint suits_kernels(Size m, Size n, Size k) noexcept:
    """BLAS wins once every side is long, and sooner if the sum is cut into pieces."""
    return min(m, n, k) <= (256 if k <= LONGEST_SUM else 32)

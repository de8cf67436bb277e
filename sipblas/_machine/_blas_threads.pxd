from sipblas.kernels.common.types cimport Size


cdef int workers_for_batch(int workers, Size count, double work, double cycles) except -1
cdef void hold_blas(bint wanted) noexcept
cdef void release_blas(bint was_held) noexcept

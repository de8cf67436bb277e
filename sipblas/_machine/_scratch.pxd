from sipblas.kernels.common.types cimport Size

cdef struct Scratch:
    char *memory  # This is what was allocated, or NULL.
    char *start
    Size bytes


cdef int borrow(Scratch *scratch, int thread, Size bytes) except -1
cdef void give_back(Scratch *scratch, int thread) noexcept

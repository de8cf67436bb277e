cdef class Stalls:
    cdef bint stalled_last
    cdef double alone_until, alone_below

    cpdef void record(self, double now, double lost) noexcept
    cpdef bint favour_one_thread(self, double now, double cycles) noexcept

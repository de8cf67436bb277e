"""Keeps short calls on one thread while handing them to others costs more than doing them.

OpenMP's threads spin as they wait. If another pool's idle threads hold the other cores, as after a
call to NumPy's BLAS, two of ours share a core, and each call takes whole time slices.
"""

# These are estimates. Waking a thread takes fewer seconds than the first, and a time slice fewer
# than the second.
cdef double SHORTEST_STALL = 5e-4, LONGEST_STALL = 1e-2
# Calls stay alone for so many times a stall, as it takes another to learn if they still must.
cdef double PATIENCE = 25
cdef double CYCLES_PER_SECOND = 2e9


cdef class Stalls:
    cpdef void record(self, double now, double lost) noexcept:
        """A parallel loop has ended, `lost` seconds later than one thread would have."""
        cdef bint stalled = lost > SHORTEST_STALL
        # One stall may be chance.
        if stalled and self.stalled_last:
            lost = min(lost, LONGEST_STALL)
            self.alone_until, self.alone_below = now + PATIENCE * lost, CYCLES_PER_SECOND * lost
        self.stalled_last = stalled

    cpdef bint favour_one_thread(self, double now, double cycles) noexcept:
        return now < self.alone_until and cycles < self.alone_below

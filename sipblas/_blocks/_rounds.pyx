"""Ranks meet before each collective, so that none waits in it for a rank that has failed.

This is compiled because Python runs no signal handler in compiled code. Ctrl-C can therefore come
before a round or after it, but never between the meeting and its collective.
"""

from array import array
from time import monotonic

from posix.unistd cimport usleep

cdef extern from "<sched.h>" nogil:
    int sched_yield()

# MPI's own waits spin. A rank that has waited so many seconds sleeps instead, for that share of the
# time so far, and for at most so many seconds at once. These are estimates.
cdef double PATIENCE = 2e-4, NAP_SHARE = 1 / 32., LONGEST_NAP = 5e-3


class RoundFailed(Exception):
    pass


cdef int complete(request, bint may_sleep) except -1:
    cdef double start = monotonic(), waited
    while not request.Test():
        waited = monotonic() - start
        with nogil:
            if may_sleep and waited > PATIENCE:
                usleep(<int>(1e6 * min(NAP_SHARE * waited, LONGEST_NAP)))
            else:
                sched_yield()
    return 0


cdef class Rounds:
    cdef object comm
    # It is the report of the lowest rank that has failed, until `fail` has handed it out.
    cdef bytes report

    def __init__(self, comm):
        self.comm = comm

    def meet(self, number=0, collective=None, *arguments):
        """Return the number of each rank, which is not negative, and complete any collective."""
        numbers = self.gathered(number, b"")
        if self.report is not None:
            raise RoundFailed
        if collective is not None:
            # All ranks are here now, and their data moves only while they call MPI.
            complete(collective(*arguments), False)
        return numbers

    def fail(self, bytes report):
        """End the round that the others are in, unless one of them has. Return the first report."""
        if self.report is None:
            self.gathered(-len(report), report)
        report, self.report = self.report, None
        return report

    cdef list gathered(self, number, bytes report):
        """A rank that has failed gives the length of its report, with a minus sign."""
        own, numbers = array("q", [number]), array("q", [0]) * self.comm.Get_size()
        complete(self.comm.Iallgather(own, numbers), True)
        lengths = [max(-each, 0) for each in numbers]
        if any(lengths):
            reports = bytearray(sum(lengths))
            complete(self.comm.Iallgatherv(report, [reports, lengths]), False)
            self.report = bytes(reports[: next(filter(None, lengths))])
        return numbers.tolist()

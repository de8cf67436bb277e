"""Runs Python functions on the loop's threads, for NumPy and SciPy, which release the GIL."""

import atexit
import os
import threading
import time
from itertools import islice

cimport cython
from libc.math cimport INFINITY

from sipblas._machine._threads cimport (Flags, flags_so_far, is_recording, note_flags, run_tasks,
                                        tasks_wanted, thread_count)
from sipblas.kernels.common.types cimport Size

cdef Size running = 0
cdef object exiting_thread = None


@atexit.register
def _finish_pieces():
    """SciPy's FFT aborts the process if it returns while the interpreter is being shut down."""
    global exiting_thread
    exiting_thread = threading.get_ident()
    while running:
        time.sleep(0.001)


def _forget_pieces():
    global running
    running = 0


os.register_at_fork(after_in_child=_forget_pieces)


@cython.final
@cython.internal
cdef class Round:
    cdef object function, caller, error
    cdef list pieces
    cdef Size begun, per_task
    cdef Size failed  # the first piece that has raised so far
    cdef bint overflowed, underflowed


cdef void run_pieces(const void *shared, Size index, char *scratch) noexcept nogil:
    with gil:
        take_pieces(<Round>shared)


cdef void take_pieces(Round job) noexcept:
    """Python makes and frees a thread's state in each task, so a task takes all that it can."""
    for _ in range(job.per_task):
        if job.begun == len(job.pieces):
            return
        job.begun += 1
        call(job, job.begun - 1)


cdef void call(Round job, Size index) noexcept:
    """Each thread counts its own flags, so they are carried over to the caller's."""
    cdef Flags before = flags_so_far()
    global running
    if exiting_thread not in (None, job.caller):
        job.error, job.failed = SystemExit(), -1  # This ends a daemon thread in silence.
    if index > job.failed:
        return
    running += 1
    try:
        job.function(job.pieces[index])
    except BaseException as error:
        # Ctrl-C comes before the error of any piece.
        index = index if isinstance(error, Exception) else -1
        if index < job.failed:
            job.error, job.failed = error, index
    running = max(running - 1, 0)
    job.overflowed |= flags_so_far().overflows != before.overflows
    job.underflowed |= flags_so_far().underflows != before.underflows


def for_each(function, pieces, int workers):
    """Call function(piece) for all of them, in any order. Each should be long work.

    If several fail, the error is that of the first, as on one thread.
    """
    cdef Round job = Round()
    # Once the interpreter is being shut down, no other thread can take the GIL.
    workers = workers if exiting_thread is None else 1
    cdef int threads = thread_count(workers, INFINITY)
    job.function, job.caller, pieces = function, threading.get_ident(), iter(pieces)
    while True:
        job.pieces = list(islice(pieces, tasks_wanted(threads, 0)))
        if not job.pieces:
            return
        job.begun, job.failed = 0, len(job.pieces)
        # A recording must time each piece by itself.
        job.per_task = 1 if is_recording() else len(job.pieces)
        run_tasks(run_pieces, <void *>job, len(job.pieces) if is_recording() else
                  min(len(job.pieces), threads), workers, 0, INFINITY, True)
        note_flags(job.overflowed, job.underflowed)
        if job.error is not None:
            error, job.error = job.error, None
            raise error

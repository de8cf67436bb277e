"""Keeps each thread's scratch between calls, so that it stays on that thread's NUMA node and takes
no page fault. The GIL guards it."""

from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from posix.mman cimport MADV_DONTNEED, madvise

from sipblas._machine._threads cimport MAX_THREADS
from sipblas.kernels.common.types cimport round_up

import mmap

cdef enum:
    # Only whole large matrices need more, and their page faults are little beside their arithmetic.
    MOST_KEPT = 1 << 24

cdef Size page = mmap.PAGESIZE
cdef Scratch kept[MAX_THREADS]


cdef int borrow(Scratch *scratch, int thread, Size bytes) except -1:
    """A call that runs beside another one finds nothing kept, and gets new memory."""
    scratch[0], kept[thread] = kept[thread], Scratch(NULL, NULL, 0)
    if bytes <= scratch.bytes:
        return 0
    PyMem_RawFree(scratch.memory)
    scratch[0] = Scratch(NULL, NULL, 0)
    cdef Size whole = round_up(min(bytes, <Size>1 << 60), page)
    cdef char *memory = <char *>PyMem_RawMalloc(whole + page)
    if not memory:
        raise MemoryError(f"cannot allocate {bytes} bytes of scratch for a thread")
    scratch[0] = Scratch(memory, <char *>round_up(<Size>memory, page), whole)
    # The caller may have used these pages before. Linux gives new ones to whoever touches them.
    if thread:
        madvise(scratch.start, whole, MADV_DONTNEED)
    return 0


cdef void give_back(Scratch *scratch, int thread) noexcept:
    if kept[thread].bytes < scratch.bytes <= MOST_KEPT:
        scratch[0], kept[thread] = kept[thread], scratch[0]
    PyMem_RawFree(scratch.memory)


def release_scratch():
    """Free the working memory that sipblas keeps for its threads between calls.

    It keeps what the largest call so far has needed, up to 16 MiB for each thread.

    Returns
    -------
    int
        The bytes that were freed.

    Examples
    --------
    >>> _ = sipblas.release_scratch()
    >>> sipblas.release_scratch()
    0
    """
    cdef Size total = 0
    cdef int thread
    for thread in range(MAX_THREADS):
        total += kept[thread].bytes
        PyMem_RawFree(kept[thread].memory)
        kept[thread] = Scratch(NULL, NULL, 0)
    return total

"""How many threads a call gets, and the one parallel loop that every operator runs in."""

import operator
import os

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY
from libcpp.atomic cimport atomic, memory_order_relaxed
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from sipblas._kernels cimport Size, round_up
from sipblas._machine._stalls cimport Stalls

from sipblas._machine._quota import cpu_quota


cdef extern from "_machine/_openmp.h" nogil:
    bint SIPBLAS_HAS_OPENMP
    bint sipblas_lost_its_threads
    const int MAX_THREADS "SIPBLAS_MAX_THREADS"
    int sipblas_allowed_cpus()
    int sipblas_startable_threads(int wanted)
    void sipblas_guard_forks()
    int omp_get_max_threads()
    int omp_get_num_procs()

cdef enum:
    # Less work than this does not pay for handing it to another thread.
    CYCLES_PER_THREAD = 20_000
    # Threads share no cache line, even of 128 bytes, and each first touches its own pages.
    SCRATCH_ALIGNMENT = 4096
    # Asking every thread of a large machine for work would cost more than it found.
    NEIGHBOURS = 3
    # A tenth of a second or so.
    CYCLES_BETWEEN_SIGNALS = 300_000_000

# One thread's range of tasks, padded to cache lines of its own.
cdef struct Share:
    atomic[Size] next
    Size stop
    double seconds_each
    char padding[104]

cdef struct Batch:
    Task task
    const void *job
    Size first

HAS_OPENMP = SIPBLAS_HAS_OPENMP
cdef int quota = cpu_quota() or MAX_THREADS
cdef bint set_by_environment = bool(os.environ.get("OMP_NUM_THREADS"))
cdef int openmp_default = omp_get_num_procs()
cdef Stalls stalls = Stalls()
sipblas_guard_forks()


cdef double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cpdef int usable_cpus():
    """CPUs in the affinity mask, or as many as the cgroup pays for."""
    return min(sipblas_allowed_cpus(), quota)


cpdef int default_threads():
    # threadpoolctl shows itself only by moving OpenMP's limit off its default.
    cdef int limit = omp_get_max_threads()
    return limit if set_by_environment or limit != openmp_default else usable_cpus()


cpdef object resolve_workers(object workers):
    """Check a `workers` argument, and return it as a positive count or None."""
    if workers is None:
        return None
    try:
        count = operator.index(workers)
    except TypeError:
        raise TypeError(f"workers must be an integer or None, got {workers!r}") from None
    if count > 0:
        return min(count, MAX_THREADS)
    if count == 0 or count < -(os.cpu_count() or 1):
        raise ValueError(
            f"workers must be positive, or from -1 down to -{os.cpu_count()}, got {count}"
        )
    return max(usable_cpus() + 1 + count, 1)


cdef int thread_count(object workers, double cycles) except -1:
    """Threads for work that takes one core about `cycles`, given a resolved `workers`."""
    cdef double useful = cycles / CYCLES_PER_THREAD
    if useful < 2 or sipblas_lost_its_threads or not SIPBLAS_HAS_OPENMP:
        return 1
    if workers is None and stalls.favour_one_thread(now(), cycles):
        return 1
    cdef int wanted = default_threads() if workers is None else workers
    return <int>min(useful, <double>min(wanted, MAX_THREADS))


cdef void run_share(Task task, const void *job, Share *shares, Size own, Size threads,
                    char *scratch) noexcept nogil:
    """Run a thread's own tasks, then those that its neighbours have not begun."""
    cdef double start = now()
    cdef Share *share
    cdef Size index, neighbour, done = 0
    for neighbour in range(min(threads, 1 + NEIGHBOURS)):
        share = &shares[(own + neighbour) % threads]
        while (index := share.next.fetch_add(1, memory_order_relaxed)) < share.stop:
            task(job, index, scratch)
            done += 1
    shares[own].seconds_each = (now() - start) / done if done else INFINITY


cdef int run_tasks(Task task, const void *job, Size count, int threads, Size scratch_bytes,
                   bint uneven=False) except -1:
    """Run task(job, index, scratch) for each index below `count`, without the GIL.

    Each thread takes one range of indices, which suits prefetchers, caches and NUMA nodes, and
    then helps its neighbours: cores that are shared or throttled do not run equally fast.
    Long or `uneven` tasks are dealt out one at a time instead.
    """
    cdef Size index, pitch = round_up(scratch_bytes, SCRATCH_ALIGNMENT)
    cdef char *memory = NULL
    threads = max(min(threads, count), 1)
    if pitch or threads > 1:
        memory = <char *>PyMem_RawMalloc((pitch + sizeof(Share)) * threads + SCRATCH_ALIGNMENT)
        if not memory:
            raise MemoryError(f"cannot allocate {pitch} bytes for each of {threads} threads")
    cdef char *scratch = <char *>round_up(<Size>memory, SCRATCH_ALIGNMENT)
    cdef Share *shares = <Share *>(scratch + pitch * threads)
    cdef double start = 0, end = 0, alone = INFINITY
    with nogil:
        threads = sipblas_startable_threads(threads)
        if threads == 1:
            for index in range(count):
                task(job, index, scratch)
        elif uneven:
            for index in prange(count, num_threads=threads, schedule="dynamic"):
                task(job, index, scratch + threadid() * pitch)
        else:
            for index in range(threads):
                shares[index].next.store(count * index // threads, memory_order_relaxed)
                shares[index].stop = count * (index + 1) // threads
            start = now()
            for index in prange(threads, num_threads=threads, schedule="static"):
                run_share(task, job, shares, index, threads, scratch + index * pitch)
            end = now()
            for index in range(min(threads, 1 + NEIGHBOURS)):
                alone = min(alone, count * shares[index].seconds_each)
    PyMem_RawFree(memory)
    if end:
        stalls.record(end, end - start - alone)
    return 0


cdef void run_in_batch(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Batch *batch = <const Batch *>shared
    batch.task(batch.job, batch.first + index, scratch)


cdef int run_long_tasks(Task task, const void *job, Size count, object workers, Size scratch_bytes,
                        double cycles) except -1:
    """run_tasks for work of `cycles` in all, pausing now and then to let Ctrl-C through."""
    cdef int threads = thread_count(workers, cycles)
    cdef Size step = threads * <Size>(1 + count * (CYCLES_BETWEEN_SIGNALS / max(cycles, 1.0)))
    cdef Batch batch = Batch(task, job, 0)
    while batch.first < count:
        run_tasks(run_in_batch, &batch, min(step, count - batch.first), threads, scratch_bytes,
                  uneven=True)
        batch.first += step
        PyErr_CheckSignals()
    return 0

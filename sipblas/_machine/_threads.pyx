"""How many threads a call gets, and the one parallel loop that every operator runs in."""

import os

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.object cimport PyObject
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libcpp.atomic cimport atomic, memory_order_relaxed
from posix.time cimport CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, clock_gettime, timespec

from sipblas._machine._stalls cimport Stalls
from sipblas.kernels.common.types cimport Size, round_up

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

cdef extern from "_machine/_flags.h" nogil:
    """
    static thread_local struct { unsigned overflows, underflows; } sipblas_flags;
    static thread_local void *sipblas_team;
    """
    unsigned overflow_count "sipblas_flags.overflows"
    unsigned underflow_count "sipblas_flags.underflows"
    void *sipblas_team  # the one whose task this thread is running
    const int FE_OVERFLOW, FE_UNDERFLOW
    int take_flags "sipblas_take_flags"()

cdef extern from "Python.h":
    Size clipped_index "PyNumber_AsSsize_t"(object value, PyObject *) except? -1
    # Declared so, it leaves a handler's exception pending.
    int run_signal_handlers "PyErr_CheckSignals"() noexcept

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()

# The loop's tuning. These are estimates.
cdef enum:
    # Less work than this does not pay for handing it to another thread.
    CYCLES_PER_THREAD = 20_000
    # Threads share no cache line, even of 128 bytes, and each first touches its own pages.
    SCRATCH_ALIGNMENT = 4096
    # Asking every thread of a large machine for work would cost more than it found.
    NEIGHBOURS = 3
    # With this many tasks a thread, the last one to finish is not much later than the first.
    TASKS_PER_THREAD = 16
    # Ctrl-C waits for the task at hand. This allows for estimates that are far too low.
    CYCLES_PER_TASK = 4_000_000

cdef double SECONDS_BETWEEN_SIGNALS = 0.2

# One thread's range of tasks, padded to cache lines of its own.
cdef struct Share:
    atomic[Size] next
    Size stop
    double seconds_each
    int flags
    char padding[100]

cdef struct Team:
    Task task
    const void *job
    Share *shares
    Size threads
    bint uneven
    double pause_at
    unsigned long caller
    double handle_signals_at
    atomic[int] interrupted

HAS_OPENMP = SIPBLAS_HAS_OPENMP
cdef int quota = cpu_quota() or MAX_THREADS
cdef bint set_by_environment = bool(os.environ.get("OMP_NUM_THREADS"))
cdef int openmp_default = omp_get_num_procs()
cdef Stalls stalls = Stalls()
sipblas_guard_forks()


cdef double now(int clock=CLOCK_MONOTONIC) noexcept nogil:
    cdef timespec time
    clock_gettime(clock, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef Size shared_loop_count = 0


cpdef int usable_cpus():
    """CPUs in the affinity mask, or as many as the cgroup pays for."""
    return min(sipblas_allowed_cpus(), quota)


cpdef int default_threads():
    # threadpoolctl shows itself only by moving OpenMP's limit off its default.
    cdef int limit = omp_get_max_threads()
    return limit if set_by_environment or limit != openmp_default else usable_cpus()


cpdef int resolve_workers(object workers) except -1:
    """Check a `workers` argument, and return it as a positive count, or 0 for the default."""
    if workers is None:
        return 0
    cdef Size count
    try:
        count = clipped_index(workers, NULL)
    except TypeError:
        raise TypeError(f"workers must be an integer or None, got {workers!r}") from None
    if count > 0:
        return min(count, MAX_THREADS)
    if count == 0 or count < -(os.cpu_count() or 1):
        raise ValueError(
            f"workers must be positive, or from -1 down to -{os.cpu_count()}, got {workers}"
        )
    return max(usable_cpus() + 1 + count, 1)


cdef int thread_count(int workers, double cycles) except -1:
    """Threads for work that takes one core about `cycles`, given a resolved `workers`."""
    cdef double useful = cycles / CYCLES_PER_THREAD
    if useful < 2 or sipblas_lost_its_threads or not SIPBLAS_HAS_OPENMP:
        return 1
    if not workers and stalls.favour_one_thread(now(), cycles):
        return 1
    cdef int wanted = workers or default_threads()
    return <int>min(useful, <double>min(wanted, MAX_THREADS))


cdef Size tasks_wanted(int threads, double cycles) noexcept:
    """So many tasks balance the threads, and keep each task short."""
    return max(TASKS_PER_THREAD * threads if threads > 1 else 1,
               <Size>min(cycles / CYCLES_PER_TASK, 1e15))


cdef Flags flags_so_far() noexcept:
    return Flags(overflow_count, underflow_count)


def shared_loops():
    """Count the loops that have had more than one thread. Results would not show it."""
    return shared_loop_count


def overflows():
    return overflow_count


cpdef void note_flags(bint overflow, bint underflow) noexcept:
    """Count the flags of work that is done outside the loops."""
    global overflow_count, underflow_count
    overflow_count += overflow
    underflow_count += underflow


cdef inline void count_flags(int flags) noexcept:
    if flags:
        note_flags(flags & FE_OVERFLOW != 0, flags & FE_UNDERFLOW != 0)


cdef cpp_bool carry_on() noexcept nogil:
    """A task that can be long asks this often, and gives up once Ctrl-C makes it false."""
    cdef Team *team = <Team *>sipblas_team
    if not team:
        return True
    if (team.caller == PyThread_get_thread_ident() and not team.interrupted.load()
            and now(CLOCK_MONOTONIC_COARSE) > team.handle_signals_at):
        with gil:
            team.interrupted.store(run_signal_handlers())
        team.handle_signals_at = now() + SECONDS_BETWEEN_SIGNALS
    return not team.interrupted.load()


cdef void run_share(Team *team, Size own, char *scratch) noexcept nogil:
    """Run a thread's own tasks, then those that its neighbours have not begun, until the pause."""
    global sipblas_team
    cdef void *outer = sipblas_team  # a signal handler may itself call an operator
    cdef double start = now()
    cdef Share *share
    cdef Size index, neighbour, done = 0
    sipblas_team = team
    take_flags()
    for neighbour in range(min(team.threads, 1 + NEIGHBOURS)):
        share = &team.shares[0 if team.uneven else (own + neighbour) % team.threads]
        while not done or now(CLOCK_MONOTONIC_COARSE) < team.pause_at:
            index = share.next.fetch_add(1, memory_order_relaxed)
            if index >= share.stop:
                break
            team.task(team.job, index, scratch)
            done += 1
    sipblas_team = outer
    team.shares[own].flags = take_flags()
    team.shares[own].seconds_each = (now() - start) / done if done else INFINITY


cdef int run_team(Team *team, Size count, char *scratch, Size pitch) except -1:
    cdef Size index, parts = 1 if team.uneven else team.threads
    cdef Share *shares = team.shares
    cdef double start, end, alone = INFINITY
    cdef bint unfinished = True, paused = False
    global shared_loop_count
    shared_loop_count += team.threads > 1
    for index in range(parts):
        shares[index].next.store(count * index // parts, memory_order_relaxed)
        shares[index].stop = count * (index + 1) // parts
    while unfinished:
        with nogil:
            start = now()
            team.pause_at = team.handle_signals_at = start + SECONDS_BETWEEN_SIGNALS
            if team.threads == 1:
                run_share(team, 0, scratch)
            else:
                for index in prange(team.threads, num_threads=team.threads, schedule="static"):
                    run_share(team, index, scratch + index * pitch)
            end = now()
        if team.interrupted.load():
            return -1
        unfinished = False
        for index in range(team.threads):
            count_flags(shares[index].flags)
            alone = min(alone, count * shares[index].seconds_each)
            if index < parts and shares[index].next.load(memory_order_relaxed) < shares[index].stop:
                unfinished = paused = True
        PyErr_CheckSignals()
    if parts > 1 and not paused:
        stalls.record(end, end - start - alone)
    return 0


cdef int run_tasks(Task task, const void *job, Size count, int threads, Size scratch_bytes,
                   double cycles, bint uneven=False) except -1:
    """Run task(job, index, scratch) for each index below `count`: about `cycles` of work in all.

    Each thread takes one range of indices, which suits prefetchers, caches and NUMA nodes, and
    then helps its neighbours: cores that are shared or throttled do not run equally fast.
    Long or `uneven` tasks are dealt out one at a time instead.

    The GIL is released, but for pauses that let Ctrl-C through, and for work that is over sooner
    than it could be handed on.
    """
    cdef bint brief = threads == 1 and cycles < CYCLES_PER_THREAD // 4
    cdef Size index, pitch = round_up(scratch_bytes, SCRATCH_ALIGNMENT)
    cdef char *memory = NULL
    threads = max(min(threads, count), 1)
    if pitch or not brief:
        if pitch < (<Size>1 << 52):
            memory = <char *>PyMem_RawMalloc((pitch + sizeof(Share)) * threads + SCRATCH_ALIGNMENT)
        if not memory:
            raise MemoryError(f"cannot allocate {pitch} bytes for each of {threads} threads")
    cdef char *scratch = <char *>round_up(<Size>memory, SCRATCH_ALIGNMENT)
    cdef Team team
    try:
        if brief:
            take_flags()
            for index in range(count):
                task(job, index, scratch)
            count_flags(take_flags())
        else:
            team.task, team.job, team.shares = task, job, <Share *>(scratch + pitch * threads)
            team.threads, team.uneven = sipblas_startable_threads(threads), uneven
            team.caller = PyThread_get_thread_ident()
            team.interrupted.store(0)
            run_team(&team, count, scratch, pitch)
    finally:
        PyMem_RawFree(memory)
    return 0

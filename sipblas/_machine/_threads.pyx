"""How many threads a call gets, and the one parallel loop that every operator runs in."""

import os
import threading

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.object cimport PyObject
from cython.parallel cimport prange
from libc.math cimport INFINITY
from libcpp.atomic cimport atomic, memory_order_relaxed
from posix.time cimport CLOCK_MONOTONIC, CLOCK_MONOTONIC_COARSE, clock_gettime, timespec
from posix.unistd cimport usleep

from sipblas._machine._scratch cimport Scratch, borrow, give_back
from sipblas._machine._stalls cimport Stalls
from sipblas.kernels.common.types cimport Size

from sipblas._machine._quota import cpu_quota


cdef extern from "_machine/_openmp.h" nogil:
    bint SIPBLAS_HAS_OPENMP
    bint sipblas_lost_its_threads
    int sipblas_allowed_cpus()
    int sipblas_startable_threads(int wanted)
    void sipblas_join_team()
    void sipblas_run_or_park(Task task, const void *job, Size index, char *scratch)
    void sipblas_guard_forks()
    int omp_get_max_threads()
    int omp_get_num_procs()
    int omp_get_thread_num()

cdef extern from "_machine/_flags.h" nogil:
    """
    static thread_local struct { unsigned overflows, underflows; } sipblas_flags;
    static thread_local void *sipblas_team;
    static thread_local bool sipblas_handles_signals;
    """
    unsigned overflow_count "sipblas_flags.overflows"
    unsigned underflow_count "sipblas_flags.underflows"
    void *sipblas_team  # the one whose task this thread is running
    bint sipblas_handles_signals
    const int FE_OVERFLOW, FE_UNDERFLOW
    ctypedef int fexcept_t
    int fegetexceptflag(fexcept_t *flags, int which)
    int fesetexceptflag(const fexcept_t *flags, int which)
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
    # With this many tasks a thread, the last one to finish is not much later than the first.
    TASKS_PER_THREAD = 16
    # Ctrl-C waits for the task at hand. This allows for estimates that are far too low.
    CYCLES_PER_TASK = 4_000_000
    # A task that cannot be cut is long if it is so many times that.
    LONG_TASK = 16

cdef double SECONDS_BETWEEN_SIGNALS = 0.2

# One thread's range of tasks, padded so that no two share a cache line, even of 128 bytes.
cdef struct Share:
    atomic[Size] next
    Size stop
    Scratch scratch
    double seconds_each
    int flags
    char padding[128]

cdef struct Team:
    Task task
    const void *job
    Share *shares
    # The first `threads` of its `size` have work, which is cut into `parts`.
    int size, threads, parts
    atomic[int] open_parts, working
    bint has_long_tasks  # A pause would then leave threads idle, so `carry_on` takes its place.
    double pause_at, handle_signals_at
    atomic[int] interrupted

HAS_OPENMP = SIPBLAS_HAS_OPENMP
cdef int quota = cpu_quota() or MAX_THREADS
cdef bint set_by_environment = bool(os.environ.get("OMP_NUM_THREADS"))
cdef int openmp_default = omp_get_num_procs()
cdef Stalls stalls = Stalls()
cdef unsigned long main_thread = threading.main_thread().ident
sipblas_guard_forks()


def _become_main_thread():
    global main_thread
    main_thread = PyThread_get_thread_ident()


os.register_at_fork(after_in_child=_become_main_thread)


cdef double now(int clock=CLOCK_MONOTONIC) noexcept nogil:
    cdef timespec time
    clock_gettime(clock, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef Size shared_loop_count = 0
cdef list recorded = None
cdef int recorded_threads = 0


cpdef int usable_cpus():
    """CPUs in the affinity mask, or as many as the cgroup pays for."""
    return recorded_threads or min(sipblas_allowed_cpus(), quota)


cpdef int default_threads():
    # threadpoolctl shows itself only by moving OpenMP's limit off its default.
    cdef int limit = omp_get_max_threads()
    if (set_by_environment or limit != openmp_default) and not recorded_threads:
        return limit
    return usable_cpus()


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
    if useful < 2 or sipblas_lost_its_threads or not (SIPBLAS_HAS_OPENMP or recorded_threads):
        return 1
    if not (workers or recorded_threads) and stalls.favour_one_thread(now(), cycles):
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
    cdef fexcept_t flags
    if not team:
        return True
    if (sipblas_handles_signals and not team.interrupted.load()
            and now(CLOCK_MONOTONIC_COARSE) > team.handle_signals_at):
        # A handler that calls NumPy would clear the task's flags.
        fegetexceptflag(&flags, FE_OVERFLOW | FE_UNDERFLOW)
        with gil:
            team.interrupted.store(run_signal_handlers())
        fesetexceptflag(&flags, FE_OVERFLOW | FE_UNDERFLOW)
        team.handle_signals_at = now() + SECONDS_BETWEEN_SIGNALS
    return not team.interrupted.load()


cdef Size run_part(Team *team, Share *part, char *scratch, Size done) noexcept nogil:
    """Add to the tasks `done`, until the part has none left or the team pauses."""
    cdef Size index
    while part.next.load(memory_order_relaxed) < part.stop and (
        carry_on() if team.has_long_tasks else
        not done or now(CLOCK_MONOTONIC_COARSE) < team.pause_at
    ):
        index = part.next.fetch_add(1, memory_order_relaxed)
        if index + 1 == part.stop:
            team.open_parts.fetch_sub(1, memory_order_relaxed)
        if index < part.stop:
            sipblas_run_or_park(team.task, team.job, index, scratch)
            done += 1
    return done


cdef void run_share(Team *team, int own) noexcept nogil:
    """Run a thread's own tasks, and then those that others have not begun, nearest first."""
    global sipblas_team
    if own:
        sipblas_join_team()
    if own >= team.threads:
        return
    cdef void *outer = sipblas_team  # A signal handler may itself call an operator.
    cdef Share *share = &team.shares[own]
    cdef double start = now()
    cdef Size done = 0
    cdef int step, other
    sipblas_team = team
    team.working.fetch_add(1)
    take_flags()
    # The threads of a NUMA node have numbers that are close together.
    for step in range(2 * team.parts):
        other = own % team.parts + ((step + 1) // 2 if step % 2 else -step // 2)
        if not team.open_parts.load(memory_order_relaxed):
            break
        if 0 <= other < team.parts:
            done = run_part(team, &team.shares[other], share.scratch.start, done)
    share.flags = take_flags()
    share.seconds_each = (now() - start) / done if done else INFINITY
    team.working.fetch_sub(1)
    # At OpenMP's barrier, the main thread could not see Ctrl-C.
    while team.has_long_tasks and sipblas_handles_signals and team.working.load() and carry_on():
        usleep(200)
    sipblas_team = outer


cdef int run_team(Team *team, Size count) except -1:
    cdef Share *shares = team.shares
    cdef double start, end, alone = INFINITY
    cdef int index, rounds = 0
    global shared_loop_count, sipblas_handles_signals
    shared_loop_count += team.threads > 1
    # Any other thread would be ended if it took the GIL while the interpreter exits.
    sipblas_handles_signals = PyThread_get_thread_ident() == main_thread
    team.open_parts.store(team.parts)
    for index in range(team.parts):
        shares[index].next.store(count * index // team.parts, memory_order_relaxed)
        shares[index].stop = count * (index + 1) // team.parts
    while team.open_parts.load():
        with nogil:
            start = now()
            team.pause_at = team.handle_signals_at = start + SECONDS_BETWEEN_SIGNALS
            if team.threads == 1:
                run_share(team, 0)
            else:
                for index in prange(team.size, num_threads=team.size, schedule="static"):
                    run_share(team, index)
            end = now()
        if team.interrupted.load():
            return -1
        for index in range(team.threads):
            count_flags(shares[index].flags)
            alone = min(alone, count * shares[index].seconds_each)
        PyErr_CheckSignals()
        rounds += 1
    if team.parts > 1 and rounds == 1:
        stalls.record(end, end - start - alone)
    return 0


cdef int run_tasks(Task task, const void *job, Size count, int workers, Size scratch_bytes,
                   double cycles, bint uneven=False) except -1:
    """Run task(job, index, scratch) for each index below `count`: about `cycles` of work in all.

    Each thread takes one range of indices, which suits prefetchers, caches and NUMA nodes, and
    then helps the others: cores that are shared or throttled do not run equally fast.
    Long or `uneven` tasks are dealt out one at a time instead.

    The GIL is released, but for pauses that let Ctrl-C through, and for work that is over sooner
    than it could be handed on.
    """
    if count <= 0:
        return 0
    cdef Team team
    cdef bint is_brief = cycles < CYCLES_PER_THREAD // 4
    team.task, team.job = task, job
    team.threads = 1 if is_brief else min(thread_count(workers, cycles), count)
    if is_brief or recorded is not None:
        return run_here(&team, count, scratch_bytes, uneven)
    if team.threads > 1:
        # OpenMP ends the threads that a smaller team leaves out, so small loops get them all too.
        team.size = sipblas_startable_threads(min(workers or default_threads(), MAX_THREADS))
        team.threads = min(team.threads, team.size)
    team.parts = 1 if uneven else team.threads
    team.has_long_tasks = LONG_TASK * CYCLES_PER_TASK < cycles / count < INFINITY
    team.interrupted.store(0)
    team.working.store(0)
    team.shares = <Share *>PyMem_RawCalloc(team.threads, sizeof(Share))
    if not team.shares:
        raise MemoryError
    # A loop within a task takes the scratch of that task's thread.
    cdef int thread, first = omp_get_thread_num()
    try:
        for thread in range(team.threads if scratch_bytes else 0):
            borrow(&team.shares[thread].scratch, (first + thread) % MAX_THREADS, scratch_bytes)
        return run_team(&team, count)
    finally:
        for thread in range(team.threads):
            give_back(&team.shares[thread].scratch, (first + thread) % MAX_THREADS)
        PyMem_RawFree(team.shares)


cdef int run_here(const Team *team, Size count, Size scratch_bytes, bint uneven) except -1:
    """Run a loop with the GIL held, as it is brief or is being recorded."""
    global recorded, sipblas_team
    cdef Scratch scratch = Scratch(NULL, NULL, 0)
    cdef list record = recorded
    cdef double[::1] ends
    cdef double start
    cdef Size index
    if scratch_bytes:
        borrow(&scratch, 0, scratch_bytes)
    # Within a task in Python, `carry_on` would leave Ctrl-C's exception to the wrong caller.
    cdef void *outer = sipblas_team
    sipblas_team = NULL
    take_flags()
    if record is None:
        for index in range(count):
            team.task(team.job, index, scratch.start)
    else:
        start = now()
        # A loop within a task is part of that task.
        ends, recorded = np.zeros(count + 1), None
        ends[0] = now()
        for index in range(count):
            team.task(team.job, index, scratch.start)
            ends[index + 1] = now()
        recorded = record
        record.append((team.threads, uneven, np.diff(ends), now() - start))
    count_flags(take_flags())
    sipblas_team = outer
    if scratch_bytes:
        give_back(&scratch, 0)
    return 0


cdef bint is_recording() noexcept:
    return recorded is not None


def record_loops(function, int cores):
    """Call a function with its loops cut as on so many cores, but run on this thread.

    For each loop, it returns the threads, whether the tasks are dealt out one at a time, and the
    seconds of each task and of the whole. No other thread may use sipblas meanwhile.
    """
    global recorded, recorded_threads
    loops = recorded = []
    recorded_threads = cores
    try:
        function()
    finally:
        recorded, recorded_threads = None, 0
    return loops

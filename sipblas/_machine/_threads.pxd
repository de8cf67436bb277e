from libcpp cimport bool as cpp_bool

from sipblas.kernels.common.types cimport Size

cdef enum:
    MAX_THREADS = 1024

ctypedef void (*Task)(const void *job, Size index, char *scratch) noexcept nogil

# Counts of the loops, started by one thread, in which arithmetic or rounding left its range.
cdef struct Flags:
    unsigned overflows, underflows

cpdef int usable_cpus()
cpdef int default_threads()
cpdef int resolve_workers(object workers) except -1
cdef Flags flags_so_far() noexcept
cpdef void note_flags(bint overflow, bint underflow) noexcept
cdef int thread_count(int workers, double cycles) except -1
cdef Size tasks_wanted(int threads, double cycles) noexcept
cdef int run_tasks(Task task, const void *job, Size count, int workers, Size scratch_bytes,
                   double cycles, bint uneven=*) except -1
cdef cpp_bool carry_on() noexcept nogil
cdef bint is_recording() noexcept

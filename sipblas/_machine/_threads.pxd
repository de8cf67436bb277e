from sipblas._kernels cimport Size

ctypedef void (*Task)(const void *job, Size index, char *scratch) noexcept nogil

cdef int thread_count(object workers, double cycles) except -1
cdef int run_tasks(Task task, const void *job, Size count, int threads, Size scratch_bytes,
                   bint uneven=*) except -1
cdef int run_long_tasks(Task task, const void *job, Size count, object workers, Size scratch_bytes,
                        double cycles) except -1

"""The loop of the dot product."""

cimport numpy as cnp

from sipblas._arrays cimport format_of
from sipblas._kernels cimport COMPLEX64, Run, Size, View, ceil_div
from sipblas._machine._threads cimport run_tasks, thread_count
from sipblas._machine._tiers cimport kernels

cnp.import_array()

cdef enum:
    # A tile is summed in float32, and the tiles in double precision.
    TILE = 2048
    # Tasks depend on the length alone, so that the number of threads changes no bit.
    MAX_TASKS = 1024

cdef struct Job:
    View views[2]
    Size itemsize[2]
    Size n, per_task
    double *sums


cdef void sum_task(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size start = index * job.per_task, stop = min(start + job.per_task, job.n)
    cdef Size[3] size = [1, 1, 0]
    cdef double[4] total = [0, 0, 0, 0]
    cdef float[4] sums
    cdef Run[2] runs
    cdef View view, staged = job.views[0]
    cdef int i
    staged.format, staged.stride[2] = COMPLEX64, 8
    while start < stop:
        size[2] = min(stop - start, <Size>TILE)
        for i in range(2):
            view = job.views[i]
            view.data += start * view.stride[2]
            if view.stride[2] != job.itemsize[i]:
                staged.data = scratch + i * 8 * TILE
                kernels.copy(&staged, &view, size, False)
                view = staged
            runs[i] = Run(view.data, view.format, False)
        kernels.dot(&runs[0], &runs[1], size[2], sums)
        for i in range(4):
            total[i] += sums[i]
        start += TILE
    for i in range(4):
        job.sums[4 * index + i] = total[i]


def dot(cnp.ndarray x, cnp.ndarray y, bint conj_x):
    """The sum of x * y, for equally long vectors of the kernels' complex types."""
    cdef Job job
    cdef cnp.ndarray array
    cdef Size i, tasks
    for i, array in enumerate((x, y)):
        job.views[i].data, job.views[i].format = array.data, format_of(array)
        job.views[i].stride[:] = [0, 0, array.strides[0]]
        job.itemsize[i] = cnp.PyArray_ITEMSIZE(array)
    job.n = x.shape[0]
    job.per_task = TILE * max(ceil_div(job.n, TILE * MAX_TASKS), 1)
    tasks = ceil_div(job.n, job.per_task)
    cdef double[4 * MAX_TASKS] sums
    job.sums = sums
    run_tasks(sum_task, &job, tasks, thread_count(None, 0.5 * job.n), 2 * 8 * TILE)

    cdef double re = 0, im = 0, sign = -1 if conj_x else 1
    for i in range(tasks):
        re += sums[4 * i] - sign * sums[4 * i + 1]
        im += sums[4 * i + 2] + sign * sums[4 * i + 3]
    return complex(re, im)

"""The loop of long dot products, which threads can share."""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from sipblas._call._operands cimport batch_size
from sipblas._call._pieces cimport IN_PLACE, Loop, Position, loop_of, run, usual_staging
from sipblas._call._walk cimport Axis, Tile, Walk, add_axis, count_tiles, cut, locate, start_walk
from sipblas._machine._threads cimport run_tasks
from sipblas._machine._tiers cimport common, family_table
from sipblas._products._product cimport OUT, A, B, K
from sipblas._products._tuning cimport TERMS_PER_CYCLE
from sipblas.kernels.common.types cimport (COMPLEX64, COMPLEX128, Run, Size, View, element_bytes,
                                           is_complex)
from sipblas.kernels.products.table cimport Table

cdef const Table *kernels = <const Table *>family_table("products")

cdef enum:
    # A run is summed in float32, and the runs in double precision.
    RUN = 2048
    # A task takes a segment, whatever the threads, so that their number changes no bit.
    SEGMENT = 4 * RUN
    # A piece has at most so many vectors, and so many whole segments. That bounds their sums.
    MOST_SUMS = 1 << 15

cdef struct Job:
    Walk walk
    View views[B + 1]
    double sign  # of the imaginary parts of a
    bint adds
    Size segments  # of each vector
    double complex *sums


cdef int sum_products(Operands *o) except -1:
    cdef Loop loop = loop_of(sum_piece, NULL)
    loop.staging, loop.summed = staging, K
    loop.largest_batch, loop.most_work = MOST_SUMS, MOST_SUMS * SEGMENT
    return run(o, &loop)


cdef int staging(const Operands *o, int index, const void *options) noexcept:
    if index != OUT:
        return usual_staging(o, index, options)
    return IN_PLACE if o.operand[OUT].format == COMPLEX128 else COMPLEX128


cdef void sum_segment(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Size start = 0
    cdef Size[3] size = [1, 1, 0]
    cdef double complex total = 0
    cdef float[4] sums
    cdef float[2][2 * RUN] buffers
    cdef Run[B + 1] runs
    cdef View view, staged = job.views[A]
    cdef int i
    staged.format, staged.stride[2] = COMPLEX64, 8
    while start < tile.size[0]:
        size[2] = min(tile.size[0] - start, <Size>RUN)
        for i in range(A, B + 1):
            view = job.views[i]
            view.data = tile.data[i] + start * view.stride[2]
            if not is_complex(view.format) or view.stride[2] != element_bytes(view.format):
                staged.data = <char *>buffers[i - A]
                common.copy(&staged, &view, size, False)
                view = staged
            runs[i] = Run(view.data, view.format, view.stride[2])
        kernels.dot(&runs[A], &runs[B], size[2], sums)
        total.real += sums[0] - job.sign * sums[1]
        total.imag += sums[2] + job.sign * sums[3]
        start += RUN
    job.sums[index] = total
    if job.segments == 1:
        store_sum(job, tile.data[OUT], job.sums + index)


cdef void store_sum(const Job *job, char *out, const double complex *sums) noexcept nogil:
    cdef double complex total = 0
    cdef Size i
    if job.adds:
        memcpy(&total, out, sizeof(total))
    for i in range(job.segments):
        total += sums[i]
    memcpy(out, &total, sizeof(total))


cdef int sum_piece(Operands *o, const Position *position, void *options) except -1:
    cdef Job job
    cdef Size i, vector, vectors = batch_size(o)
    for i in range(A, B + 1):
        job.views[i].format = o.operand[i].format
        job.views[i].stride[:] = [0, 0, o.operand[i].stride[K]]
    job.sign = -1 if o.operand[A].conj else 1
    start_walk(&job.walk, o, o.core_ndim)
    cdef Axis *terms = add_axis(&job.walk, o, K)
    cut(terms, 0, SEGMENT, RUN)
    cdef Size tasks = count_tiles(&job.walk)
    cdef double cycles = <double>vectors * o.size[K] / TERMS_PER_CYCLE
    cdef Tile tile
    job.adds, job.segments = position.adds, tasks // vectors
    job.sums = <double complex *>PyMem_Malloc(tasks * sizeof(double complex))
    if not job.sums:
        raise MemoryError
    try:
        run_tasks(sum_segment, &job, tasks, o.workers, 0, cycles)
        for vector in range(vectors if job.segments > 1 else 0):
            locate(&job.walk, vector * job.segments, &tile)
            store_sum(&job, tile.data[OUT], job.sums + vector * job.segments)
    finally:
        PyMem_Free(job.sums)
    return 0

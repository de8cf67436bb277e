"""The loop of sums over any axes.

A task takes a tile of the sums. If those are too few to share out, their terms are cut into
segments too. That depends on the shape alone, so the number of threads changes no bit.
"""

cimport numpy as cnp
from libc.string cimport memset

from sipblas._call._arrays cimport allocate, dtype_of, line_up
from sipblas._call._operands cimport Operands, product
from sipblas._call._walk cimport Axis, Tile, Walk, batch_axis, count_tiles, cut, locate, start_walk
from sipblas._core cimport MOST_LANES, SUM_CYCLES, SUM_TILE, TERM_MULTIPLE, TERMS_PER_CYCLE
from sipblas._machine._threads cimport carry_on, run_tasks
from sipblas._machine._tiers cimport family_table
from sipblas.kernels.common.types cimport FLOAT64, Run, Size, View, round_up
from sipblas.kernels.elementwise.table cimport MOST_SUMS, Table

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("elementwise")

cdef enum:
    X, OUT
    # Segments make at most so many tasks, which bounds the memory of their sums.
    MOST_TASKS = 2048

cdef struct Job:
    Walk sums, terms
    View x
    Run out
    bint squares
    double divisor
    Size segments, term_tiles, pitch
    double *partial_sums


def sum_over(cnp.ndarray x, cnp.ndarray out, bint squares, double divisor, int workers):
    """`out` has length 1 along the axes of the terms. Neither array is empty."""
    cdef Operands o
    cdef Job job
    cdef int i
    line_up(&o, (x, out), x.ndim)
    job.x.format, job.out.format = o.operand[X].format, o.operand[OUT].format
    job.squares, job.divisor = squares, divisor
    cdef double cycles = <double>product(o.size, 0, o.ndim) / TERMS_PER_CYCLE
    cycles += SUM_CYCLES * out.size
    for i in range(o.ndim):
        o.size[i] = out.shape[i]
    start_walk(&job.sums, &o, 0)
    o.count = 1
    for i in range(o.ndim):
        o.size[i] = x.shape[i] if out.shape[i] == 1 else 1
    start_walk(&job.terms, &o, 0)

    cdef Axis *sums = batch_axis(&job.sums, job.sums.ndim)
    cdef Axis *terms = batch_axis(&job.terms, job.terms.ndim)
    job.x.stride[:] = [0, sums.stride[X], terms.stride[X]]
    job.out.step = sums.stride[OUT]
    cdef bint by_rows = abs(terms.stride[X]) < abs(sums.stride[X])
    cdef Size width = min(max(SUM_TILE // terms.size, 1), MOST_SUMS) if by_rows else MOST_SUMS
    cut(sums, 0, width, MOST_LANES if width == MOST_SUMS else 1)
    cut(terms, 0, SUM_TILE // sums.tile, TERM_MULTIPLE)
    cdef Size tiles = count_tiles(&job.sums)
    job.term_tiles, job.pitch = count_tiles(&job.terms), round_up(2 * sums.tile, MOST_LANES)
    job.segments = max(min(MOST_TASKS // tiles, x.size // tiles // (2 * SUM_TILE),
                           job.term_tiles), 1)
    cdef Size count = tiles * job.segments * job.pitch if job.segments > 1 else 0
    cdef cnp.ndarray partial_sums = allocate(1, &count, dtype_of(FLOAT64))
    job.partial_sums = <double *>partial_sums.data
    run_tasks(sum_segment, &job, tiles * job.segments, workers,
              job.pitch * sizeof(double), cycles)
    if job.segments > 1:
        run_tasks(join_segments, &job, tiles, workers, 0, count)


cdef void sum_segment(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size i, segment = index % job.segments
    cdef double *to = <double *>scratch
    if job.segments > 1:
        to = job.partial_sums + index * job.pitch
    cdef Tile sums, terms
    cdef View x = job.x
    locate(&job.sums, index // job.segments, &sums)
    memset(to, 0, job.pitch * sizeof(double))
    cdef Size each = job.term_tiles // job.segments, rest = job.term_tiles % job.segments
    cdef Size first = segment * each + min(segment, rest)
    for i in range(first, first + each + (segment < rest)):
        locate(&job.terms, i, &terms)
        x.data = sums.data[X] + (terms.data[X] - job.terms.data[X])
        kernels.add_terms(&x, sums.size[0], terms.size[0], job.squares, to)
        if i % 16 == 15 and not carry_on():
            return
    if job.segments == 1:
        store(job, &sums, to)


cdef void join_segments(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef double *first = job.partial_sums + index * job.segments * job.pitch
    cdef Size i, segment
    cdef Tile sums
    locate(&job.sums, index, &sums)
    for segment in range(1, job.segments):
        for i in range(2 * sums.size[0]):
            first[i] += first[segment * job.pitch + i]
    store(job, &sums, first)


cdef inline void store(const Job *job, const Tile *sums, double *values) noexcept nogil:
    cdef Run out = Run(sums.data[OUT], job.out.format, job.out.step)
    kernels.store_sums(values, sums.size[0], job.divisor, &out)

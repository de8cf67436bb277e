"""The loops of recursive filters. Each runs along the last axis."""

cimport cython
cimport numpy as cnp
from libc.string cimport memcpy, memset

from sipblas._call._arrays cimport line_up, rows_of
from sipblas._call._operands cimport Operands, batch_size
from sipblas._call._walk cimport Axis, Tile, Walk, batch_axis, count_tiles, cut, locate, start_walk
from sipblas._machine._threads cimport carry_on, run_tasks
from sipblas._machine._tiers cimport common, family_table
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.filter.table cimport Recursion, Table

from sipblas.signal import _tuning

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("filter")

cdef enum:
    STATE, X, OUT
    # Ctrl-C waits for so many samples times sections.
    MOST_STEPS = 1 << 21

cdef struct Job:
    Walk walk
    Recursion recursion
    Size own_bytes  # of a state that each task keeps at the start of its scratch


def recurse(cnp.ndarray sections, cnp.ndarray x, cnp.ndarray state, cnp.ndarray out, int workers):
    """`state` has x's batch axes, and then contiguous delays in double. `out` may be None.

    A read-only state stands for rest, and the final delays are dropped.
    """
    cdef Operands o
    cdef Job job
    cdef Recursion *f = &job.recursion
    cdef int last = x.ndim - 1
    line_up(&o, (state, x, x if out is None else out), last)
    start_walk(&job.walk, &o, 0)
    cdef Axis *signals = batch_axis(&job.walk, job.walk.ndim)
    f.x, f.out = rows_of(x, signals.stride[X]), rows_of(x if out is None else out,
                                                        signals.stride[OUT])
    if out is None:
        f.out.data = NULL
    f.parts, f.length = 1 + cnp.PyArray_ISCOMPLEX(state), x.shape[last]
    f.sections, f.count = <double *>sections.data, sections.shape[0]
    f.state_stride, job.own_bytes = signals.stride[STATE], 0
    if not cnp.PyArray_ISWRITEABLE(state):
        f.state_stride = 2 * f.count * f.parts * sizeof(double)
        job.own_bytes = f.state_stride * common.lanes
    cut(signals, 0, common.lanes // f.parts, common.lanes // f.parts)
    cdef Size tiles = count_tiles(&job.walk) if batch_size(&o) else 0
    cdef double each = _tuning.SECTION_CYCLES * f.count + _tuning.OUTPUT_CYCLES
    run_tasks(recurse_tile, &job, tiles, workers,
              job.own_bytes + kernels.recursion_scratch(f.count), each * tiles * f.length)


cdef void recurse_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Recursion f = job.recursion
    cdef Size first = 0
    f.signals, f.state = tile.size[0], scratch if job.own_bytes else tile.data[STATE]
    memset(scratch, 0, job.own_bytes)
    while first < job.recursion.length and carry_on():
        f.length = min(job.recursion.length - first, MOST_STEPS // f.count + 1)
        f.x.data = tile.data[X] + first * f.x.stride[2]
        if f.out.data:
            f.out.data = tile.data[OUT] + first * f.out.stride[2]
        kernels.recurse(&f, scratch + job.own_bytes)
        first += f.length


@cython.boundscheck(False)
@cython.wraparound(False)
def chain(const long double[:, ::1] transition, double[:, :, :, ::1] states,
          double[:, :, ::1] start):
    """Turn the state in which each stretch would end from rest into that in which it starts.

    The axes of `states` are signals, stretches, delays and parts. `start` is the state before the
    first stretch, and becomes that after the last. Row j of `transition` is what a stretch of
    zeros leaves of a unit in delay j.
    """
    cdef Size signal, stretch, i, j, part, delays = states.shape[2], parts = states.shape[3]
    cdef double[:, ::1] end = start[0].copy()
    # Behind a high-pass, an offset in the signal leaves terms that are far larger than their sum.
    cdef long double total
    with nogil:
        for signal in range(states.shape[0]):
            for stretch in range(states.shape[1]):
                for i in range(delays):
                    for part in range(parts):
                        total = states[signal, stretch, i, part]
                        # A section does not depend on later ones, whose NaN must not reach it.
                        for j in range(i // 2 * 2 + 2):
                            total += transition[j, i] * start[signal, j, part]
                        end[i, part] = total
                memcpy(&states[signal, stretch, 0, 0], &start[signal, 0, 0], 8 * delays * parts)
                memcpy(&start[signal, 0, 0], &end[0, 0], 8 * delays * parts)

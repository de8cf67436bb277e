"""The loops of filters that are computed term by term. Each runs along the last axis."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.stdlib cimport labs
from libc.string cimport memset
from libcpp.numeric cimport gcd

from sipblas._call._arrays cimport line_up, rows_of
from sipblas._call._operands cimport Operands, batch_size
from sipblas._call._walk cimport (Axis, Tile, Walk, add_axis, batch_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._threads cimport carry_on, run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport common, family_table
from sipblas.kernels.common.types cimport Run, Scalar, Size, ceil_div, round_up
from sipblas.kernels.elementwise.table cimport Table as Elementwise
from sipblas.kernels.filter.table cimport Interpolation, Polyphase, Table

from sipblas.signal import _tuning

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("filter")
cdef const Elementwise *elementwise = <const Elementwise *>family_table("elementwise")

LANES = common.lanes
cdef double TAP_CYCLES = _tuning.TAP_CYCLES, MOVE_TAPS = _tuning.MOVE_TAPS
cdef double SCATTER_FACTOR = _tuning.SCATTER_FACTOR

cdef enum:
    OUT, X, TAPS
    POSITIONS = TAPS
    # A task of the interpolator takes a multiple of so many positions.
    POSITION_MULTIPLE = 16
    # Ctrl-C waits for a lane's outputs times their taps.
    MOST_TERMS = 1 << 23
    # Frames are searched a few at a time, and stay in the cache from their sums to their samples.
    MOST_FRAMES = 32
    FRAME_SAMPLES = 1 << 14
    # So many weak samples in a row are a gap. Steady noise all but never has one.
    LEAST_GAP = 32

# A transform errs by a rounding of its frame's mean power. That is within ten times the error of
# a direct sum where the samples have this share of that power.
cdef double STRONG_SHARE = 1 / 64.0

cdef struct FilterJob:
    Walk walk
    Polyphase filter
    # The outputs that one call of the kernel covers, and how many such spans a signal has.
    Size span, spans, spans_in_task

cdef struct MendingJob:
    Walk walk
    Polyphase filter
    Size taps_stride

cdef struct InterpolationJob:
    Walk walk
    Interpolation interpolation


cdef Polyphase filter_of(cnp.ndarray x, cnp.ndarray taps, cnp.ndarray out, const Axis *signals,
                         Size up, Size down, Size offset) except *:
    cdef Polyphase f
    cdef int last = out.ndim - 1
    f.x.view, f.x.length, f.x.hop = rows_of(x, signals.stride[X]), x.shape[last], 0
    f.out.view, f.out.length, f.out.hop = rows_of(out, signals.stride[OUT]), out.shape[last], 0
    f.phases, f.depth = taps.shape[last], taps.shape[last + 1]
    f.complex_taps, f.up, f.down, f.offset = cnp.PyArray_ISCOMPLEX(taps), up, down, offset
    return f


def polyphase(cnp.ndarray taps, Size up, Size down, cnp.ndarray x, cnp.ndarray out, Size offset,
              int workers):
    """`taps` is contiguous float32 or complex64, with x's batch axes, then phases and depth."""
    cdef Operands o
    cdef FilterJob job
    cdef Polyphase *f = &job.filter
    line_up(&o, (out, x, taps), out.ndim - 1)
    start_walk(&job.walk, &o, 0)
    cdef Axis *signals = batch_axis(&job.walk, job.walk.ndim)
    f[0] = filter_of(x, taps, out, signals, up, down, offset)

    # The lanes take either several signals, or stretches of one that start in the same phase.
    cdef Size length = f.out.length, common_factor = gcd(up, down), period = up // common_factor
    cdef Size chunk = min(kernels.chunk(f), max(MOST_TERMS // f.depth, 1))
    cdef Size spans = ceil_div(length, kernels.lanes * max(chunk // period, 1) * period)
    cdef Size stretch = round_up(ceil_div(length, kernels.lanes * spans), period)
    cdef Size together = 1 if signals.stride[TAPS] else min(signals.size, kernels.lanes)
    cdef double across = ceil_div(signals.size, together) * cost(f, length)
    cdef double along = signals.size * cost(f, stretch) * ceil_div(length, kernels.lanes * stretch)
    if labs(f.x.view.stride[2]) < labs(f.x.view.stride[1]):
        across *= SCATTER_FACTOR
    if along < across and stretch < length:
        f.out.hop, f.x.hop = stretch, stretch // period * (down // common_factor)
        f.x.view.stride[1] = f.out.view.stride[1] = 0
        f.count, job.span, together = stretch, kernels.lanes * stretch, 1
    else:
        f.count = job.span = chunk
    cut(signals, 0, together, together)

    cdef double cycles = TAP_CYCLES * min(across, along) * (batch_size(&o) // signals.size)
    cdef int threads = thread_count(workers, cycles)
    cdef Size tiles = count_tiles(&job.walk)
    job.spans = ceil_div(length, job.span)
    job.spans_in_task = ceil_div(job.spans, ceil_div(tasks_wanted(threads, cycles), tiles))
    run_tasks(filter_spans, &job, tiles * ceil_div(job.spans, job.spans_in_task), workers,
              kernels.scratch(f), cycles)


cdef double cost(const Polyphase *f, double outputs) except -1:
    cdef double inputs = outputs * f.down / f.up + f.depth
    return outputs * f.depth * (1 + f.complex_taps) + MOVE_TAPS * (inputs + outputs)


cdef void filter_spans(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const FilterJob *job = <const FilterJob *>shared
    cdef Size span, tasks = ceil_div(job.spans, job.spans_in_task)
    cdef Size first = index % tasks * job.spans_in_task
    cdef Tile tile
    locate(&job.walk, index // tasks, &tile)
    cdef Polyphase f = job.filter
    f.x.view.data, f.out.view.data, f.taps = tile.data[X], tile.data[OUT], <float *>tile.data[TAPS]
    f.lanes = tile.size[0]
    for span in range(first, min(first + job.spans_in_task, job.spans)):
        f.first = span * job.span
        if f.out.hop:
            f.lanes = min(ceil_div(f.out.length - f.first, f.out.hop), kernels.lanes)
        kernels.polyphase(&f, scratch)


def mend(cnp.ndarray x, cnp.ndarray taps, cnp.ndarray out, Size offset, int workers):
    """Each row of `out` was made by a transform of that of `x`. Sum again, term by term, the
    outputs that a NaN or a burst elsewhere in the row may have spoilt."""
    cdef Operands o
    cdef MendingJob job
    line_up(&o, (out, x, taps), out.ndim - 1)
    start_walk(&job.walk, &o, 0)
    cdef Axis *frames = batch_axis(&job.walk, job.walk.ndim)
    job.filter = filter_of(x, taps, out, frames, 1, 1, offset)
    job.taps_stride = frames.stride[TAPS]
    cdef Size length = job.filter.x.length, together = FRAME_SAMPLES // max(length, 1)
    if labs(job.filter.x.view.stride[1]) < labs(job.filter.x.view.stride[2]):
        together = MOST_FRAMES
    cut(frames, 0, min(together, <Size>MOST_FRAMES))
    cdef double cycles = <double>batch_size(&o) * length
    run_tasks(mend_frames, &job, count_tiles(&job.walk) if length else 0,
              workers, kernels.scratch(&job.filter), cycles)


cdef void mend_frames(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const MendingJob *job = <const MendingJob *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Polyphase f = job.filter
    cdef double[4 * MOST_FRAMES] squares
    cdef double power
    cdef Size i
    f.x.view.data = tile.data[X]
    memset(squares, 0, sizeof(squares))
    elementwise.add_terms(&f.x.view, tile.size[0], f.x.length, True, squares)
    f.x.view.stride[1] = f.out.view.stride[1] = 0
    for i in range(tile.size[0]):
        f.x.view.data = tile.data[X] + i * job.filter.x.view.stride[1]
        f.out.view.data = tile.data[OUT] + i * job.filter.out.view.stride[1]
        f.taps = <float *>(tile.data[TAPS] + i * job.taps_stride)
        power = (squares[2 * i] + squares[2 * i + 1]) / f.x.length
        if not isfinite(power):
            sum_directly(f, 0, f.out.length, scratch)
        elif power:
            mend_gaps(&f, power * STRONG_SHARE, scratch)


cdef inline bint is_strong(const Run *x, Size i, double least) noexcept nogil:
    cdef Scalar z = kernels.sample(x, i)
    return <double>z.re * z.re + <double>z.im * z.im >= least


cdef Size next_gap(const Run *x, Size start, Size length, Size span, double least) noexcept nogil:
    """Find where `span` weak samples next begin, or else the weak samples at the end.

    The search steps back from the end of each span, so in a steady signal it reads one in so many.
    """
    cdef Size i
    while start < length:
        i = min(start + span, length) - 1
        while i >= start and not is_strong(x, i, least):
            i -= 1
        if i < start:
            break
        start = i + 1
    return start


cdef void mend_gaps(const Polyphase *f, double least, char *scratch) noexcept nogil:
    """Sum each output that has a gap under any of its taps, as their weight may all lie there."""
    cdef Run x = Run(f.x.view.data, f.x.view.format, f.x.view.stride[2])
    cdef Size span = min(<Size>LEAST_GAP, f.depth), length = f.x.length, start = 0, end = 0
    # The outputs still to be summed, counted by their newest samples. Neighbours are joined.
    cdef Size first = 0, last = 0, low, high
    while end < length:
        end = start
        while end < length and not is_strong(&x, end, least):
            end += 1
        low, high = start, end + f.depth - 1
        # A shorter run at an end of the frame counts only for the outputs that see nothing else.
        if end - start < span:
            low, high = (start + f.depth - 1, high) if start else (low, end)
        if low > last:
            sum_directly(f[0], first - f.offset, last - f.offset, scratch)
            first = low
        last, start = high, next_gap(&x, end, length, span, least)
    sum_directly(f[0], first - f.offset, last - f.offset, scratch)


cdef void sum_directly(Polyphase f, Size first, Size end, char *scratch) noexcept nogil:
    cdef Size longest = max(MOST_TERMS // f.depth, 1)
    end = min(end, f.out.length)
    f.first, f.out.length = max(first, 0), end
    while f.first < end and carry_on():
        f.count = f.x.hop = f.out.hop = min(ceil_div(end - f.first, kernels.lanes), longest)
        f.lanes = min(ceil_div(end - f.first, f.count), kernels.lanes)
        kernels.polyphase(&f, scratch)
        f.first += f.lanes * f.count


def interpolate(cnp.ndarray x, cnp.ndarray positions, cnp.ndarray table, Size taps, bint blends,
                cnp.ndarray out, int workers):
    """`table` is as the kernel's, and `positions` are finite float64."""
    cdef Operands o
    cdef InterpolationJob job
    cdef Interpolation *f = &job.interpolation
    cdef int last = out.ndim - 1
    line_up(&o, (out, x, positions), out.ndim)
    f.x = Run(NULL, o.operand[X].format, x.strides[last])
    f.out = Run(NULL, o.operand[OUT].format, out.strides[last])
    f.positions.step, o.operand[X].stride[last] = positions.strides[last], 0
    f.length, f.table, f.taps, f.blends = x.shape[last], <float *>table.data, taps, blends
    f.phases, f.pitch = table.shape[0] - 1, table.shape[1]
    start_walk(&job.walk, &o, 0, last)
    cdef Axis *outputs = add_axis(&job.walk, &o, last)
    cdef double cycles = _tuning.POSITION_CYCLES + _tuning.WEIGHT_CYCLES * taps // common.lanes
    cycles *= batch_size(&o)
    cdef int threads = thread_count(workers, cycles)
    cut(outputs, 0, outputs.size)
    share_out(&job.walk, outputs, tasks_wanted(threads, cycles), POSITION_MULTIPLE)
    run_tasks(interpolate_tile, &job, count_tiles(&job.walk), workers, f.pitch * sizeof(float),
              cycles)


cdef void interpolate_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const InterpolationJob *job = <const InterpolationJob *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Interpolation f = job.interpolation
    f.x.data, f.out.data, f.positions.data = tile.data[X], tile.data[OUT], tile.data[POSITIONS]
    f.count = tile.size[0]
    kernels.interpolate(&f, scratch)

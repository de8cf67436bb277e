"""The loop of a batch of transforms, or of circular convolutions."""

import numpy as np

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

cimport sipblas.kernels.fft.table as table
from sipblas._call._arrays cimport empty, line_up, rows_of
from sipblas._call._operands cimport Operands, batch_size
from sipblas._call._walk cimport (Axis, Tile, Walk, batch_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._threads cimport run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport common, family_table
from sipblas.kernels.common.types cimport Size, ceil_div, round_up
from sipblas.kernels.fft.table cimport STEPS, End, Pass, Passes, Table, Transform

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("fft")

LANES = common.lanes
globals()["LARGEST_RADIX"] = table.LARGEST_RADIX

cdef enum:
    OUT, X, SPECTRUM

# Threads share a split transform, or take whole ones. These were fitted on two cores of a Zen 5.
cdef enum:
    # A task of fewer points is over before its rows have reached another core.
    SHORTEST_SHARED = 1 << 17
    # A longer one does not fit a core's caches, and would take too much scratch.
    LONGEST_WHOLE = 1 << 18
    # Transforms that lie side by side are taken so many at a time, to use whole cache lines, or
    # shared so many points at a time.
    ADJACENT = 8
    ADJACENT_POINTS = 1 << 22

# Sharing costs more than idle threads do, if whole transforms keep this share of them busy.
cdef double BUSY_ENOUGH = 0.7

cdef struct Job:
    Walk walk
    Transform transform
    Size spectrum_stride

cdef struct StepJob:
    Transform transform
    Size count
    int step
    char *shared


@cython.final
cdef class Plan:
    """Holds the tables of `_plans`: for each stage its passes and order. It never changes.

    The twiddles between two stages are float32, or only the roots that make them, in float64.
    """

    cdef table.Plan plan
    cdef object tables
    cdef double cycles

    def __init__(self, stages, cnp.ndarray twiddles, double cycles):
        self.tables, self.cycles = (stages, twiddles), cycles
        self.plan.n = 1
        if twiddles is not None and twiddles.dtype == float:
            self.plan.roots = <const double *>twiddles.data
        else:
            self.plan.twiddles = floats(twiddles)
        cdef Passes *stage = &self.plan.first
        cdef cnp.ndarray order
        for passes, order in stages:
            stage.n, stage.count = len(order), len(passes)
            stage.order = <const int32_t *>order.data
            for i, (roots, factors) in enumerate(passes):
                stage.each[i] = Pass(len(roots), floats(roots), floats(factors))
            self.plan.n *= stage.n
            stage = &self.plan.second

    @property
    def n(self):
        return self.plan.n

    def run(self, cnp.ndarray x, cnp.ndarray out, int workers, double scale=1, bint inverse=False,
            cnp.ndarray before=None, cnp.ndarray after=None, tuple real_in=(-1, -1),
            tuple real_out=(-1, -1), cnp.ndarray spectrum=None):
        """Transform along the last axis, which may be shorter than n in both arrays.

        With a spectrum, multiply by it and transform back. It has x's rank and may be broadcast.
        It and the two windows are complex64, and contiguous along that axis.
        """
        cdef Operands o
        cdef Job job
        line_up(&o, (out, x) if spectrum is None else (out, x, spectrum), out.ndim - 1)
        start_walk(&job.walk, &o, 0)
        cdef Axis *batch = batch_axis(&job.walk, job.walk.ndim)
        job.transform.plan, job.transform.scale, job.transform.inverse = &self.plan, scale, inverse
        job.transform.input = end_of(x, batch.stride[X], before, real_in)
        job.transform.out = end_of(out, batch.stride[OUT], after, real_out)
        job.transform.spectrum = floats(spectrum)
        job.spectrum_stride = 0 if spectrum is None else batch.stride[SPECTRUM]

        cdef double cycles = self.cycles * batch_size(&o)
        cdef int threads = thread_count(workers, cycles)
        cdef Size together = common.lanes
        if self.plan.second.n:
            together = min(batch.size, ADJACENT if lie_side_by_side(&job) else 1)
            if is_shared(self.plan.n, together, ceil_div(batch_size(&o), together), threads):
                run_in_steps(&job, batch, workers, threads, self.cycles)
                return
        cut(batch, 0, batch.size)
        share_out(&job.walk, batch, tasks_wanted(threads, cycles), together)
        run_tasks(transform, &job, count_tiles(&job.walk), workers,
                  kernels.scratch(&job.transform), cycles)


cdef bint is_shared(Size n, Size together, Size tasks, int threads) noexcept:
    """Else there would be so many `tasks`, each of so many transforms `together`."""
    return n > LONGEST_WHOLE or (
        n * together >= SHORTEST_SHARED and tasks < BUSY_ENOUGH * round_up(tasks, threads)
    )


cdef bint lie_side_by_side(const Job *job) noexcept:
    return abs(job.transform.input.view.stride[1]) < abs(job.transform.input.view.stride[2])


cdef int run_in_steps(Job *job, Axis *batch, int workers, int threads, double cycles) except -1:
    """Share a few transforms at a time, each of which takes one core so many cycles."""
    cdef StepJob steps = StepJob(job.transform, 0, 0, NULL)
    cdef Transform *t = &steps.transform
    cdef Size points = threads * <Size>LONGEST_WHOLE, index
    if lie_side_by_side(job):
        points = max(points, <Size>ADJACENT_POINTS)
    cut(batch, 0, 1 if job.spectrum_stride else points // t.plan.n)
    cdef cnp.ndarray shared = empty((kernels.shared_bytes(t, batch.tile),), np.dtype(np.uint8))
    cdef Tile tile
    cdef int step
    for index in range(count_tiles(&job.walk)):
        locate(&job.walk, index, &tile)
        t.input.view.data, t.out.view.data = tile.data[X], tile.data[OUT]
        if t.spectrum:
            t.spectrum = <const float *>tile.data[SPECTRUM]
        steps.count, steps.shared = tile.size[0], shared.data
        for step in range(STEPS):
            steps.step = step
            run_tasks(run_step, &steps, kernels.tasks(t, steps.count, step), workers,
                      kernels.step_scratch(t), steps.count * cycles / 2)
    return 0


cdef void run_step(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const StepJob *job = <const StepJob *>shared
    kernels.run_task(&job.transform, job.count, job.step, index, job.shared, scratch)


cdef const float *floats(cnp.ndarray array) noexcept:
    return <const float *>(NULL if array is None else cnp.PyArray_DATA(array))


cdef End end_of(cnp.ndarray array, Size stride, cnp.ndarray window, tuple real) except *:
    cdef End end
    end.view, end.length = rows_of(array, stride), array.shape[array.ndim - 1]
    end.window = floats(window)
    end.real[0], end.real[1] = real
    return end


cdef void transform(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Transform own = job.transform
    cdef Size i, together = 1 if job.spectrum_stride else tile.size[0]
    for i in range(tile.size[0] // together):
        own.input.view.data = tile.data[X] + i * own.input.view.stride[1]
        own.out.view.data = tile.data[OUT] + i * own.out.view.stride[1]
        if own.spectrum:
            own.spectrum = <const float *>(tile.data[SPECTRUM] + i * job.spectrum_stride)
        kernels.transform(&own, together, scratch)

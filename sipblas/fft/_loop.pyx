"""The loop of a batch of transforms, or of circular convolutions."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport int32_t

cimport sipblas.kernels.fft.table as table
from sipblas._call._arrays cimport line_up, rows_of
from sipblas._call._operands cimport Operands, batch_size
from sipblas._call._walk cimport (Axis, Tile, Walk, batch_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._threads cimport run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport common, family_table
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.fft.table cimport End, Pass, Passes, Table, Transform

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("fft")

LANES = common.lanes
globals()["LARGEST_RADIX"] = table.LARGEST_RADIX

cdef enum:
    OUT, X, SPECTRUM

cdef struct Job:
    Walk walk
    Transform transform
    Size spectrum_stride


@cython.final
cdef class Plan:
    """Holds the tables of `_plans`: for each stage its passes and order. It never changes."""

    cdef table.Plan plan
    cdef object tables
    cdef double cycles

    def __init__(self, stages, cnp.ndarray twiddles, double cycles):
        self.tables, self.cycles = (stages, twiddles), cycles
        self.plan.n, self.plan.twiddles = 1, floats(twiddles)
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
        cut(batch, 0, batch.size)
        share_out(&job.walk, batch, tasks_wanted(threads, cycles),
                  1 if self.plan.second.n else common.lanes)
        run_tasks(transform, &job, count_tiles(&job.walk), workers, kernels.scratch(&self.plan),
                  cycles)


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

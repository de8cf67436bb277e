"""The loops before and after the transforms of a spectrum. They run on the calling thread."""

cimport numpy as cnp

from sipblas._call._arrays cimport format_of, line_up
from sipblas._call._operands cimport Operands, batch_size
from sipblas._call._walk cimport Axis, Tile, Walk, count_tiles, cut, locate, start_walk
from sipblas._machine._threads cimport run_tasks
from sipblas._machine._tiers cimport family_table
from sipblas.kernels.common.types cimport BFLOAT16, Rows, Scalar, Size, is_complex
from sipblas.kernels.filter.table cimport Table

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("filter")

cdef enum:
    OUT, X

cdef struct Job:
    Walk walk
    const Axis *rows
    const void *factors
    Size n
    int format
    bint tapers, centres


def can_taper(cnp.ndarray x):
    return format_of(x.descr) <= BFLOAT16 and x.strides[x.ndim - 1] == cnp.PyArray_ITEMSIZE(x)


def taper(cnp.ndarray x, cnp.ndarray window, bint centres, cnp.ndarray out):
    """The window has a float32 for each real number of a row, and so has the start of out's."""
    cdef Job job
    job.format, job.tapers, job.centres = format_of(x.descr), True, centres
    job.n = x.shape[x.ndim - 1] * (1 + is_complex(job.format))
    run_rows(&job, x, window, out)


def untangle(cnp.ndarray z, cnp.ndarray twiddles, cnp.ndarray out):
    """All are complex64, and the rows of both have one number more than there are twiddles."""
    cdef Job job
    job.format, job.tapers, job.n = format_of(z.descr), False, twiddles.shape[0]
    run_rows(&job, z, twiddles, out)


cdef int run_rows(Job *job, cnp.ndarray x, cnp.ndarray factors, cnp.ndarray out) except -1:
    cdef Operands o
    line_up(&o, (out, x), out.ndim - 1)
    start_walk(&job.walk, &o, 0)
    cdef Axis *rows = &job.walk.axes[job.walk.ndim - 1]
    cut(rows, 0, rows.size)
    job.rows, job.factors = rows, factors.data
    return run_tasks(run_tile, job, count_tiles(&job.walk), 1, 0, <double>batch_size(&o) * job.n)


cdef void run_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Rows x = Rows(tile.data[X], job.rows.stride[X], job.format)
    cdef Rows out = Rows(tile.data[OUT], job.rows.stride[OUT], 0)
    if job.tapers:
        kernels.taper(&x, tile.size[0], job.n, <const float *>job.factors, job.centres, &out)
    else:
        kernels.untangle(&x, tile.size[0], job.n, <const Scalar *>job.factors, &out)

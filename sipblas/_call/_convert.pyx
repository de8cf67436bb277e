"""Copies a piece of an operand between the caller's type and layout and those of its loop."""

import numpy as np

cimport numpy as cnp
from cpython.object cimport PyObject

from sipblas._call._arrays cimport allocate, array_of, dtype_of, format_of, line_up
from sipblas._call._operands cimport Operand, product
from sipblas._call._walk cimport (Axis, Tile, Walk, count_tiles, cut, innermost_free_axis, locate,
                                  start_walk)
from sipblas._machine._threads cimport run_tasks
from sipblas._machine._tiers cimport common
from sipblas.kernels.common.types cimport (COMPLEX64, COMPLEX128, SWAPPED_BCOMPLEX32,
                                           SWAPPED_COMPLEX64, Size, View, is_complex, is_readable)

from sipblas._call._overflow import noting_overflow

cnp.import_array()

cdef enum:
    # A tile has about this many elements, and takes at least this many of each axis that has them.
    COPY_TILE = 4096
    LEAST_SIDE = 16

cdef struct CopyJob:
    Walk walk
    View to, source
    bint conj

cdef struct Narrowing:
    const double *source
    float *to
    Size count
    bint to_odd


cdef int convert(Operands *pair) except -1:
    """Copy the second operand to the first, conjugated if it says so. One of them is dense.

    The kernels do what they can, as NumPy converts half types slowly.
    """
    cdef Operand *to = &pair.operand[TO]
    cdef Operand *source = &pair.operand[FROM]
    cdef Size count = product(pair.size, 0, pair.ndim)
    cdef cnp.ndarray single
    cdef char *dense = to.data
    cdef Narrowing narrowing
    if count == 0:
        return 0
    if SWAPPED_COMPLEX64 <= to.format <= SWAPPED_BCOMPLEX32:
        to.format -= SWAPPED_COMPLEX64
        native = dtype_of(to.format)
        to.dtype = <PyObject *>native
        convert(pair)
        array_of(to, pair.ndim, pair.size).byteswap(True)
        return 0
    if (to.format == COMPLEX64 and is_readable(source.format)) or (
        source.format == COMPLEX64 and is_complex(to.format)
    ):
        return copy(pair)
    if to.format == COMPLEX128 and is_readable(source.format):
        # It goes by way of its own second half, which is read before it is overwritten.
        redirect(pair, TO, dense + 8 * count)
        copy(pair)
        common.widen(<float *>to.data, <double *>dense, 2 * count)
    elif source.format == COMPLEX128 and is_complex(to.format) and is_dense(pair):
        single = allocate(1, &count, dtype_of(COMPLEX64))
        narrowing = Narrowing(<double *>source.data, <float *>single.data, 2 * count,
                              to.format != COMPLEX64)
        run_tasks(narrow, &narrowing, 1, 1, 0, count)
        redirect(pair, FROM, single.data)
        copy(pair)
    else:
        with noting_overflow():
            target = array_of(to, pair.ndim, pair.size)
            cnp.PyArray_CopyInto(target, array_of(source, pair.ndim, pair.size))
            if source.conj:
                np.conjugate(target, out=target)
    return 0


def kernels_read(cnp.ndarray array):
    return is_readable(format_of(array.descr))


def converted(cnp.ndarray source, cnp.dtype dtype):
    """A contiguous copy."""
    to = allocate(source.ndim, <const Size *>source.shape, dtype)
    store(to, source)
    return to


def as_type(cnp.ndarray source, cnp.dtype dtype):
    """Itself if it has that type, and otherwise a contiguous copy."""
    return source if source.descr == dtype else converted(source, dtype)


def store(cnp.ndarray to, cnp.ndarray source, bint conj=False):
    """Copy and round. A complex128 `to` is contiguous, unless the source is in double too."""
    cdef Operands pair
    line_up(&pair, (to, source), to.ndim)
    pair.operand[FROM].conj = conj
    convert(&pair)


cdef void narrow(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Narrowing *job = <const Narrowing *>shared
    common.narrow(job.source, job.to, job.count, job.to_odd)


cdef bint is_dense(const Operands *pair) noexcept:
    """Whether the source fills the bytes from its start on, as a staged operand does."""
    cdef const Operand *source = &pair.operand[FROM]
    cdef Size step = source.itemsize, count = product(pair.size, 0, pair.ndim)
    cdef int axis, _
    for _ in range(pair.ndim):
        for axis in range(pair.ndim):
            if pair.size[axis] > 1 and source.stride[axis] == step:
                step *= pair.size[axis]
    return step == count * source.itemsize


cdef void redirect(Operands *pair, int role, char *single) noexcept:
    """Put a complex64 array in the place of a dense complex128 operand."""
    cdef Operand *operand = &pair.operand[role]
    cdef int axis
    operand.data, operand.format, operand.itemsize = single, COMPLEX64, 8
    for axis in range(pair.ndim):
        operand.stride[axis] //= 2


cdef void copy_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const CopyJob *job = <const CopyJob *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef View to = job.to, source = job.source
    to.data, source.data = tile.data[TO], tile.data[FROM]
    common.copy(&to, &source, tile.size, job.conj)


cdef int copy(const Operands *pair) except -1:
    cdef CopyJob job
    cdef Axis *axis
    cdef Size left = COPY_TILE
    cdef int role
    start_walk(&job.walk, pair, 0)
    job.to.format, job.source.format = pair.operand[TO].format, pair.operand[FROM].format
    job.conj = pair.operand[FROM].conj
    for role in reversed(range(3)):
        axis = innermost_free_axis(&job.walk)
        cut(axis, role, max(left, LEAST_SIDE))
        left //= axis.tile
        job.to.stride[role], job.source.stride[role] = axis.stride[TO], axis.stride[FROM]
    # It stays on this thread, whose caches the loop or another library will read next.
    return run_tasks(copy_tile, &job, count_tiles(&job.walk), 1, 0,
                     product(pair.size, 0, pair.ndim))

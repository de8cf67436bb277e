"""The element-wise loops."""

cimport numpy as cnp
from libc.stdlib cimport labs

from sipblas._arrays cimport format_of, source_format_of
from sipblas._kernels cimport COMPLEX64, Run, Scalar, Size, View, is_real
from sipblas._machine._threads cimport run_tasks, thread_count
from sipblas._machine._tiers cimport kernels, streams
from sipblas._plain cimport are_plain, is_plain_scalar, plain_result
from sipblas._walk cimport (NO_ROLE, Axis, Tile, Walk, add_axis, count_tiles, cut, locate,
                            start_walk)

from sipblas._arrays import PAIR_TYPES, SOURCE_TYPES
from sipblas._dtypes import PLAIN_TYPES

cnp.import_array()

cdef enum:
    OUT, X, Y, OPERANDS

cdef enum:
    # Elements in a tile that is read in place, and in one that passes through scratch memory.
    DIRECT_TILE = 8192
    STAGED_TILE = 4096
    STAGING_BYTES = 8 * STAGED_TILE
    # A shorter row costs more in its own kernel call than gathered with its neighbours.
    SHORTEST_DIRECT_ROW = 64
    # Steps of a tile along an input that lies across the result.
    CROSSING = 128
    # A larger result would leave the caches before anyone read it.
    STREAM_BYTES = 16 << 20
    # Each streamed row of a tile ends in a fence, which waits for memory.
    STREAM_ROW = 1024
    STREAM_TILE = 1 << 17
    # So that a thread that is done early finds some left.
    TILES_PER_THREAD = 8
    # Up to here the GIL costs more to release and regain than the product takes.
    TINY = 2048

cdef enum Operation:
    MUL, SCALE, AXPY

cdef struct Job:
    Operation operation
    Scalar alpha
    Walk walk
    View views[OPERANDS]
    Size itemsize[OPERANDS]
    bint conj, stream


cdef inline void operate(const Job *job, const Run *runs, Size n, bint stream) noexcept nogil:
    if job.operation == MUL:
        kernels.mul(&runs[X], &runs[Y], &runs[OUT], n, job.conj, stream)
    else:
        kernels.axpy(job.alpha, &runs[X], &runs[Y] if job.operation == AXPY else NULL, &runs[OUT],
                     n, stream)


cdef void operate_on_rows(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile = locate(&job.walk, index)
    cdef Run[OPERANDS] runs
    cdef Size i, _row
    for i in range(OPERANDS):
        runs[i] = Run(tile.data[i], job.views[i].format, job.views[i].stride[2] == 0)
    for _row in range(tile.size[1]):
        operate(job, runs, tile.size[2], job.stream)
        for i in range(OPERANDS):
            runs[i].data += job.views[i].stride[1]


cdef bint steps_by(const View *view, const Size *size, Size step) noexcept nogil:
    """Whether the tile's elements follow each other at `step` bytes."""
    cdef int axis
    for axis in reversed(range(3)):
        if size[axis] > 1 and view.stride[axis] != step:
            return False
        step *= size[axis]
    return True


cdef void scale_short_rows(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile = locate(&job.walk, index)
    cdef Run[OPERANDS] runs
    cdef int i
    for i in range(OPERANDS):
        runs[i] = Run(tile.data[i], job.views[i].format, False)
    kernels.mul_rows(&runs[X], &runs[Y], &runs[OUT], tile.size[1], tile.size[2], job.conj)


cdef void operate_on_staged(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile = locate(&job.walk, index)
    cdef Run[OPERANDS] runs
    cdef View[OPERANDS] views
    cdef View view, staged
    cdef Size i, plane, row
    # What one kernel call covers. With long rows, an operand that has them needs no staging.
    cdef Size[3] piece = [tile.size[0], tile.size[1], tile.size[2]]
    if piece[2] >= SHORTEST_DIRECT_ROW:
        piece[0] = piece[1] = 1
    staged.format = COMPLEX64
    staged.stride[:] = [8 * tile.size[2] * tile.size[1], 8 * tile.size[2], 8]
    for i in reversed(range(OPERANDS)):
        view = job.views[i]
        view.data = tile.data[i]
        views[i], runs[i] = view, Run(NULL, view.format, steps_by(&view, piece, 0))
        if (i == Y and job.operation == SCALE) or not is_real(view.format) and (
            runs[i].repeats or steps_by(&view, piece, job.itemsize[i])
        ):
            continue
        staged.data = scratch + i * STAGING_BYTES
        views[i], runs[i] = staged, Run(NULL, COMPLEX64, False)
        if i != OUT:
            kernels.copy(&staged, &view, tile.size, False)
    for plane in range(tile.size[0] // piece[0]):
        for row in range(tile.size[1] // piece[1]):
            for i in range(OPERANDS):
                runs[i].data = views[i].data + plane * views[i].stride[0] + row * views[i].stride[1]
            operate(job, runs, piece[0] * piece[1] * piece[2], False)
    if views[OUT].data == scratch:
        kernels.copy(&view, &staged, tile.size, False)


cdef Axis *innermost_free_axis(Walk *walk) noexcept:
    cdef int i
    for i in reversed(range(walk.ndim)):
        if walk.axes[i].role == NO_ROLE and walk.axes[i].size > 1:
            return &walk.axes[i]
    return add_axis(walk)


cdef Axis *crossing_axis(Walk *walk, const Axis *inner) noexcept:
    """The axis along which an input lies in memory, if that is not the result's `inner`."""
    cdef Axis *best = NULL
    cdef Size step, shortest, operand, i
    for operand in range(X, OPERANDS):
        shortest = labs(inner.stride[operand])
        for i in range(walk.ndim):
            step = labs(walk.axes[i].stride[operand])
            if 0 < step < shortest:
                best, shortest = &walk.axes[i], step
    return best


cdef bint lies_along(const Axis *axis, const Axis *rather_than) noexcept:
    return (0 < labs(axis.stride[X]) < labs(rather_than.stride[X])
            and 0 < labs(axis.stride[Y]) < labs(rather_than.stride[Y]))


cdef bint has_direct_rows(const Job *job, const Axis *inner) noexcept:
    cdef int i
    for i in range(OPERANDS):
        if is_real(job.views[i].format) or inner.stride[i] not in (0, job.itemsize[i]):
            return False
    return inner.size >= SHORTEST_DIRECT_ROW or job.walk.ndim == 1


cdef bint scales_short_rows(const Job *job, const Axis *inner) noexcept:
    """Whether many adjacent rows are multiplied by adjacent numbers, as `mul_rows` wants."""
    if job.operation != MUL or job.walk.ndim < 2 or inner.size not in (2, 4, 8, 16):
        return False
    cdef const Axis *rows = inner - 1
    cdef Size i, item = job.itemsize[OUT]
    for i in range(OPERANDS):
        if (job.views[i].format != job.views[OUT].format
                or inner.stride[i] != (0 if i == Y else item)
                or rows.stride[i] != (item if i == Y else inner.size * item)):
            return False
    return rows.size >= SHORTEST_DIRECT_ROW


cdef void start(Job *job, Operation operation, tuple arrays) except *:
    cdef cnp.ndarray array
    cdef int i
    job.operation = operation
    start_walk(&job.walk, arrays, 0)
    for i in range(OPERANDS):
        array = arrays[i]
        job.views[i].format, job.itemsize[i] = format_of(array), cnp.PyArray_ITEMSIZE(array)


cdef void run(Job *job, cnp.ndarray out, workers) except *:
    cdef int i, role
    cdef Axis *axes[3]
    axes[2] = &job.walk.axes[job.walk.ndim - 1]
    # A result that is also an input is in the cache already.
    job.stream = (streams and cnp.PyArray_NBYTES(out) >= STREAM_BYTES and axes[2].size >= STREAM_ROW
                  and job.walk.data[X] != out.data)
    cdef bint short_rows = scales_short_rows(job, axes[2])
    cdef bint direct = short_rows or has_direct_rows(job, axes[2])
    cdef Size size = cnp.PyArray_SIZE(out), room = DIRECT_TILE if direct else STAGED_TILE
    cdef int threads = thread_count(workers, size * (1.0 if direct else 2.0))
    if direct and job.stream:
        room = max(room, min(size // (threads * TILES_PER_THREAD), <Size>STREAM_TILE))
    axes[1] = <Axis *>NULL if direct else crossing_axis(&job.walk, axes[2])
    cut(axes[2], 2, room // (min(axes[1].size, CROSSING) if axes[1] else 1) // 16 * 16, 16)
    cdef bint crosses = axes[1] != NULL
    if not crosses:
        axes[1] = innermost_free_axis(&job.walk)
    # A third axis needs room too, or the result's cache lines are written a piece at a time.
    cdef Size rows = CROSSING if crosses and job.walk.ndim > 2 else room
    cut(axes[1], 1, min(room // axes[2].tile, rows), 16 if short_rows else 1)
    axes[0] = innermost_free_axis(&job.walk)
    cut(axes[0], 0, 1 if direct else room // (axes[2].tile * axes[1].tile))
    # If both factors cross, transposing their product is half the work.
    if crosses and job.operation == MUL and lies_along(axes[1], axes[2]):
        axes[1], axes[2] = axes[2], axes[1]
        axes[1].role, axes[2].role = 1, 2
    for i in range(OPERANDS):
        for role in range(3):
            job.views[i].stride[role] = axes[role].stride[i]

    if direct:
        run_tasks(scale_short_rows if short_rows else operate_on_rows, job, count_tiles(&job.walk),
                  threads, 0)
    else:
        run_tasks(operate_on_staged, job, count_tiles(&job.walk), threads, OPERANDS * STAGING_BYTES)


def mul(cnp.ndarray x, cnp.ndarray y, cnp.ndarray out, bint conj, workers):
    """Fill a non-empty `out`. The inputs broadcast to it, and are it or do not overlap it."""
    cdef Job job
    start(&job, MUL, (out, x, y))
    job.conj = conj
    run(&job, out, workers)


def scale(double complex alpha, cnp.ndarray x, cnp.ndarray out, workers, bint pairs=False):
    """out = alpha * x, as in mul. With `pairs`, x is real parts with the imaginary ones after."""
    cdef Job job
    start(&job, SCALE, (out, x, out))
    job.alpha = Scalar(alpha.real, alpha.imag)
    job.views[X].format = source_format_of(x, pairs)
    job.itemsize[X] *= 1 + pairs
    run(&job, out, workers)


def axpy(double complex alpha, cnp.ndarray x, cnp.ndarray y):
    """y += alpha * x, as in mul."""
    cdef Job job
    start(&job, AXPY, (y, x, y))
    job.alpha = Scalar(alpha.real, alpha.imag)
    run(&job, y, None)


def mul_if_plain(x, y, out, bint conj):
    """The product of plain arrays of one shape, or None."""
    if not (are_plain(x, y) and cnp.PyArray_SAMESHAPE(x, y)):
        return None
    cdef cnp.ndarray left = x, right = y
    cdef cnp.ndarray result = plain_result(x.shape, out, x, y, left.descr, True)
    if result is None:
        return None
    cdef Size size = cnp.PyArray_SIZE(left)
    if size > TINY or not (cnp.PyArray_IS_C_CONTIGUOUS(x) and cnp.PyArray_IS_C_CONTIGUOUS(y)):
        mul(left, right, result, conj, None)
        return result
    cdef int format = format_of(left)
    cdef Run x_run = Run(left.data, format, False), y_run = Run(right.data, format, False)
    cdef Run out_run = Run(result.data, format, False)
    kernels.mul(&x_run, &y_run, &out_run, size, conj, False)
    return result


def colwise_mul_if_plain(mat, vec, out):
    """The scaled rows for plain arrays with the same batch axes, or None."""
    if not (are_plain(mat, vec) and cnp.PyArray_NDIM(vec) and mat.shape[:-1] == vec.shape):
        return None
    column = vec[..., None]
    result = plain_result(mat.shape, out, mat, column, mat.dtype, True)
    if result is not None:
        mul(mat, column, result, False, None)
    return result


def scale_if_plain(alpha, x, out, dtype, bint pairs):
    """alpha * x for a contiguous array, or None. With `pairs`, its last axis is I and Q in turn."""
    if not (cnp.PyArray_CheckExact(x) and cnp.PyArray_IS_C_CONTIGUOUS(x) and cnp.PyArray_SIZE(x)
            and x.dtype in (PAIR_TYPES if pairs else SOURCE_TYPES) and is_plain_scalar(alpha)):
        return None
    if dtype is None and cnp.PyArray_CheckExact(out):
        dtype = out.dtype
    if not (type(dtype) is type or isinstance(dtype, cnp.dtype)) or dtype not in PLAIN_TYPES:
        return None
    cdef tuple shape = x.shape
    if pairs:
        if not shape or shape[-1] % 2:
            return None
        shape = (*shape[:-1], shape[-1] // 2)
    result = plain_result(shape, out, x, x, PLAIN_TYPES[dtype], not pairs)
    if result is not None:
        scale(alpha, x[..., ::2] if pairs else x, result, None, pairs)
    return result


def axpy_if_plain(double complex alpha, x, y):
    """y += alpha * x for plain arrays of one shape. Returns y, or None."""
    if not are_plain(x, y) or plain_result(x.shape, y, x, x, x.dtype, True) is None:
        return None
    if alpha != 0:
        axpy(alpha, x, y)
    return y

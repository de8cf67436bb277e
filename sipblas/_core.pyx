"""The element-wise loops."""

import numpy as np

cimport numpy as cnp
from libc.stdlib cimport labs

cimport sipblas.kernels.common.types as types
from sipblas._call._arguments cimport fits_single
from sipblas._call._arrays cimport array_of
from sipblas._call._operands cimport Operand, product
from sipblas._call._pieces cimport ALWAYS, IN_PLACE, Loop, Position, loop_of, run, usual_staging
from sipblas._call._walk cimport (Axis, Tile, Walk, count_tiles, cut, innermost_free_axis, locate,
                                  start_walk)
from sipblas._machine._threads cimport Task, run_tasks, thread_count
from sipblas._machine._tiers cimport common, family_table, streams
from sipblas.kernels.common.types cimport (COMPLEX64, FLOAT32, OTHER_FORMAT, Run, Scalar, Size,
                                           View, element_bytes, is_complex, is_real)
from sipblas.kernels.elementwise.table cimport Converter, Table

from sipblas._call._overflow import noting_overflow

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("elementwise")

# The format of I and Q side by side, by the type of one.
cdef dict PAIR_FORMATS = {
    np.dtype(np.int8): types.IQ_INT8,
    np.dtype(np.uint8): types.IQ_UINT8,
    np.dtype(np.int16): types.IQ_INT16,
    np.dtype(np.int16).newbyteorder(): types.SWAPPED_IQ_INT16,
    np.dtype(np.float16): types.COMPLEX32,
    np.dtype(np.float16).newbyteorder(): types.SWAPPED_COMPLEX32,
    np.dtype(np.float32): types.COMPLEX64,
    np.dtype(np.float32).newbyteorder(): types.SWAPPED_COMPLEX64,
}

# The bits of an integer are the same, signed or not.
cdef dict WRITTEN_PAIRS = {
    np.dtype(name): PAIR_FORMATS[np.dtype(name.replace("u", "i"))]
    for name in ("i1", "u1", "<i2", ">i2", "<u2", ">u2", "f2", "f4")
}

cdef struct Job:
    Kind kind
    Scalar alpha
    Scalar offset[2]  # its float32 value, and what that leaves
    Converter converter
    Walk walk
    View views[OPERANDS]
    bint conj, stream, short_rows


cdef int from_pairs(Operands *o, double complex scale, double complex offset) except -1:
    """The input has I and Q along its one core axis."""
    cdef Operation operation = Operation(CENTRE, scale, offset)
    cdef Loop loop = loop_of(read_pairs, &operation)
    # Float32 holds every short sample, whatever NumPy would promote it to. Rounding a 32-bit one to
    # it is harmless only if nothing is subtracted, and the result is not rounded again.
    cdef bint fits = o.operand[X].itemsize <= 2 or <object>o.operand[X].dtype in PAIR_FORMATS or (
        o.operand[X].itemsize == 4 and offset == 0 and o.operand[OUT].itemsize == 8
    )
    fits &= fits_single(scale) and fits_single(offset)
    o.in_double = o.operand[OUT].itemsize > 8 or not fits
    loop.staging, loop.whole = stage_pairs, 1
    return run_loop(o, &loop)


cdef int to_pairs(Operands *o, double complex scale, double complex offset) except -1:
    """The result has I and Q along its one core axis."""
    cdef Operation operation = Operation(QUANTIZE, scale, offset)
    cdef Loop loop = loop_of(write_pairs, &operation)
    o.in_double |= (not (fits_single(1 / scale) and fits_single(offset))
                    or <object>o.operand[OUT].dtype not in WRITTEN_PAIRS)
    loop.staging, loop.whole = stage_rows, 1
    return run_loop(o, &loop)


cdef int apply(Operands *o, Operation operation) except -1:
    o.in_double |= not fits_single(operation.alpha)
    o.core_ndim = 0
    cdef Loop loop = loop_of(in_double if o.in_double else in_single, &operation)
    return run_loop(o, &loop)


cdef inline int run_loop(Operands *o, Loop *loop) except -1:
    if o.in_double:
        loop.most_work, loop.tasks = NUMPY_PIECE, ALWAYS
    return run(o, loop)


cdef int stage_pairs(const Operands *o, int index, const void *options) noexcept:
    if index == OUT:
        return usual_staging(o, index, options)
    if not o.in_double and <object>o.operand[X].dtype not in PAIR_FORMATS:
        return FLOAT32
    return IN_PLACE if o.operand[X].stride[0] == o.operand[X].itemsize else OTHER_FORMAT


cdef int stage_rows(const Operands *o, int index, const void *options) noexcept:
    """Samples are written a contiguous row at a time."""
    cdef const Operand *operand = &o.operand[index]
    cdef int last = o.ndim - 1
    while last and o.size[last] == 1:
        last -= 1
    if o.in_double:
        return IN_PLACE if index == OUT else usual_staging(o, index, options)
    if index == X:
        return IN_PLACE if is_complex(operand.format) and (
            operand.stride[last] in (0, operand.itemsize)
        ) else COMPLEX64
    cdef bint dense = operand.stride[0] == operand.itemsize and (
        not last or operand.stride[last] == 2 * operand.itemsize
    )
    return IN_PLACE if dense else OTHER_FORMAT


cdef int read_pairs(Operands *o, const Position *position, void *options) except -1:
    cdef Operation operation = (<const Operation *>options)[0]
    if not o.in_double:
        o.size[0], o.operand[X].format = 1, PAIR_FORMATS[<object>o.operand[X].dtype]
        if o.operand[X].format == types.IQ_UINT8:
            operation.offset -= 128 + 128j
        operation.kind = CENTRE if operation.offset != 0 else SCALE
        return in_single(o, position, &operation)
    pairs = array_of(&o.operand[X], o.ndim, o.size)
    o.size[0], o.operand[X] = 1, o.operand[OUT]
    out = array_of(&o.operand[OUT], o.ndim, o.size)
    with noting_overflow():
        np.subtract(pairs[0], operation.offset.real, out=out.real, dtype=float)
        np.subtract(pairs[1], operation.offset.imag, out=out.imag, dtype=float)
        scale_into(out, operation.alpha, out)
    return 0


cdef int write_pairs(Operands *o, const Position *position, void *options) except -1:
    cdef const Operation *operation = <const Operation *>options
    dtype = <object>o.operand[OUT].dtype
    if not o.in_double:
        o.size[0], o.operand[OUT].format = 1, WRITTEN_PAIRS[dtype]
        return in_single(o, position, options)
    pairs = array_of(&o.operand[OUT], o.ndim, o.size)
    o.size[0] = 1
    x = array_of(&o.operand[X], o.ndim, o.size)
    with np.errstate(all="ignore"):
        x = scale_into(np.empty(np.shape(x), complex), 1 / operation.alpha, x)
        for i, (part, centre) in enumerate([(x.real, operation.offset.real),
                                            (x.imag, operation.offset.imag)]):
            part = np.clip(np.where(part == part, part + centre, centre), *sample_range(dtype))
            pairs[i] = part if dtype.kind == "f" else np.rint(part)
    return 0


cdef tuple sample_range(dtype):
    limits = (np.finfo if dtype.kind == "f" else np.iinfo)(dtype.type)
    return float(limits.min), float(limits.max)


cdef int in_double(Operands *o, const Position *position, void *options) except -1:
    cdef const Operation *operation = <const Operation *>options
    out, x, *y = [array_of(&o.operand[i], o.ndim, o.size) for i in range(o.count)]
    with noting_overflow():
        if operation.kind == MULTIPLY:
            np.multiply(x, y[0], out=out)
        elif operation.kind == MULTIPLY_THREE:
            np.multiply(x, y[0] * y[1], out=out)
        elif operation.kind == SQUARE:
            np.add(np.square(x.real), np.square(x.imag), out=out)
        elif operation.kind == ANGLE:
            np.arctan2(x.imag, x.real, out=out)
        elif operation.kind == SCALE:
            scale_into(out, operation.alpha, x)
        else:
            np.add(scale_into(np.empty_like(out), operation.alpha, x), y[0], out=out)
    return 0


cdef scale_into(out, double complex alpha, x):
    """As in the kernels, a real factor multiplies no infinity by zero."""
    if alpha.imag:
        np.multiply(x, alpha, out=out)
    else:
        np.multiply(x[..., None].view(float), alpha.real, out=out[..., None].view(float))
    return out


cdef inline void operate(const Job *job, const Run *runs, Size n, bint stream) noexcept nogil:
    if job.kind == MULTIPLY:
        kernels.mul(&runs[X], &runs[Y], &runs[OUT], n, job.conj, stream)
    elif job.kind == SQUARE:
        kernels.abs2(&runs[X], &runs[OUT], n)
    elif job.kind == ANGLE:
        kernels.angle(&runs[X], &runs[OUT], n)
    elif job.kind in (SCALE, SCALE_AND_ADD):
        kernels.axpy(job.alpha, &runs[X], &runs[Y] if job.kind != SCALE else NULL, &runs[OUT], n,
                     stream)
    elif job.kind == QUANTIZE:
        kernels.quantize(&job.converter, &runs[X], &runs[OUT], n)
    else:
        operate_in_two_steps(job, runs, n, stream)


cdef void operate_in_two_steps(const Job *job, const Run *given, Size n,
                               bint stream) noexcept nogil:
    cdef float[2 * RELAY + MOST_LANES] buffer
    cdef Run[OPERANDS] runs
    cdef Size i, count, first = 0
    cdef bint varies = (given[X].step if job.kind == CENTRE else given[Y].step | given[Z].step) != 0
    cdef Run relay = Run(<char *>types.round_up(<Size>buffer, 64), COMPLEX64, 8 if varies else 0)
    while first < n:
        count = min(n - first, <Size>RELAY)
        for i in range(job.walk.count):
            runs[i] = Run(given[i].data + first * given[i].step, given[i].format, given[i].step)
        if job.kind == CENTRE:
            kernels.centre(job.offset, &runs[X], relay.data, count if varies else 1)
            kernels.axpy(job.alpha, &relay, NULL, &runs[OUT], count, stream)
        else:
            kernels.mul(&runs[Y], &runs[Z], &relay, count if varies else 1, False, False)
            kernels.mul(&runs[X], &relay, &runs[OUT], count, False, stream)
        first += count


cdef inline bint takes_format(const Job *job, int index) noexcept nogil:
    """Whether the kernel reads or writes an operand's runs as they are."""
    cdef int format = job.views[index].format
    cdef bint reads_pairs = job.kind in (SCALE, CENTRE)
    return is_complex(format) or index == OUT or (reads_pairs and not is_real(format))


cdef void operate_on_rows(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Run[OPERANDS] runs
    cdef Size i, _row
    for i in range(job.walk.count):
        runs[i].data, runs[i].format = tile.data[i], job.views[i].format
        runs[i].step = job.views[i].stride[2]
    if job.short_rows:
        kernels.mul_rows(&runs[X], &runs[Y], &runs[OUT], tile.size[1], tile.size[2], job.conj)
        return
    for _row in range(tile.size[1]):
        operate(job, runs, tile.size[2], job.stream)
        for i in range(job.walk.count):
            runs[i].data += job.views[i].stride[1]


cdef bint steps_by(const View *view, const Size *size, Size step) noexcept nogil:
    """Whether the tile's elements follow each other at `step` bytes."""
    cdef int axis
    for axis in reversed(range(3)):
        if size[axis] > 1 and view.stride[axis] != step:
            return False
        step *= size[axis]
    return True


cdef void multiply_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef View[OPERANDS] views
    cdef int i
    for i in range(job.walk.count):
        views[i] = job.views[i]
        views[i].data = tile.data[i]
    kernels.mul_tile(&views[X], &views[Y], &views[OUT], tile.size, job.conj)


cdef void operate_on_staged(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Run[OPERANDS] runs
    cdef View[OPERANDS] views
    cdef View view, staged
    cdef Size i, plane, row, step
    # One kernel call covers a piece. With long rows, an operand that has them needs no staging.
    cdef Size[3] piece = [tile.size[0], tile.size[1], tile.size[2]]
    if piece[2] >= SHORTEST_DIRECT_ROW:
        piece[0] = piece[1] = 1
    staged.format = COMPLEX64
    staged.stride[:] = [8 * tile.size[2] * tile.size[1], 8 * tile.size[2], 8]
    for i in reversed(range(job.walk.count)):
        view = job.views[i]
        view.data = tile.data[i]
        step = 0 if steps_by(&view, piece, 0) else element_bytes(view.format)
        views[i], runs[i] = view, Run(NULL, view.format, step)
        if takes_format(job, i) and (step == 0 or steps_by(&view, piece, step)):
            continue
        staged.data = scratch + i * STAGING_BYTES
        views[i], runs[i] = staged, Run(NULL, COMPLEX64, 8)
        if i != OUT:
            common.copy(&staged, &view, tile.size, False)
    for plane in range(tile.size[0] // piece[0]):
        for row in range(tile.size[1] // piece[1]):
            for i in range(job.walk.count):
                runs[i].data = views[i].data + plane * views[i].stride[0] + row * views[i].stride[1]
            operate(job, runs, piece[0] * piece[1] * piece[2], False)
    if views[OUT].data == scratch:
        common.copy(&view, &staged, tile.size, False)


cdef Axis *crossing_axis(Walk *walk, const Axis *inner) noexcept:
    """Find the axis along which an input lies in memory, if that is not the result's `inner`."""
    cdef Axis *best = NULL
    cdef Size step, shortest, operand, i
    for operand in range(X, walk.count):
        shortest = labs(inner.stride[operand])
        for i in range(walk.ndim):
            step = labs(walk.axes[i].stride[operand])
            if 0 < step < shortest:
                best, shortest = &walk.axes[i], step
    return best


cdef bint has_direct_rows(const Job *job, const Axis *inner, bint crosses) noexcept:
    cdef int i, format = job.views[OUT].format
    cdef bint gathers = (job.kind == MULTIPLY and not crosses
                         and job.views[X].format == format == job.views[Y].format)
    for i in range(X if gathers else job.walk.count):
        if not takes_format(job, i) or inner.stride[i] not in (
            0, element_bytes(job.views[i].format)
        ):
            return False
    return inner.size >= SHORTEST_DIRECT_ROW or job.walk.ndim == 1


cdef bint scales_short_rows(const Job *job, const Axis *inner) noexcept:
    """Whether many adjacent rows are multiplied by adjacent numbers, as `mul_rows` wants."""
    if job.kind != MULTIPLY or job.walk.ndim < 2 or not 2 <= inner.size <= LONGEST_SHORT_ROW:
        return False
    cdef const Axis *rows = inner - 1
    cdef Size i, item = element_bytes(job.views[OUT].format)
    for i in range(job.walk.count):
        if (job.views[i].format != job.views[OUT].format
                or inner.stride[i] != (0 if i == Y else item)
                or rows.stride[i] != (item if i == Y else inner.size * item)):
            return False
    return rows.size >= SHORTEST_DIRECT_ROW


cdef bint multiplies_tiles(const Job *job, Axis **axes) noexcept:
    """Whether all have short contiguous rows, as `mul_tile` wants."""
    cdef int format = job.views[X].format
    return (job.kind == MULTIPLY and axes[1].tile > 1
            and SHORTEST_TILE_ROW <= axes[2].tile < LONG_ROW
            and is_complex(format) and job.views[Y].format == format
            and job.views[OUT].format in (format, COMPLEX64)
            and axes[2].stride[OUT] == element_bytes(job.views[OUT].format)
            and axes[2].stride[X] == axes[2].stride[Y] == element_bytes(format))


cdef void cut_into_tiles(Job *job, Axis **axes, Size most, bint direct, Size multiple) noexcept:
    """Choose the axis for each role. The innermost is given, and so is any that crosses it."""
    cdef bint crosses = axes[1] != NULL and not direct
    cdef Size length = most // min(axes[1].size, CROSSING) if crosses else most
    cut(axes[2], 2, length // MOST_LANES * MOST_LANES, MOST_LANES)
    if not crosses:
        axes[1] = axes[0] = innermost_free_axis(&job.walk)
    if axes[1].size == 1:
        return
    # A third axis needs its share too, or the result's cache lines are written a piece at a time.
    cdef Size rows = CROSSING if crosses and job.walk.ndim > 2 else most
    cut(axes[1], 1, min(most // axes[2].tile, rows), multiple)
    axes[0] = innermost_free_axis(&job.walk)
    cut(axes[0], 0, 1 if direct else most // (axes[2].tile * axes[1].tile))


cdef inline Scalar single(double complex value) noexcept:
    return Scalar(value.real, value.imag)


cdef int in_single(Operands *o, const Position *position, void *options) except -1:
    cdef const Operation *operation = <const Operation *>options
    cdef Job job
    cdef int i, role
    job.kind, job.alpha = operation.kind, single(operation.alpha)
    if job.kind == CENTRE:
        job.offset[0] = single(operation.offset)
        job.offset[1] = Scalar(operation.offset.real - job.offset[0].re,
                               operation.offset.imag - job.offset[0].im)
    elif job.kind == QUANTIZE:
        job.converter.gain = single(1 / operation.alpha)
        job.converter.offset = single(operation.offset)
        job.converter.low, job.converter.high = sample_range(<object>o.operand[OUT].dtype)
    job.conj = job.kind == MULTIPLY and o.operand[Y].conj
    for i in range(o.count):
        job.views[i].format = o.operand[i].format
    start_walk(&job.walk, o, 0)

    cdef Axis *axes[3]
    axes[:] = [NULL, NULL, &job.walk.axes[job.walk.ndim - 1]]
    cdef Size size = product(o.size, 0, o.ndim)
    # A result that is also an input is in the cache already.
    job.stream = (streams and size * o.operand[OUT].itemsize >= STREAM_BYTES
                  and axes[2].size >= STREAM_ROW)
    for i in range(X, o.count):
        job.stream &= job.walk.data[i] != job.walk.data[OUT]
    job.short_rows = scales_short_rows(&job, axes[2])
    axes[1] = crossing_axis(&job.walk, axes[2])
    cdef bint direct = (job.short_rows or job.kind == QUANTIZE
                        or has_direct_rows(&job, axes[2], axes[1] != NULL))
    cdef Size most = DIRECT_TILE if direct else STAGED_TILE
    cdef double cycles = size * (1.0 if direct else <double>STAGED_CYCLES)
    cdef int threads = thread_count(o.workers, cycles)
    if direct and job.stream:
        most = max(most, min(size // (threads * TILES_PER_THREAD), <Size>STREAM_TILE))
    cut_into_tiles(&job, axes, most, direct, MOST_LANES if job.short_rows else 1)
    for i in range(job.walk.count):
        for role in range(3):
            job.views[i].stride[role] = axes[role].stride[i]

    cdef Task task = operate_on_rows
    cdef Size scratch_bytes = 0
    if multiplies_tiles(&job, axes):
        task = multiply_tile
    elif not direct:
        task, scratch_bytes = operate_on_staged, o.count * STAGING_BYTES
    return run_tasks(task, &job, count_tiles(&job.walk), o.workers, scratch_bytes, cycles)

"""Hands the operands of a call to its loop: whole if it can take them, else piece by piece.

Pieces bound the memory that conversions take, and the time that Ctrl-C waits for another library.
Small ones are the tasks of the threads, so that each converts what it then computes.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject

from sipblas._call._arrays cimport allocate, dtype_of
from sipblas._call._convert cimport FROM, TO, convert
from sipblas._call._operands cimport MAX_OPERANDS, Operand, assign, assign_all, batch_size, product
from sipblas._machine._threads cimport default_threads
from sipblas.kernels.common.types cimport (COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, OTHER_FORMAT,
                                           ceil_div, is_complex, is_readable, round_up)

from sipblas._machine._each import for_each

cnp.import_array()

cdef enum:
    # These count all staged operands together. Cutting the batch costs nothing, so its pieces fit
    # an L2 cache. Cutting a matrix repeats work, so those pieces are larger.
    BATCH_ELEMENTS = 1 << 16
    MATRIX_ELEMENTS = 1 << 19
    # A matrix that is not cut is factored again for each piece, so a piece is this many of it.
    TIMES_WHOLE = 8
    # Ctrl-C cannot end a piece that is a task. It has at most this product of all its axes.
    MOST_TASK_WORK = 1 << 24
    # With fewer pieces than this and than threads, the threads had better share each piece.
    LEAST_TASKS = 16
    # Each piece takes the GIL several times, and more threads would only wait for it.
    MOST_THREADS = 64
    CACHE_LINE = 64

cdef cnp.dtype BYTE = cnp.PyArray_DescrFromType(cnp.NPY_UINT8)

cdef struct Cuts:
    const Operands *o
    const Loop *loop
    int formats[MAX_OPERANDS]
    Size step[MAX_AXES]
    # The axes, outermost first.
    int order[MAX_AXES]


cdef int usual_staging(const Operands *o, int index, const void *options) noexcept:
    cdef const Operand *operand = &o.operand[index]
    cdef int wanted
    if o.in_double:
        wanted = FLOAT64 if operand.real else COMPLEX128
    elif is_complex(operand.format) or (index >= o.results and is_readable(operand.format)):
        return IN_PLACE
    else:
        wanted = FLOAT32 if operand.real else COMPLEX64
    return IN_PLACE if operand.format == wanted and not operand.conj else wanted


cdef int run(Operands *o, const Loop *loop) except -1:
    """Fill the results. A sum over an empty axis is left to the loop; other empty axes end here."""
    cdef Cuts cuts
    cdef Position position
    cdef bint whole = True
    cdef double work = 1
    cdef int i
    for i in range(o.ndim):
        if o.size[i] == 0 and i != loop.summed:
            return 0
        position.start[i], cuts.step[i] = 0, o.size[i]
        work *= o.size[i]
    for i in range(o.count):
        cuts.formats[i] = loop.staging(o, i, loop.options) if o.operand[i].data else IN_PLACE
        whole &= cuts.formats[i] == IN_PLACE
    if (whole and not 0 < loop.most_work < work and not 0 < loop.largest_batch < batch_size(o)
            and not (loop.longest_sum and o.size[loop.summed] > loop.longest_sum)):
        position.adds = position.continues = False
        return loop.compute(o, &position, loop.options)
    cuts.o, cuts.loop = o, loop
    choose_steps(&cuts)
    cdef Pieces pieces = Pieces.of(&cuts)
    cdef int threads = pieces.count > 1 and min(o.workers or default_threads(), <int>MOST_THREADS)
    if 1 < min(threads, <int>LEAST_TASKS) <= pieces.count and suit_tasks(&cuts):
        pieces.workers = 1
        for_each(pieces, range(pieces.count), threads)
    else:
        for index in range(pieces.count):
            pieces.compute(index)
    return 0


cdef bint suit_tasks(const Cuts *cuts) noexcept:
    """Whether the pieces are brief and independent, and one thread would else do much of each."""
    cdef const Operands *o = cuts.o
    cdef int i, axis
    for i in range(o.results):
        for axis in range(o.ndim if o.operand[i].data else 0):
            if cuts.step[axis] < o.size[axis] and not o.operand[i].stride[axis]:
                return False
    return piece_work(cuts) <= MOST_TASK_WORK and (cuts.loop.tasks == ALWAYS or (
        cuts.loop.tasks == IF_CONVERTED
        and BATCH_ELEMENTS // 4 <= staged_elements(cuts) <= 4 * BATCH_ELEMENTS
    ))


cdef inline bint varies(const Cuts *cuts, int index, int axis) noexcept:
    """A core axis is staged in full even if it repeats one value, as BLAS cannot broadcast. So is
    a folded axis, in operands that have the last core axis.
    """
    cdef const Operand *operand = &cuts.o.operand[index]
    if operand.stride[axis] != 0:
        return True
    if axis >= cuts.loop.folded_from:
        axis = cuts.o.core_ndim - 1
    return axis < cuts.o.core_ndim and operand.core >> axis & 1


cdef double elements(const Cuts *cuts, int index) noexcept:
    cdef double count = 1
    cdef int axis
    for axis in range(cuts.o.ndim):
        if varies(cuts, index, axis):
            count *= cuts.step[axis]
    return count


cdef double staged_elements(const Cuts *cuts, int along=-1) noexcept:
    """Of one piece: in all staged operands, or in those that vary `along` an axis."""
    cdef double total = 0
    cdef int i
    for i in range(cuts.o.count):
        if cuts.formats[i] != IN_PLACE and (along < 0 or varies(cuts, i, along)):
            total += elements(cuts, i)
    return total


cdef double piece_work(const Cuts *cuts) noexcept:
    cdef double work = 1
    cdef int axis
    for axis in range(cuts.o.ndim):
        work *= cuts.step[axis]
    return work


cdef void choose_steps(Cuts *cuts) noexcept:
    cdef const Operands *o = cuts.o
    cdef const Loop *loop = cuts.loop
    cdef int axis, i, longest, place = 0, folded_from = min(loop.folded_from, o.ndim)
    cdef double length, longest_length, limit = MATRIX_ELEMENTS
    cdef bint too_slow
    if loop.longest_sum:
        cuts.step[loop.summed] = min(cuts.step[loop.summed], loop.longest_sum)
    for axis in range(o.core_ndim, folded_from):
        cuts.order[place], place = axis, place + 1
        while cuts.step[axis] > 1 and (
            staged_elements(cuts, axis) > BATCH_ELEMENTS or 0 < loop.most_work < piece_work(cuts)
            or 0 < loop.largest_batch < product(cuts.step, o.core_ndim, folded_from)
        ):
            cuts.step[axis] = (cuts.step[axis] + 1) // 2

    if loop.whole:
        limit = TIMES_WHOLE
        for axis in range(o.core_ndim):
            limit *= o.size[axis] if loop.whole >> axis & 1 else 1
        limit = max(limit, 2.0 * BATCH_ELEMENTS)
    while True:
        too_slow, longest, longest_length = 0 < loop.most_work < piece_work(cuts), -1, 0
        for axis in range(o.ndim):
            if (o.core_ndim <= axis < folded_from or cuts.step[axis] <= 1
                    or (axis < o.core_ndim and loop.whole >> axis & 1)):
                continue
            # BLAS cuts the sum itself, so that cut is the cheapest.
            length = cuts.step[axis] * (2.0 if axis == loop.summed else 1.0)
            if length > longest_length and (too_slow or staged_elements(cuts, axis) > limit):
                longest, longest_length = axis, length
        if longest < 0:
            break
        cuts.step[longest] = (cuts.step[longest] + 1) // 2

    for axis in range(o.core_ndim):
        if axis == o.core_ndim - 1:
            for i in range(folded_from, o.ndim):
                cuts.order[place], place = i, place + 1
        cuts.order[place], place = axis, place + 1
    if loop.summed >= 0 and cuts.step[loop.summed] < o.size[loop.summed]:
        for i in range(o.results):
            if o.operand[i].format not in (COMPLEX64, COMPLEX128) and cuts.formats[i] == IN_PLACE:
                cuts.formats[i] = COMPLEX64


@cython.final
@cython.internal
cdef class Buffers:
    """Those of one thread, and the part of each input that they hold."""

    cdef cnp.ndarray memory
    cdef char *data[MAX_OPERANDS]
    cdef char *origins[MAX_OPERANDS]
    cdef Size size[MAX_AXES]


@cython.final
@cython.internal
cdef class Pieces:
    """A call with an index computes that piece of the results, with all the steps of its sum."""

    cdef const Cuts *cuts
    cdef Size count
    cdef int workers
    cdef list idle

    @staticmethod
    cdef Pieces of(const Cuts *cuts):
        cdef Pieces self = Pieces()
        cdef int axis
        self.cuts, self.count, self.workers, self.idle = cuts, 1, cuts.o.workers, []
        for axis in range(cuts.o.ndim):
            self.count *= steps_along(cuts, axis)
        return self

    def __call__(self, Size index):
        self.compute(index)

    cdef int compute(self, Size index) except -1:
        cdef const Cuts *cuts = self.cuts
        cdef Buffers buffers = self.idle.pop() if self.idle else new_buffers(cuts)
        cdef Position position
        cdef int place, axis, summed = cuts.loop.summed
        for place in reversed(range(cuts.o.ndim)):
            axis = cuts.order[place]
            position.start[axis] = index % steps_along(cuts, axis) * cuts.step[axis]
            index //= steps_along(cuts, axis)
        position.adds = False
        while True:
            position.continues = (
                summed >= 0 and position.start[summed] + cuts.step[summed] < cuts.o.size[summed]
            )
            run_piece(cuts, &position, buffers, self.workers)
            PyErr_CheckSignals()
            if not position.continues:
                break
            position.start[summed] += cuts.step[summed]
            position.adds = True
        self.idle.append(buffers)
        return 0


cdef inline Size steps_along(const Cuts *cuts, int axis) noexcept:
    return 1 if axis == cuts.loop.summed else ceil_div(cuts.o.size[axis], cuts.step[axis])


cdef Buffers new_buffers(const Cuts *cuts):
    cdef Buffers buffers = Buffers()
    cdef Size starts[MAX_OPERANDS]
    cdef Size total = 0
    cdef int i
    for i in range(cuts.o.count):
        starts[i] = total
        if cuts.formats[i] != IN_PLACE:
            total += round_up(<Size>min(elements(cuts, i) * staged_type(cuts, i).itemsize, 2.0**58),
                              CACHE_LINE)
    buffers.memory = allocate(1, &total, BYTE)
    for i in range(cuts.o.count):
        buffers.data[i] = buffers.memory.data + starts[i]
    return buffers


cdef int run_piece(const Cuts *cuts, const Position *position, Buffers buffers,
                   int workers) except -1:
    cdef const Operands *o = cuts.o
    cdef int i, axis
    cdef Operands piece
    cdef Operands pair
    cdef bint moved
    assign_all(&piece, o)
    piece.workers = workers
    for axis in range(o.ndim):
        piece.size[axis] = min(cuts.step[axis], o.size[axis] - position.start[axis])
    for i in range(o.count):
        moved = False
        for axis in range(o.ndim if piece.operand[i].data else 0):
            piece.operand[i].data += position.start[axis] * o.operand[i].stride[axis]
            moved |= varies(cuts, i, axis) and piece.size[axis] != buffers.size[axis]
        moved |= piece.operand[i].data != buffers.origins[i]
        buffers.origins[i] = piece.operand[i].data
        if cuts.formats[i] == IN_PLACE:
            continue
        stage(cuts, &piece, i, buffers.data[i])
        if i >= o.results and moved:
            convert(pair_of(&pair, cuts, &piece, i, buffers.origins[i], FROM))
    for axis in range(o.ndim):
        buffers.size[axis] = piece.size[axis]

    assign_all(&pair, &piece)  # the loop may rearrange its own copy
    cuts.loop.compute(&pair, position, cuts.loop.options)
    for i in range(0 if position.continues else o.results):
        if cuts.formats[i] != IN_PLACE:
            convert(pair_of(&pair, cuts, &piece, i, buffers.origins[i], TO))
    return 0


cdef cnp.dtype staged_type(const Cuts *cuts, int index):
    if cuts.formats[index] == OTHER_FORMAT:
        return <cnp.dtype>cuts.o.operand[index].dtype
    return dtype_of(cuts.formats[index])


cdef int stage(const Cuts *cuts, Operands *piece, int index, char *buffer) except -1:
    """Describe an operand of the piece as lying densely in the buffer."""
    cdef Operand *operand = &piece.operand[index]
    cdef cnp.dtype dtype = staged_type(cuts, index)
    cdef Size step = dtype.itemsize
    cdef int place, axis
    operand.data, operand.dtype, operand.itemsize = buffer, <PyObject *>dtype, step
    operand.conj = False
    if cuts.formats[index] != OTHER_FORMAT:
        operand.format = cuts.formats[index]
    for place in reversed(range(piece.ndim)):
        axis = cuts.order[place]
        operand.stride[axis] = 0
        if varies(cuts, index, axis) and piece.size[axis] != 1:
            operand.stride[axis], step = step, step * piece.size[axis]
    return 0


cdef Operands *pair_of(Operands *pair, const Cuts *cuts, const Operands *piece, int index,
                       char *origin, int role) noexcept:
    """The caller's array from `origin` on, in that role, and its staged form in the other."""
    cdef const Operands *o = cuts.o
    cdef int axis
    pair.count, pair.results, pair.ndim, pair.core_ndim = 2, 1, o.ndim, 0
    pair.workers = o.workers
    assign(&pair.operand[role], &o.operand[index], o.ndim)
    assign(&pair.operand[1 - role], &piece.operand[index], o.ndim)
    pair.operand[role].data, pair.operand[FROM].conj = origin, o.operand[index].conj
    for axis in range(o.ndim):
        pair.size[axis] = piece.size[axis] if varies(cuts, index, axis) else 1
    return pair

"""Hands the operands of a call to its loop: whole if it can take them, else piece by piece.

Pieces bound the memory that conversions take, and the time that Ctrl-C waits for another library.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject

from sipblas._call._arrays cimport allocate, dtype_of
from sipblas._call._convert cimport FROM, TO, convert
from sipblas._call._operands cimport MAX_OPERANDS, Operand, assign, assign_all, batch_size, product
from sipblas.kernels.common.types cimport (COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, OTHER_FORMAT,
                                           is_complex, is_readable)

cnp.import_array()

cdef enum:
    # In all staged operands together. Cutting the batch costs nothing, so its pieces fit an L2
    # cache. Cutting a matrix repeats work, so those pieces are larger.
    BATCH_ELEMENTS = 1 << 16
    MATRIX_ELEMENTS = 1 << 19

cdef struct Plan:
    const Operands *o
    const Loop *loop
    int formats[MAX_OPERANDS]
    Size step[MAX_AXES]
    # The axes, outermost first.
    int order[MAX_AXES]


cdef int usual_staging(const Operands *o, int index, const void *options) noexcept:
    cdef const Operand *operand = &o.operand[index]
    cdef int wanted
    if o.wide:
        wanted = FLOAT64 if operand.real else COMPLEX128
    elif is_complex(operand.format) or (index >= o.results and is_readable(operand.format)):
        return IN_PLACE
    else:
        wanted = FLOAT32 if operand.real else COMPLEX64
    return IN_PLACE if operand.format == wanted and not operand.conj else wanted


cdef int run(Operands *o, const Loop *loop) except -1:
    """Fill the results. A sum over an empty axis is left to the loop; other empty axes end here."""
    cdef Plan plan
    cdef Position position
    cdef bint whole = True
    cdef double work = 1
    cdef int i
    for i in range(o.ndim):
        if o.size[i] == 0 and i != loop.summed:
            return 0
        position.start[i], plan.step[i] = 0, o.size[i]
        work *= o.size[i]
    for i in range(o.count):
        plan.formats[i] = loop.staging(o, i, loop.options) if o.operand[i].data else IN_PLACE
        whole &= plan.formats[i] == IN_PLACE
    if (whole and not 0 < loop.most_work < work and not 0 < loop.largest_batch < batch_size(o)
            and not (loop.longest_sum and o.size[loop.summed] > loop.longest_sum)):
        position.adds = position.continues = False
        return loop.compute(o, &position, loop.options)
    plan.o, plan.loop = o, loop
    choose_steps(&plan)
    return run_pieces(&plan, &position)


cdef inline bint varies(const Plan *plan, int index, int axis) noexcept:
    """A core axis is staged in full even if it repeats one value, as BLAS cannot broadcast. So is
    a folded axis, in operands that have the last core axis.
    """
    cdef const Operand *operand = &plan.o.operand[index]
    if operand.stride[axis] != 0:
        return True
    if axis >= plan.loop.folded_from:
        axis = plan.o.core_ndim - 1
    return axis < plan.o.core_ndim and operand.core >> axis & 1


cdef double elements(const Plan *plan, int index) noexcept:
    cdef double count = 1
    cdef int axis
    for axis in range(plan.o.ndim):
        if varies(plan, index, axis):
            count *= plan.step[axis]
    return count


cdef double staged_elements(const Plan *plan, int along=-1) noexcept:
    """Of one piece: in all staged operands, or in those that vary `along` an axis."""
    cdef double total = 0
    cdef int i
    for i in range(plan.o.count):
        if plan.formats[i] != IN_PLACE and (along < 0 or varies(plan, i, along)):
            total += elements(plan, i)
    return total


cdef double piece_work(const Plan *plan) noexcept:
    cdef double work = 1
    cdef int axis
    for axis in range(plan.o.ndim):
        work *= plan.step[axis]
    return work


cdef void choose_steps(Plan *plan) noexcept:
    cdef const Operands *o = plan.o
    cdef const Loop *loop = plan.loop
    cdef int axis, i, longest, place = 0, folded_from = min(loop.folded_from, o.ndim)
    cdef double length, longest_length, room = MATRIX_ELEMENTS
    cdef bint too_slow
    if loop.longest_sum:
        plan.step[loop.summed] = min(plan.step[loop.summed], loop.longest_sum)
    for axis in range(o.core_ndim, folded_from):
        plan.order[place], place = axis, place + 1
        while plan.step[axis] > 1 and (
            staged_elements(plan, axis) > BATCH_ELEMENTS or 0 < loop.most_work < piece_work(plan)
            or 0 < loop.largest_batch < product(plan.step, o.core_ndim, folded_from)
        ):
            plan.step[axis] = (plan.step[axis] + 1) // 2

    if loop.whole:
        # A matrix that is not cut is factored again for each piece, so the pieces must outweigh it.
        room = 8
        for axis in range(o.core_ndim):
            room *= o.size[axis] if loop.whole >> axis & 1 else 1
        room = max(room, 2.0 * BATCH_ELEMENTS)
    while True:
        too_slow, longest, longest_length = 0 < loop.most_work < piece_work(plan), -1, 0
        for axis in range(o.ndim):
            if (o.core_ndim <= axis < folded_from or plan.step[axis] <= 1
                    or (axis < o.core_ndim and loop.whole >> axis & 1)):
                continue
            # BLAS cuts the sum itself, so that cut is the cheapest.
            length = plan.step[axis] * (2.0 if axis == loop.summed else 1.0)
            if length > longest_length and (too_slow or staged_elements(plan, axis) > room):
                longest, longest_length = axis, length
        if longest < 0:
            break
        plan.step[longest] = (plan.step[longest] + 1) // 2

    for axis in range(o.core_ndim):
        if axis == o.core_ndim - 1:
            for i in range(folded_from, o.ndim):
                plan.order[place], place = i, place + 1
        plan.order[place], place = axis, place + 1
    if loop.summed >= 0 and plan.step[loop.summed] < o.size[loop.summed]:
        for i in range(o.results):
            if o.operand[i].format not in (COMPLEX64, COMPLEX128) and plan.formats[i] == IN_PLACE:
                plan.formats[i] = COMPLEX64


cdef int run_pieces(const Plan *plan, Position *position) except -1:
    cdef const Operands *o = plan.o
    cdef int i, axis, summed = plan.loop.summed
    cdef Operands piece
    cdef Operands pair
    cdef char *buffers[MAX_OPERANDS]
    cdef char *places[MAX_OPERANDS]
    cdef bint moved
    cdef Size[2] shape
    cdef list memory = []
    for i in range(o.count):
        places[i] = NULL
        if plan.formats[i] != IN_PLACE:
            shape[0] = <Size>min(elements(plan, i), 2.0**58)
            memory.append(allocate(1, shape, staged_type(plan, i)))
            buffers[i] = (<cnp.ndarray>memory[len(memory) - 1]).data
    cdef Size[MAX_AXES] staged_at
    for axis in range(o.ndim):
        staged_at[axis] = -1
    while True:
        assign_all(&piece, o)
        for axis in range(o.ndim):
            piece.size[axis] = min(plan.step[axis], o.size[axis] - position.start[axis])
        position.adds = summed >= 0 and position.start[summed] > 0
        position.continues = (
            summed >= 0 and position.start[summed] + plan.step[summed] < o.size[summed]
        )
        for i in range(o.count):
            moved = places[i] == NULL
            for axis in range(o.ndim if piece.operand[i].data else 0):
                piece.operand[i].data += position.start[axis] * o.operand[i].stride[axis]
                moved |= varies(plan, i, axis) and position.start[axis] != staged_at[axis]
            places[i] = piece.operand[i].data
            if plan.formats[i] == IN_PLACE:
                continue
            stage(plan, &piece, i, buffers[i])
            if i >= o.results and moved:
                convert(pair_of(&pair, plan, &piece, i, places[i], FROM))
        for axis in range(o.ndim):
            staged_at[axis] = position.start[axis]

        assign_all(&pair, &piece)  # the loop may rearrange its own copy
        plan.loop.compute(&pair, position, plan.loop.options)
        for i in range(0 if position.continues else o.results):
            if plan.formats[i] != IN_PLACE:
                convert(pair_of(&pair, plan, &piece, i, places[i], TO))
        if not advance(plan, position):
            return 0
        PyErr_CheckSignals()


cdef bint advance(const Plan *plan, Position *position) noexcept:
    """To the next piece, if there is one. The sum runs fastest."""
    cdef int place, axis, summed = plan.loop.summed
    for place in range(plan.o.ndim, -1, -1):
        axis = summed if place == plan.o.ndim else plan.order[place]
        if axis < 0 or (axis == summed and place < plan.o.ndim):
            continue
        position.start[axis] += plan.step[axis]
        if position.start[axis] < plan.o.size[axis]:
            return True
        position.start[axis] = 0
    return False


cdef cnp.dtype staged_type(const Plan *plan, int index):
    if plan.formats[index] == OTHER_FORMAT:
        return <cnp.dtype>plan.o.operand[index].dtype
    return dtype_of(plan.formats[index])


cdef int stage(const Plan *plan, Operands *piece, int index, char *buffer) except -1:
    """Describe an operand of the piece as lying densely in the buffer."""
    cdef Operand *operand = &piece.operand[index]
    cdef cnp.dtype dtype = staged_type(plan, index)
    cdef Size step = dtype.itemsize
    cdef int place, axis
    operand.data, operand.dtype, operand.itemsize = buffer, <PyObject *>dtype, step
    operand.conj = False
    if plan.formats[index] != OTHER_FORMAT:
        operand.format = plan.formats[index]
    for place in reversed(range(piece.ndim)):
        axis = plan.order[place]
        operand.stride[axis] = 0
        if varies(plan, index, axis) and piece.size[axis] != 1:
            operand.stride[axis], step = step, step * piece.size[axis]
    return 0


cdef Operands *pair_of(Operands *pair, const Plan *plan, const Operands *piece, int index,
                       char *place, int role) noexcept:
    """The caller's array from `place` on, in that role, and its staged form in the other."""
    cdef const Operands *o = plan.o
    cdef int axis
    pair.count, pair.results, pair.ndim, pair.core_ndim = 2, 1, o.ndim, 0
    pair.workers = o.workers
    assign(&pair.operand[role], &o.operand[index], o.ndim)
    assign(&pair.operand[1 - role], &piece.operand[index], o.ndim)
    pair.operand[role].data, pair.operand[FROM].conj = place, o.operand[index].conj
    for axis in range(o.ndim):
        pair.size[axis] = piece.size[axis] if varies(plan, index, axis) else 1
    return pair

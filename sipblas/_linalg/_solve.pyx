"""The signatures of the solvers, what they do about a broadcast matrix, and their errors."""

import numpy as np

cimport numpy as cnp
from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.math cimport isfinite
from libc.string cimport memchr, memcpy

from sipblas._call._operands cimport (MAX_AXES, Operand, Operands, batch_size, exchange_axes,
                                      leave_out, product)
from sipblas._call._pieces cimport IN_PLACE, Loop, Position, loop_of, run
from sipblas._call._signature cimport Call, Signature
from sipblas._linalg._systems cimport (OUT, REG, STATUS, A, B, K, M, N, choose_method,
                                       limit_pieces, solve_systems)
from sipblas.kernels.common.types cimport (COMPLEX64, COMPLEX128, FLOAT64, Size, is_complex,
                                           is_readable)
from sipblas.kernels.linalg.table cimport SINGULAR

from sipblas._call._arguments import unbroadcast
from sipblas._call._slices import blocks

cnp.import_array()

cdef str HINT = "got {b}; for a batch of vectors, pass b[..., None]"
cdef Signature INV = Signature("inv_batched", "a(n, n) -> (n', n)", axes="n n' k")
cdef Signature SOLVE = Signature(
    "solve_batched", "a(n, n), b(n, k?) -> (n', k?)",
    n="b must have shape (..., {n}, k) or ({n},), " + HINT,
)
cdef Signature RIDGE = Signature(
    "ridge_batched", "a(m, n), b(m, k?), real weak reg() -> (n, k?)",
    m="b must have shape (..., {m}, k) or ({m},), " + HINT,
)
cdef Signature RIDGE_MATRIX = Signature(
    "ridge_batched", "a(m, n), optional b(m, k), real weak reg() -> (n, m)"
)

cdef struct Solver:
    int method
    bint raises
    # The batch axes from here on share one matrix, and are solved as more columns of b.
    int folded_from
    # For each axis of the loop, the caller's.
    int source[MAX_AXES]


def inv(a, errors, out, dtype, workers):
    cdef Operands o
    return fill(INV.start(&o, (a,), out, dtype, workers), &o, errors)


def solve(a, b, errors, out, dtype, workers):
    cdef Operands o
    return fill(SOLVE.start(&o, (a, b), out, dtype, workers), &o, errors)


def ridge(a, b, reg, errors, out, dtype, workers):
    cdef Operands o
    cdef Signature signature = RIDGE_MATRIX if b is None else RIDGE
    cdef Call call = signature.start(&o, (a, b, reg), out, dtype, workers)
    cdef cnp.ndarray values = <cnp.ndarray>call.arrays[REG]
    lowest = values.item() if values.ndim == 0 else np.fmin.reduce(unbroadcast(values), None,
                                                                   initial=0)
    if lowest < 0:
        raise ValueError(f"reg must not be negative, got {lowest}")
    return fill(call, &o, errors)


cdef object fill(Call call, Operands *o, errors):
    if not isinstance(errors, str) or errors not in ("raise", "nan"):
        raise ValueError(f'errors must be "raise" or "nan", got {errors!r}')
    cdef Solver solver
    cdef int i
    call.answers_nan = True
    solver.raises, solver.folded_from = errors == "raise", o.ndim
    for i in range(o.ndim):
        solver.source[i] = i
    for i in range(o.count, STATUS):
        leave_out(o, i)
    o.count = STATUS
    if o.size[M] == 0:
        call.results[0][...] = 0
    try:
        if o.operand[B].data:
            o.operand[B].core |= 1 << K
            fold_shared_matrices(o, &solver)
            run_solver(o, &solver, product(o.size, o.core_ndim, solver.folded_from))
        else:
            invert(<cnp.ndarray>call.arrays[OUT], o, &solver)
    except BaseException:
        call.mark_written()
        raise
    return call.finish()


cdef inline bint shares_matrix(const Operands *o, int axis) noexcept:
    return o.size[axis] > 1 and o.operand[A].stride[axis] == o.operand[REG].stride[axis] == 0


cdef int invert(cnp.ndarray result, Operands *o, Solver *solver) except -1:
    """b is the identity. A broadcast matrix is inverted once, and then copied."""
    if o.size[M] < o.size[N]:
        exchange_axes(o, M, N)
    cdef Operand *out = &o.operand[OUT]
    o.size[K], out.stride[K], out.stride[M] = o.size[M], out.stride[M], 0
    out.core = 1 << N | 1 << K
    cdef Size count = batch_size(o)
    cdef int axis
    for axis in range(o.core_ndim, o.ndim):
        if shares_matrix(o, axis):
            o.size[axis] = 1
    cdef bint repeats = batch_size(o) < count
    if repeats:
        first = result[tuple([slice(o.size[axis]) for axis in range(o.core_ndim, o.ndim)])]
    run_solver(o, solver, count)
    if repeats:
        copies = np.broadcast_to(first, np.shape(result))
        for index in blocks(copies.shape, 1 << 16):
            result[index] = copies[index]
    return 0


cdef void fold_shared_matrices(Operands *o, Solver *solver) noexcept:
    """Move the batch axes along which the matrix is broadcast to the end."""
    cdef Size side = min(o.size[M], o.size[N])
    # With more columns, the factoring costs less than gathering them would.
    if o.size[K] > 1 and 24 * o.size[K] >= side * side:
        return
    cdef int axis, place
    for axis in reversed(range(o.core_ndim, o.ndim)):
        if shares_matrix(o, axis):
            solver.folded_from -= 1
            for place in range(axis, solver.folded_from):
                exchange_axes(o, place, place + 1)
                solver.source[place], solver.source[place + 1] = (
                    solver.source[place + 1], solver.source[place]
                )


cdef Size column_stride(const Operands *o, int index, int folded_from) noexcept:
    """Of all folded columns as one axis, or -1 if they are not evenly spaced."""
    cdef const Operand *operand = &o.operand[index]
    cdef Size stride = operand.stride[K], columns = o.size[K]
    cdef int axis
    for axis in reversed(range(folded_from, o.ndim)):
        if columns == 1:
            stride = operand.stride[axis]
        elif o.size[axis] > 1 and operand.stride[axis] != stride * columns:
            return -1
        columns *= o.size[axis]
    return stride


cdef int staging(const Operands *o, int index, const void *options) noexcept:
    cdef int format = o.operand[index].format
    if index == REG:
        return IN_PLACE if format == FLOAT64 else FLOAT64
    if ((format == COMPLEX128 or (is_complex(format) if index == OUT else is_readable(format)))
            and (index == A or column_stride(o, index, (<Solver *>options).folded_from) != -1)):
        return IN_PLACE
    return COMPLEX128 if o.wide else COMPLEX64


cdef int run_solver(Operands *o, Solver *solver, Size count) except -1:
    cdef Loop loop = loop_of(solve_piece, solver)
    cdef Size columns = o.size[K]
    if count == 0 or 0 in (o.size[M], o.size[N], columns):
        return 0
    o.size[K] *= product(o.size, solver.folded_from, o.ndim)
    solver.method = choose_method(o, count)
    limit_pieces(&loop, o, solver.method)
    o.size[K] = columns
    loop.staging, loop.folded_from = staging, solver.folded_from
    loop.whole = 1 << M | 1 << N | (not o.operand[B].data) << K
    return run(o, &loop)


cdef int solve_piece(Operands *o, const Position *position, void *options) except -1:
    cdef const Solver *solver = <const Solver *>options
    cdef int axis
    o.operand[OUT].stride[K] = column_stride(o, OUT, solver.folded_from)
    o.operand[B].stride[K] = column_stride(o, B, solver.folded_from)
    for axis in range(solver.folded_from, o.ndim):
        o.size[K], o.size[axis] = o.size[K] * o.size[axis], 1
    cdef Size count = batch_size(o)
    statuses = bytearray(count)
    cdef char *status = PyByteArray_AS_STRING(statuses)
    solve_systems(o, solver.method, status)
    cdef char *singular = <char *>memchr(status, SINGULAR, count) if solver.raises else NULL
    if singular:
        raise np.linalg.LinAlgError(trouble(o, position, solver, singular - status))
    return 0


cdef str trouble(const Operands *o, const Position *position, const Solver *solver, Size matrix):
    """What is wrong with that matrix of a piece."""
    cdef const char *reg = o.operand[REG].data
    cdef double value = 0
    cdef int axis
    index = [0] * (o.ndim - o.core_ndim)
    for axis in reversed(range(o.core_ndim, o.ndim)):
        index[solver.source[axis] - o.core_ndim] = position.start[axis] + matrix % o.size[axis]
        reg += matrix % o.size[axis] * o.operand[REG].stride[axis]
        matrix //= o.size[axis]
    if reg:
        memcpy(&value, reg, sizeof(value))
    where = f" at index {index[0] if len(index) == 1 else tuple(index)}" if index else ""
    if not isfinite(value):
        return f'reg must be finite, got {value}{where}; errors="nan" gives NaN for it'
    return f'the matrix{where} is singular or not finite; errors="nan" gives NaN for it'

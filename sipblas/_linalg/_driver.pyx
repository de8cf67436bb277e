"""The course of every solver and factorisation: broadcasting, a status for each matrix, the retry
in double precision, and `errors=`."""

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.math cimport isfinite
from libc.string cimport memchr, memcpy, memset

cimport sipblas.kernels.linalg.table as table
from sipblas._call._operands cimport (Operand, Operands, batch_size, exchange_axes, leave_out,
                                      product)
from sipblas._call._pieces cimport IN_PLACE, NEVER, Loop, Position, loop_of, run
from sipblas._call._signature cimport Call, Signature
from sipblas._linalg._gram cimport run_in_pieces, solve_by_products
from sipblas._linalg._loop cimport run_kernel
from sipblas._linalg._problem cimport K, M, N, Problem, is_solver, lay_out_batch
from sipblas._linalg._tuning cimport GATHERING_COST, choose_method, is_blocked
from sipblas.kernels.common.types cimport (COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, Size,
                                           element_bytes, is_complex, is_readable)
from sipblas.kernels.linalg.table cimport (BLOCKED, DAMPING, DOUBTFUL, IN_DOUBLE, IN_LANES,
                                           RIGHT_SIDES, SINGULAR, SOLVE_TRIANGULAR)

from sipblas._call._arguments import unbroadcast
from sipblas._call._slices import blocks, part_of

cnp.import_array()

cdef dict OPERATIONS = {
    "inv_batched": table.SOLVE,
    "solve_batched": table.SOLVE,
    "solve_triangular_batched": table.SOLVE_TRIANGULAR,
    "ridge_batched": table.RIDGE,
    "cholesky_batched": table.CHOLESKY,
    "eigh_batched": table.EIGH,
    "qr_batched": table.QR,
    "svd_batched": table.SVD,
    "pinv_batched": table.PINV,
    "lmmse_batched": table.LMMSE,
}

cdef enum:
    # This bounds the statuses, of one byte each.
    MOST_MATRICES = 1 << 18
    # NumPy buffers the block of a broadcast result that overlaps its source.
    COPIED_AT_ONCE = 1 << 15
    # Past this side, a piece could take longer to factor than Ctrl-C may wait.
    LONGEST_IN_TASKS = 128

cdef struct Course:
    Problem problem
    void *raising  # This is the operator, unless errors="nan".

cdef Size retried = 0


def retried_so_far():
    """How many matrices have been passed on to double precision. Results would not show it."""
    return retried


@cython.final
cdef class Operator:
    """`trouble` says what is wrong with a matrix that has no result; {} stands for its index."""

    cdef Signature signature
    cdef int operation
    cdef str trouble

    def __init__(self, str name, str text, str trouble, **mismatches):
        self.signature = Signature(name, text, **mismatches)
        self.operation, self.trouble = OPERATIONS[name], trouble

    def run(self, tuple values, errors, out, dtype, workers, like=None, bint lower=True,
            int trans=0, dict sizes=None):
        """`lower` is the triangle that is read, after the transposition `trans`."""
        if not isinstance(errors, str) or errors not in ("raise", "nan"):
            raise ValueError(f'errors must be "raise" or "nan", got {errors!r}')
        cdef Operands o
        cdef Signature s = self.signature
        cdef Call call = s.start(&o, values, out, dtype, workers, (trans > 0) << s.results, -1,
                                 like, sizes)
        cdef int i
        for i in range(s.results, s.count):
            if s.parameters[i].real and call.arrays[i]:
                require_not_negative(s.names[i], <cnp.ndarray>call.arrays[i])
        o.operand[s.results].conj, call.answers_nan = trans == 2, True
        cdef Course course
        cdef Problem *problem = &course.problem
        course.raising = <void *>self if errors == "raise" else NULL
        problem.operation, problem.parameters, problem.lower = self.operation, s.parameters, lower
        problem.has_right_sides = s.parameters[0].last_is_optional
        problem.is_retry = problem.is_hard = problem.gram_depth = 0
        try:
            fill(call, &o, &course)
        except BaseException:
            call.mark_written()
            raise
        return call.finish()


cdef int require_not_negative(name, cnp.ndarray values) except -1:
    lowest = values.item() if values.ndim == 0 else np.fmin.reduce(unbroadcast(values), None,
                                                                   initial=0)
    if lowest < 0:
        raise ValueError(f"{name} must not be negative, got {lowest}")
    return 0


cdef int fill(Call call, Operands *o, Course *course) except -1:
    """What no input varies along is computed once, and then copied."""
    cdef Problem *problem = &course.problem
    cdef Size count = batch_size(o)
    cdef int axis
    if o.size[M] == 0:
        # With no equations an unknown is 0, and LMMSE's variance is infinite.
        for result, value in zip(call.results, (0, np.inf)):
            result[...] = value
    if 0 in (count, o.size[M], o.size[N]):
        return 0
    for axis in range(o.core_ndim, o.ndim):
        if not varies(o, axis, -1):
            o.size[axis] = 1
    computed = [
        slice(o.size[axis]) for axis in range(o.core_ndim, o.ndim)
    ] if batch_size(o) < count else None

    problem.folded_from = o.ndim
    for axis in range(o.ndim):
        problem.source[axis] = axis
    if is_solver(problem) and problem.has_right_sides:
        fold_shared_matrices(o, problem)
    elif is_solver(problem) and o.size[M] < o.size[N]:
        exchange_axes(o, M, N)
    cdef Size folded = product(o.size, problem.folded_from, o.ndim)
    cdef Size columns = o.size[K] * folded if problem.has_right_sides else 0
    choose_method(problem, o, count // folded, columns)
    problem.whitens_y, problem.count = columns <= o.size[N], batch_size(o) // folded

    cdef Loop loop = loop_of(solve_piece, course)
    loop.staging, loop.folded_from, loop.largest_batch = staging, problem.folded_from, MOST_MATRICES
    loop.whole = (1 << o.core_ndim) - 1 ^ problem.has_right_sides << K
    if problem.has_right_sides and columns == 0 and o.results > 1:
        loop.summed = K  # The loop is then run, for the variances.
    if problem.by_products or min(o.size[M], o.size[N]) > LONGEST_IN_TASKS:
        loop.tasks = NEVER
    if problem.by_products:
        run_in_pieces(o, &loop, problem, columns)
    else:
        run(o, &loop)
    for result in call.results if computed else ():
        copies = np.broadcast_to(part_of(result, computed), result.shape)
        for index in blocks(result.shape, COPIED_AT_ONCE):
            result[index] = copies[index]
    return 0


cdef bint varies(const Operands *o, int axis, int ignored) noexcept:
    """Whether any input but the `ignored` one does."""
    cdef int i
    for i in range(o.results, o.count):
        if o.operand[i].stride[axis] and i - o.results != ignored:
            return True
    return False


cdef void fold_shared_matrices(Operands *o, Problem *problem) noexcept:
    """Move the batch axes along which the matrix is broadcast to the end."""
    cdef Size side = min(o.size[M], o.size[N])
    cdef int axis, place
    o.operand[0].core |= 1 << K
    o.operand[o.results + RIGHT_SIDES].core |= 1 << K
    if o.size[K] > 1 and GATHERING_COST * o.size[K] >= side * side:
        return
    for axis in reversed(range(o.core_ndim, o.ndim)):
        if o.size[axis] > 1 and not varies(o, axis, RIGHT_SIDES):
            problem.folded_from -= 1
            for place in range(axis, problem.folded_from):
                exchange_axes(o, place, place + 1)
                problem.source[place], problem.source[place + 1] = (
                    problem.source[place + 1], problem.source[place]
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


cdef int staging(const Operands *o, int index, const void *course) noexcept:
    cdef const Problem *problem = &(<const Course *>course).problem
    cdef const Operand *operand = &o.operand[index]
    cdef int format = operand.format, wanted
    cdef bint fits
    if operand.real:
        wanted = FLOAT64 if o.in_double or index >= o.results else FLOAT32
        fits = format == wanted and (index >= o.results or operand.stride[
            problem.parameters[index].axes[0]
        ] in (0, operand.itemsize))
    elif index == o.results and problem.operation == SOLVE_TRIANGULAR and problem.method == BLOCKED:
        return staging_for_blas(o)
    else:
        # The noise under a strong interferer may lie in digits of a covariance that float32 lacks.
        wanted = COMPLEX128 if o.in_double or problem.parameters[index].weak else COMPLEX64
        fits = format == COMPLEX128 or (
            is_complex(format) if index < o.results else
            is_readable(format) or (format == FLOAT64 and is_blocked(problem))
        )
        if problem.folded_from < o.ndim and problem.parameters[index].last_is_optional:
            fits &= column_stride(o, index, problem.folded_from) != -1
    return IN_PLACE if fits else wanted


cdef int staging_for_blas(const Operands *o) noexcept:
    """Of a triangle, which stays real if b is real too."""
    cdef const Operand *a = &o.operand[o.results]
    cdef int axis, real = FLOAT64 if o.in_double else FLOAT32
    cdef int wanted = (real if a.format == o.operand[o.results + RIGHT_SIDES].format == real else
                       COMPLEX128 if o.in_double else COMPLEX64)
    cdef Size item = element_bytes(wanted), offsets = <Size>a.data
    for axis in range(o.ndim):
        offsets |= a.stride[axis]
    cdef bint fits = (
        a.format == wanted and offsets % item == 0 and min(a.stride[M], a.stride[N]) == item
        and o.size[M] <= max(a.stride[M], a.stride[N]) // item < 1 << 30
    )
    return IN_PLACE if fits else wanted


cdef int solve_piece(Operands *o, const Position *position, void *given) except -1:
    global retried
    cdef const Course *course = <const Course *>given
    cdef const Problem *problem = &course.problem
    cdef int axis, b = o.results + RIGHT_SIDES
    if problem.folded_from < o.ndim:
        o.operand[0].stride[K] = column_stride(o, 0, problem.folded_from)
        o.operand[b].stride[K] = column_stride(o, b, problem.folded_from)
    for axis in range(problem.folded_from, o.ndim):
        o.size[K], o.size[axis] = o.size[K] * o.size[axis], 1

    cdef Size count = batch_size(o)
    statuses = bytearray(count)
    cdef char *status = PyByteArray_AS_STRING(statuses)
    leave_out(o, o.count)
    lay_out_batch(o, o.count, status, 1)
    o.count += 1
    if problem.method == IN_DOUBLE:
        memset(status, DOUBTFUL, count)
    if problem.by_products:
        solve_by_products(o, problem)
    else:
        run_kernel(o, problem, count)

    cdef Problem retry
    if problem.method != IN_DOUBLE and memchr(status, DOUBTFUL, count):
        retry = problem[0]
        retry.method, retry.is_retry = IN_DOUBLE, not o.in_double
        retry.is_hard = problem.method == IN_LANES and not problem.by_products
        doubtful = statuses.count(DOUBTFUL)
        retried += doubtful
        run_kernel(o, &retry, doubtful)
    cdef char *singular = <char *>memchr(status, SINGULAR, count) if course.raising else NULL
    if singular:
        raise np.linalg.LinAlgError(
            trouble(<Operator>course.raising, o, position, problem, singular - status)
        )
    return 0


cdef str trouble(Operator operator, const Operands *o, const Position *position,
                 const Problem *problem, Size matrix):
    """What is wrong with that matrix of a piece."""
    cdef int axis, damping = o.results + DAMPING
    cdef const char *at = o.operand[damping].data if damping < operator.signature.count else NULL
    cdef double value = 0
    index = [0] * (o.ndim - o.core_ndim)
    for axis in reversed(range(o.core_ndim, o.ndim)):
        index[problem.source[axis] - o.core_ndim] = position.start[axis] + matrix % o.size[axis]
        if at:
            at += matrix % o.size[axis] * o.operand[damping].stride[axis]
        matrix //= o.size[axis]
    if at:
        memcpy(&value, at, sizeof(value))
    where = f" at index {index[0] if len(index) == 1 else tuple(index)}" if index else ""
    cause = operator.trouble.format(where) if isfinite(value) else (
        f"{operator.signature.names[damping]} must be finite, got {value}{where}"
    )
    return f'{cause}; errors="nan" gives NaN for it'

"""The signatures of the products, and the choice of a loop."""

from cpython.object cimport PyObject
from libc.math cimport isfinite

from sipblas._call._arguments cimport (CONJUGATE_TRANSPOSE, as_index, as_scalar,
                                       as_transposition, fits_single)
from sipblas._call._arrays cimport data_of, dtype_of
from sipblas._call._operands cimport Operand, Operands, assign_all, leave_out
from sipblas._call._signature cimport Signature
from sipblas._machine._threads cimport flags_so_far
from sipblas._products._batched cimport multiply_small, takes_triangle
from sipblas._products._blas cimport multiply_by_blas
from sipblas._products._dot cimport sum_products
from sipblas._products._product cimport OUT, A, B, C, K, M, N
from sipblas._products._tuning cimport suits_kernels
from sipblas.kernels.common.types cimport COMPLEX64, COMPLEX128

from sipblas._call._overflow import may_fit_in_double

GEMM = Signature(
    "gemm_batched", "a(m, k), b(k, n), addend c(m, n) -> (m, n)", axes="m k n",
    k="op(a) must have as many columns as op(b) has rows, got {a} and {b}",
)
GEMV = Signature(
    "gemv_batched", "a(m, n), x(n), addend y(m) -> (m)", axes="m n k",
    n="x must have one element for each column of op(a), got {x} and {a}",
)
VECDOT = Signature(
    "vecdot", "x(k), y(k) -> ()", axes="m k n",
    k="x and y must be equally long along axis, got shapes {x} and {y}",
)

cdef enum:
    # Added in turn, more terms would be less accurate than NumPy's pairwise sum.
    LONGEST_PLAIN_SUM = 128

cdef float complex zero = 0


def gemm(a, b, alpha, beta, c, trans_a, trans_b, out, dtype, workers):
    return fill_gemm(a, b, alpha, beta, c, trans_a, trans_b, out, dtype, workers).finish()


cdef Call fill_gemm(a, b, alpha, beta, c, trans_a, trans_b, out, dtype, workers):
    """This is a step of another operator, which reports any overflow itself."""
    cdef int op_a = as_transposition("trans_a", trans_a)
    cdef int op_b = as_transposition("trans_b", trans_b)
    cdef Operands o
    cdef Call call = (<Signature>GEMM).start(&o, (a, b, c), out, dtype, workers,
                                             (op_a > 0) << A | (op_b > 0) << B)
    o.operand[A].conj = op_a == CONJUGATE_TRANSPOSE
    o.operand[B].conj = op_b == CONJUGATE_TRANSPOSE
    multiply(call, &o, as_scalar("alpha", alpha), as_beta(beta, "c", c))
    return call


def gemv(a, x, alpha, beta, y, trans, out, dtype, workers):
    cdef int op = as_transposition("trans", trans)
    cdef Operands o
    cdef Call call = (<Signature>GEMV).start(&o, (a, x, y), out, dtype, workers, (op > 0) << A)
    o.operand[A].conj = op == CONJUGATE_TRANSPOSE
    multiply(call, &o, as_scalar("alpha", alpha), as_beta(beta, "y", y))
    return call.finish()


def vecdot(x, y, axis, out, dtype, workers):
    cdef Operands o
    cdef Call call = (<Signature>VECDOT).start(&o, (x, y), out, dtype, workers, 0,
                                               as_index("axis", axis))
    o.operand[A].conj = True
    if o.size[K] > LONGEST_PLAIN_SUM and not o.in_double:
        sum_products(&o)
    else:
        multiply(call, &o, 1, 0)
    return call.finish()


def dot(x, y, bint conj_x):
    """The two vectors have a half type, and their sum is not rounded to it."""
    cdef Operands o
    cdef Call call = (<Signature>VECDOT).start(&o, (x, y), None, dtype_of(COMPLEX128), None)
    o.operand[A].conj, o.in_double = conj_x, False
    sum_products(&o)
    return (<double complex *>data_of(call.arrays[OUT]))[0]


cpdef double complex as_beta(beta, str name, addend) except *:
    cdef double complex value = as_scalar("beta", beta)
    if value != 0 and addend is None:
        raise ValueError(f"{name} must be given when beta is not 0, got beta={value} and no {name}")
    return value


cdef int multiply(Call call, Operands *o, double complex alpha, double complex beta) except -1:
    """The sums come before a small alpha, and so may overflow where the result would not."""
    cdef Operands again
    cdef bint may_repeat = (abs(alpha) < 1 and not o.in_double
                            and (beta == 0 or o.operand[C].data != o.operand[OUT].data))
    if may_repeat:
        assign_all(&again, o)
    call.unwatched = run_loop(o, alpha, beta)
    if (may_repeat and (call.unwatched or flags_so_far().overflows != call.flags.overflows)
            and may_fit_in_double(call.results[0])):
        again.in_double = True
        run_loop(&again, alpha, beta)
    return 0


cdef bint run_loop(Operands *o, double complex alpha, double complex beta) except -1:
    """Returns whether only the result can show an overflow, as BLAS may have used its threads."""
    o.in_double |= not (fits_single(alpha) and fits_single(beta))
    if beta == 0:
        o.count = C + 1
        leave_out(o, C)
    if o.size[K] == 0:
        o.size[K] = 1
        make_zero(o, A)
        make_zero(o, B)
    if not o.in_double and (suits_kernels(o.size[M], o.size[N], o.size[K])
                            or takes_triangle(o, alpha, beta)):
        multiply_small(o, alpha, beta)
        return False
    return multiply_by_blas(o, alpha, beta) and isfinite(abs(alpha) + abs(beta))


cdef int make_zero(Operands *o, int index) except -1:
    """An empty sum is the one term 0 * 0."""
    cdef Operand *operand = &o.operand[index]
    dtype = dtype_of(COMPLEX64)
    leave_out(o, index)
    operand.data, operand.dtype = <char *>&zero, <PyObject *>dtype
    operand.format, operand.itemsize = COMPLEX64, sizeof(zero)
    operand.core = 1 << K | 1 << (M if index == A else N)
    return 0

# What the driver knows about a call, beside its operands.

from sipblas._call._operands cimport MAX_AXES, Operand, Operands
from sipblas._call._signature cimport Parameter
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.linalg.table cimport RIDGE, SOLVE

# The first core axes are those of the matrix. K counts right-hand sides, where there are any.
cdef enum:
    M, N, K

cdef struct Problem:
    int operation, method
    const Parameter *parameters
    bint has_right_sides, lower, whitens_y
    bint is_retry, is_hard
    Size gram_depth
    Size count  # The whole call has so many matrices to factor.
    bint by_products  # Ridge regression makes its Gram matrices with gemm_batched.
    # The batch axes from here on share one matrix, and are solved as more columns of b.
    int folded_from
    # For each axis of the loop, this has the caller's.
    int source[MAX_AXES]


cdef inline bint is_solver(const Problem *problem) noexcept nogil:
    return problem.operation == SOLVE or problem.operation == RIDGE


cdef inline void lay_out_batch(Operands *o, int index, char *data, Size step) noexcept:
    """Give an operand one item of `step` bytes for each matrix, in C order."""
    cdef Operand *operand = &o.operand[index]
    cdef int axis
    operand.data = data
    for axis in reversed(range(o.core_ndim, o.ndim)):
        operand.stride[axis], step = step, step * o.size[axis]

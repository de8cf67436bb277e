"""Ridge regression as products around a square system, for matrices too large or too few."""

cimport numpy as cnp

from sipblas._call._arrays cimport dtype_of, empty, view_at
from sipblas._call._operands cimport MAX_AXES, Operand, assign_all, batch_size, leave_out
from sipblas._call._pieces cimport run
from sipblas._linalg._loop cimport run_kernel
from sipblas._linalg._problem cimport K, M, N, lay_out_batch
from sipblas._linalg._tuning cimport GRAM_ELEMENTS
from sipblas._machine._blas_threads cimport hold_blas, release_blas, workers_for_batch
from sipblas._machine._threads cimport default_threads
from sipblas._products._multiply cimport fill_gemm
from sipblas._products._tuning cimport suits_kernels
from sipblas.kernels.common.types cimport COMPLEX64, Size
from sipblas.kernels.linalg.table cimport BLOCKED, REGULARIZE, SOLVE
from sipblas.kernels.products.table cimport LONGEST_SUM

cnp.import_array()

cdef enum:
    OUT, A, B, REG


cdef int run_in_pieces(Operands *o, Loop *loop, const Problem *problem, Size columns) except -1:
    """Pieces bound the arrays between the products. Their size follows the number of threads, so it
    must not decide where columns are cut, or whose threads BLAS gets.
    """
    cdef Size side = min(o.size[M], o.size[N]), depth = max(o.size[M], o.size[N])
    cdef Size threads = o.workers or default_threads(), most = max(GRAM_ELEMENTS // side, side)
    cdef double work = <double>side * side * depth
    cdef bint holds_blas = False
    loop.largest_batch = max(GRAM_ELEMENTS // side // side // 2, 1) * threads
    if columns:
        loop.most_work = <double>side * depth * most * (threads if columns <= most else 1)
    if not suits_kernels(side, side, depth):
        holds_blas = workers_for_batch(1, problem.count, work, problem.count * work)
        loop.largest_batch = loop.largest_batch if holds_blas else 1
    hold_blas(holds_blas)
    try:
        return run(o, loop)
    finally:
        release_blas(holds_blas)


cdef int solve_by_products(const Operands *o, const Problem *given) except -1:
    cdef Size side = min(o.size[M], o.size[N]), depth = max(o.size[M], o.size[N])
    cdef bint wide = o.size[M] < o.size[N], has_b = given.has_right_sides
    cdef int columns = K if has_b else M
    a, out = matrices_of(o, A, M, N), matrices_of(o, OUT, N, columns)
    batch, workers = a.shape[:-2], o.workers or None
    gram = empty((*batch, side, side), dtype_of(COMPLEX64))
    fill_gemm(a, a, 1, 0, None, "N" if wide else "C", "C" if wide else "N", gram, None, workers)
    cdef Operands square
    assign_all(&square, o)
    replace(&square, OUT, gram, N, columns)
    cdef Size terms = min(depth, LONGEST_SUM) + depth // LONGEST_SUM
    cdef Problem step = given[0]
    # The blocked solver estimates the condition number closely enough by itself.
    step.operation, step.method = SOLVE, REGULARIZE
    step.gram_depth = 0 if given.method == BLOCKED else terms
    run_kernel(&square, &step, batch_size(o))

    assign_all(&square, o)
    leave_out(&square, REG)
    replace(&square, A, gram, M, N)
    square.size[M] = square.size[N] = side
    small = empty((*batch, side, square.size[columns]), dtype_of(COMPLEX64))
    if has_b and not wide:
        fill_gemm(a, matrices_of(o, B, M, K), 1, 0, None, "C", "N", small, None, workers)
        replace(&square, B, small, M, K)
    else:
        replace(&square, OUT, small, N, columns)
    step.method, step.gram_depth = given.method, terms - step.gram_depth
    run_kernel(&square, &step, batch_size(o))
    if not has_b:
        # The inverse's columns are accurate as solutions, so it multiplies as its adjoint.
        fill_gemm(small, a, 1, 0, None, "C", "C", out, None, workers)
    elif wide:
        fill_gemm(a, small, 1, 0, None, "C", "N", out, None, workers)
    return 0


cdef object matrices_of(const Operands *o, int index, int rows, int cols):
    cdef const Operand *operand = &o.operand[index]
    cdef Size[MAX_AXES] shape, strides
    cdef int axis, ndim = 0
    for axis in [*range(o.core_ndim, o.ndim), rows, cols]:
        if axis < o.core_ndim or o.size[axis] > 1:
            shape[ndim], strides[ndim] = o.size[axis], operand.stride[axis]
            ndim += 1
    return view_at(operand.data, <cnp.dtype>operand.dtype, ndim, shape, strides)


cdef void replace(Operands *o, int index, cnp.ndarray dense, int rows, int cols) noexcept:
    """Put new complex64 matrices in an operand's place."""
    cdef Size pitch = 8 * dense.shape[dense.ndim - 1]
    leave_out(o, index)
    lay_out_batch(o, index, dense.data, pitch * dense.shape[dense.ndim - 2])
    o.operand[index].format = COMPLEX64
    o.operand[index].stride[rows], o.operand[index].stride[cols] = pitch, 8

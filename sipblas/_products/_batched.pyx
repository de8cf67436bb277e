"""The loop over batches of small products."""

cimport numpy as cnp

from sipblas._arrays cimport matrix_view
from sipblas._kernels cimport LONGEST_SUM, Product, Scalar, Size, ceil_div
from sipblas._machine._threads cimport run_tasks, thread_count
from sipblas._machine._tiers cimport kernels
from sipblas._plain cimport are_plain, is_plain_scalar, plain_result
from sipblas._walk cimport (TASKS_PER_THREAD, Axis, Tile, Walk, add_axis, batch_axis, count_tiles,
                            cut, locate, share_out, start_walk)

cnp.import_array()

cdef enum:
    OUT, A, B, C

cdef enum:
    BATCH, ROWS, COLS

cdef enum:
    # Elements in one operand of a tile: as complex64 they fill part of an L2 cache.
    TILE_ELEMENTS = 16384

cdef struct ProductJob:
    Walk walk
    Product product


cdef bint suits_dots(Size m, Size n, Size k) noexcept:
    """Compares rough cycles with a tile so thin that each step waits for the one before."""
    return m * n <= 8 and k >= 48 and m * n * (40 + 3 * k // kernels.lanes) < 4 * k


cpdef bint suits_kernels(Size m, Size n, Size k):
    """BLAS wins once every side is long, and sooner if the sum is cut into pieces."""
    return min(m, n, k) <= (256 if k <= LONGEST_SUM else 32)


cdef void multiply_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const ProductJob *job = <const ProductJob *>shared
    cdef Tile tile = locate(&job.walk, index)
    cdef Product p = job.product
    p.out.data, p.a.data, p.b.data, p.c.data = (
        tile.data[OUT], tile.data[A], tile.data[B], tile.data[C]
    )
    p.count, p.m, p.n = tile.size[BATCH], tile.size[ROWS], tile.size[COLS]
    kernels.gemm(&p, scratch)


cdef void fold_batch_into_rows(Walk *walk, Axis *rows) noexcept:
    """Rows that meet the same b make one taller matrix, for which b is prepared once."""
    cdef Axis *axis
    cdef int i
    for i in reversed(range(walk.ndim - 1)):
        axis = &walk.axes[i]
        if axis.stride[B] == 0 and axis.size > 1 and rows.size == 1:
            rows[0] = axis[0]
            axis.size = 1


cpdef gemm(cnp.ndarray a, cnp.ndarray b, cnp.ndarray c, cnp.ndarray out, double complex alpha,
           double complex beta, bint conj_a, bint conj_b, workers):
    """out = alpha * a @ b + beta * c, with no empty axis. Only c may overlap out, by being it."""
    cdef Size m = out.shape[out.ndim - 2], n = out.shape[out.ndim - 1], k = a.shape[a.ndim - 1]
    # Vectors run along rows, so a column is better computed transposed.
    if n == 1 < m:
        return gemm(b.mT, a.mT, c.mT, out.mT, alpha, beta, conj_b, conj_a, workers)

    cdef ProductJob job
    cdef Product *p = &job.product
    p.out, p.a, p.b, p.c = matrix_view(out), matrix_view(a), matrix_view(b), matrix_view(c)
    p.alpha, p.beta = Scalar(alpha.real, alpha.imag), Scalar(beta.real, beta.imag)
    p.conj_a, p.conj_b, p.k, p.by_dots = conj_a, conj_b, k, suits_dots(m, n, k)

    start_walk(&job.walk, (out, a, b, c), 2)
    cdef int batch_ndim = job.walk.ndim
    cdef Axis *rows = add_axis(&job.walk)
    rows.size = m
    rows.stride[OUT], rows.stride[A], rows.stride[C] = p.out.stride[1], p.a.stride[1], p.c.stride[1]
    fold_batch_into_rows(&job.walk, rows)
    p.out.stride[1], p.a.stride[1], p.c.stride[1] = rows.stride[OUT], rows.stride[A], rows.stride[C]
    cdef Axis *cols = add_axis(&job.walk)
    cols.size = n
    cols.stride[OUT], cols.stride[B], cols.stride[C] = p.out.stride[2], p.b.stride[2], p.c.stride[2]
    cdef Axis *batch = batch_axis(&job.walk, batch_ndim)
    p.out.stride[0], p.a.stride[0], p.b.stride[0], p.c.stride[0] = (
        batch.stride[OUT], batch.stride[A], batch.stride[B], batch.stride[C]
    )

    cdef Size elements = cnp.PyArray_SIZE(out)
    cdef double cycles = elements * (1 + k * (2.0 / kernels.lanes + 1.0 / rows.size + 1.0 / n))
    cdef int threads = thread_count(workers, cycles)
    cdef Size depth = min(k, LONGEST_SUM)
    cut(cols, COLS, TILE_ELEMENTS // max(depth, min(rows.size, 128)), 32)
    cut(rows, ROWS, TILE_ELEMENTS // max(depth, cols.tile), 12)
    cut(batch, BATCH, batch.size)
    if threads > 1:
        # Threads start with equal numbers of tiles, so a short piece must not weigh much.
        pieces = ceil_div(rows.size, rows.tile) * ceil_div(n, cols.tile)
        share_out(&job.walk, batch, TASKS_PER_THREAD * threads * pieces,
                  kernels.lanes if m * n <= 256 else 1)
        share_out(&job.walk, batch, 4 * threads, 1)
        share_out(&job.walk, rows, 2 * threads, 12)
        share_out(&job.walk, cols, 2 * threads, 32)
    p.m, p.n = rows.tile, cols.tile
    run_tasks(multiply_tile, &job, count_tiles(&job.walk), threads, kernels.gemm_scratch(p))


def gemm_if_plain(a, b, out, alpha, beta, bint transpose_a, bint transpose_b, bint conj_a,
                  bint conj_b):
    """alpha * op(a) @ op(b) for plain arrays with the same batch axes, or None."""
    if not (are_plain(a, b) and is_plain_scalar(alpha) and is_plain_scalar(beta) and beta == 0):
        return None
    cdef int ndim = cnp.PyArray_NDIM(a)
    if ndim < 2 or cnp.PyArray_NDIM(b) != ndim:
        return None
    cdef cnp.ndarray left = a.mT if transpose_a else a, right = b.mT if transpose_b else b
    cdef Size m = left.shape[ndim - 2], k = left.shape[ndim - 1], n = right.shape[ndim - 1]
    if not (right.shape[ndim - 2] == k and suits_kernels(m, n, k)
            and cnp.PyArray_CompareLists(left.shape, right.shape, ndim - 2)):
        return None
    result = plain_result((*a.shape[:-2], m, n), out, left, right, left.descr, False)
    if result is not None:
        gemm(left, right, result, result, alpha, 0, conj_a, conj_b, None)
    return result


def gemv_if_plain(a, x, out, alpha, beta, bint transpose, bint conj):
    """gemm_if_plain for vectors."""
    if not (are_plain(a, x) and 0 < x.ndim == a.ndim - 1):
        return None
    if out is not None and not (cnp.PyArray_CheckExact(out) and out.ndim == x.ndim):
        return None
    column = gemm_if_plain(a, x[..., None], None if out is None else out[..., None], alpha, beta,
                           transpose, False, conj, False)
    if column is None:
        return None
    return column[..., 0] if out is None else out

"""The loop over batches of small products."""

from sipblas._call._operands cimport batch_size, matrix_view
from sipblas._call._pieces cimport Loop, Position, loop_of, run
from sipblas._call._walk cimport (Axis, Tile, Walk, add_axis, batch_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._threads cimport run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport caches, common, engine_table, family_table
from sipblas._products._product cimport OUT, A, B, C, K, M, N, transpose
from sipblas._products._tuning cimport (COL_MULTIPLE, LANE_ELEMENTS, STREAMED_COLS, TILE_ELEMENTS,
                                        TILE_ROWS, TILES_PER_THREAD, element_cycles, suits_dots)
from sipblas.kernels.common.types cimport Scalar, Size, ceil_div
from sipblas.kernels.products.table cimport ENGINE_SIDE, LONGEST_SUM, Product, Table, streams_rows


cdef const Table *on_vectors = <const Table *>family_table("products")
cdef const Table *on_engine = <const Table *>engine_table("products")

cdef enum:
    BATCH, ROWS, COLS

cdef enum:
    # One tile adds up at most so many terms, as Ctrl-C waits for it.
    LONGEST_PIECE = 1 << 19

# Kernels sum in different orders, so they are chosen once for all pieces and tiles.
cdef struct Options:
    const Table *kernels
    Product product

cdef struct ProductJob:
    Walk walk
    const Table *kernels
    Product product


cdef void multiply_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const ProductJob *job = <const ProductJob *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Product p = job.product
    p.out.data, p.a.data, p.b.data, p.c.data = (
        tile.data[OUT], tile.data[A], tile.data[B], tile.data[C]
    )
    p.count, p.m, p.n = tile.size[BATCH], tile.size[ROWS], tile.size[COLS]
    job.kernels.gemm(&p, scratch)


cdef void fold_batch_into_rows(Walk *walk, Axis *rows) noexcept:
    """Rows that meet the same b make one taller matrix, for which b is prepared once."""
    cdef Axis *axis
    cdef int i
    for i in reversed(range(walk.ndim - 1)):
        axis = &walk.axes[i]
        if axis.stride[B] == 0 and axis.size > 1 and rows.size == 1:
            rows[0] = axis[0]
            axis.size = 1


cdef int multiply_small(Operands *o, double complex alpha, double complex beta) except -1:
    # Vectors run along rows, so a column is better computed transposed.
    if o.size[N] == 1 < o.size[M]:
        transpose(o)
    cdef Options options
    cdef Product *product = &options.product
    options.kernels = on_vectors
    if min(o.size[M], o.size[N], o.size[K]) >= ENGINE_SIDE:
        options.kernels = on_engine
    product.alpha, product.beta = Scalar(alpha.real, alpha.imag), Scalar(beta.real, beta.imag)
    product.by_dots, product.l1_bytes = suits_dots(o.size[M], o.size[N], o.size[K]), caches.l1
    cdef Loop loop = loop_of(multiply_piece, &options)
    loop.summed, loop.longest_sum = K, LONGEST_PIECE
    return run(o, &loop)


cdef int multiply_piece(Operands *o, const Position *position, void *options) except -1:
    cdef ProductJob job
    cdef Product *p = &job.product
    cdef Size m = o.size[M], n = o.size[N], k = o.size[K]
    job.kernels, job.product = (<Options *>options).kernels, (<Options *>options).product
    if position.adds:
        o.operand[C], p.beta = o.operand[OUT], Scalar(1, 0)
    p.out, p.c = matrix_view(&o.operand[OUT], M, N), matrix_view(&o.operand[C], M, N)
    p.a, p.b = matrix_view(&o.operand[A], M, K), matrix_view(&o.operand[B], K, N)
    p.conj_a, p.conj_b, p.k = o.operand[A].conj, o.operand[B].conj, k

    start_walk(&job.walk, o, o.core_ndim)
    cdef int batch_ndim = job.walk.ndim
    cdef Axis *rows = add_axis(&job.walk, o, M)
    fold_batch_into_rows(&job.walk, rows)
    p.out.stride[1], p.a.stride[1], p.c.stride[1] = rows.stride[OUT], rows.stride[A], rows.stride[C]
    cdef Axis *cols = add_axis(&job.walk, o, N)
    cdef Axis *batch = batch_axis(&job.walk, batch_ndim)
    p.out.stride[0], p.a.stride[0], p.b.stride[0], p.c.stride[0] = (
        batch.stride[OUT], batch.stride[A], batch.stride[B], batch.stride[C]
    )

    cdef double cycles = element_cycles(rows.size, n, k) * batch_size(o) * m * n
    cdef int threads = thread_count(o.workers, cycles)
    cdef Size depth = min(k, LONGEST_SUM), tasks = tasks_wanted(threads, cycles)
    cdef Size cached_cols = TILE_ELEMENTS // max(depth, min(rows.size, <Size>TILE_ROWS))
    cut(cols, COLS, max(cached_cols, STREAMED_COLS * streams_rows(rows.size, &p.b)), COL_MULTIPLE)
    cut(rows, ROWS, TILE_ELEMENTS // max(depth, cols.tile), job.kernels.row_multiple)
    cut(batch, BATCH, batch.size)
    if tasks > 1:
        # Threads start with equal numbers of tiles, so a short piece must not weigh much.
        tasks *= ceil_div(rows.size, rows.tile) * ceil_div(n, cols.tile)
        share_out(&job.walk, batch, tasks,
                  common.lanes if m * n <= LANE_ELEMENTS and k <= depth else 1)
        share_out(&job.walk, batch, TILES_PER_THREAD * threads, 1)
        share_out(&job.walk, rows, TILES_PER_THREAD // 2 * threads, job.kernels.row_multiple)
        share_out(&job.walk, cols, TILES_PER_THREAD // 2 * threads, COL_MULTIPLE)
    p.m, p.n = rows.tile, cols.tile
    return run_tasks(multiply_tile, &job, count_tiles(&job.walk), o.workers,
                     job.kernels.gemm_scratch(p), cycles)

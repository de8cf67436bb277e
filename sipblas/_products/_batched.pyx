"""The loop over batches of small products."""

from sipblas._call._operands cimport Operand, batch_size, matrix_view
from sipblas._call._pieces cimport Loop, Position, loop_of, run
from sipblas._call._walk cimport (Axis, Tile, Walk, add_axis, batch_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._threads cimport run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport caches, common, engine_table, family_table
from sipblas._products._product cimport OUT, A, B, C, K, M, N, transpose
from sipblas._products._tuning cimport (COL_MULTIPLE, LANE_ELEMENTS, NARROWEST_STRIP, STREAMED_COLS,
                                        TILE_ELEMENTS, TILE_ROWS, TILES_PER_THREAD, element_cycles,
                                        suits_dots, suits_triangle, triangle_strip)
from sipblas.kernels.common.types cimport (COMPLEX64, SWAPPED_BCOMPLEX32, SWAPPED_COMPLEX32,
                                           SWAPPED_COMPLEX64, Scalar, Size, View, ceil_div,
                                           element_bytes, is_complex)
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
    bint by_triangle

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


cdef void multiply_triangle(const void *shared, Size index, char *scratch) noexcept nogil:
    """Compute the tile's part of the lower triangle of one matrix, and mirror it."""
    cdef const ProductJob *job = <const ProductJob *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Product p = job.product
    cdef Size below = tile.start[ROWS] - tile.start[COLS], skipped = max(-below, 0)
    p.count, p.m, p.n = 1, tile.size[ROWS] - skipped, tile.size[COLS]
    if p.m <= 0:
        return
    p.out.data = tile.data[OUT] + skipped * p.out.stride[1]
    p.a.data, p.b.data = tile.data[A] + skipped * p.a.stride[1], tile.data[B]
    p.c.data = p.out.data
    job.kernels.gemm(&p, scratch)

    # The block on the diagonal is whole already.
    skipped = max(p.n - below, 0)
    cdef Size[3] size = [1, tile.size[ROWS] - skipped, p.n]
    if size[1] <= 0:
        return
    cdef Size item = element_bytes(COMPLEX64)
    cdef View held = View(scratch, [0, p.n * item, item], COMPLEX64), mirror = p.out
    p.out.data = tile.data[OUT] + skipped * p.out.stride[1]
    mirror.data = p.out.data + (below + skipped) * (p.out.stride[2] - p.out.stride[1])
    mirror.stride[1], mirror.stride[2] = p.out.stride[2], p.out.stride[1]
    common.copy(&held, &p.out, size, True)
    common.copy(&mirror, &held, size, False)


cdef bint takes_triangle(const Operands *o, double complex alpha, double complex beta) noexcept:
    """Whether it is a real multiple of a large matrix times its own conjugate transpose."""
    cdef const Operand *a = &o.operand[A]
    cdef const Operand *b = &o.operand[B]
    cdef int axis
    if a.data != b.data or a.conj == b.conj or a.dtype != b.dtype or beta != 0 or alpha.imag:
        return False
    for axis in range(o.core_ndim, o.ndim):
        if a.stride[axis] != b.stride[axis]:
            return False
    return (o.size[M] == o.size[N] and a.stride[M] == b.stride[N] and a.stride[K] == b.stride[K]
            and suits_triangle(o.size[N], o.size[K]))


cdef void fold_batch_into_rows(Walk *walk, Axis *rows) noexcept:
    """Rows that meet the same b make one taller matrix, for which b is prepared once."""
    cdef Axis *axis
    cdef int i
    for i in reversed(range(walk.ndim - 1)):
        axis = &walk.axes[i]
        if axis.stride[B] == 0 and axis.size > 1 and rows.size == 1:
            rows[0] = axis[0]
            axis.size = 1


cdef int half_format(const Operands *o, int index) noexcept:
    """In native byte order. It is COMPLEX64 for an operand of any other type."""
    cdef int format = o.operand[index].format
    if format in (SWAPPED_COMPLEX32, SWAPPED_BCOMPLEX32):
        return format - SWAPPED_COMPLEX64
    return format if is_complex(format) else COMPLEX64


cdef int multiply_small(Operands *o, double complex alpha, double complex beta) except -1:
    # Vectors run along rows, so a column is better computed transposed.
    if o.size[N] == 1 < o.size[M]:
        transpose(o)
    cdef Options options
    cdef Product *product = &options.product
    options.kernels, product.word_format = on_vectors, COMPLEX64
    if min(o.size[M], o.size[N], o.size[K]) >= ENGINE_SIDE:
        options.kernels = on_engine
        if half_format(o, A) == half_format(o, B):
            product.word_format = half_format(o, A)
    options.by_triangle = takes_triangle(o, alpha, beta)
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
    # A piece that has been converted no longer has one matrix for both factors.
    if (<Options *>options).by_triangle and takes_triangle(o, 1, 0):
        in_place = p.a.stride[2] == element_bytes(COMPLEX64) and not p.conj_a
        cut(cols, COLS, triangle_strip(n, in_place), NARROWEST_STRIP)
        cut(rows, ROWS, TILE_ROWS, job.kernels.row_multiple)
        cut(batch, BATCH, 1)
        share_out(&job.walk, rows, TILES_PER_THREAD * (threads - 1), job.kernels.row_multiple)
        p.m, p.n = rows.tile, cols.tile
        return run_tasks(multiply_triangle, &job, count_tiles(&job.walk), o.workers,
                         job.kernels.gemm_scratch(p), cycles / 2)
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

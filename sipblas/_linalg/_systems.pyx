"""The loops over batches of linear systems: in single precision, and again in double."""

cimport numpy as cnp
from libc.limits cimport INT_MAX
from libc.string cimport memchr, memset

from sipblas._call._arrays cimport dtype_of, empty, view_at
from sipblas._call._operands cimport (MAX_AXES, Operand, assign_all, batch_size, leave_out,
                                      matrix_view)
from sipblas._call._walk cimport (Axis, Tile, Walk, add_axis, batch_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._threads cimport carry_on, run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport caches, common, family_table
from sipblas._products._blas cimport LARGEST_BLAS_CALL, subtract_product
from sipblas._products._multiply cimport fill_gemm
from sipblas.kernels.common.types cimport COMPLEX64
from sipblas.kernels.linalg.table cimport (BLOCKED, BLOCKED_DOUBLE, BY_ROWS, DOUBTFUL, LANES_RIDGE,
                                           LANES_SQUARE, MAX_BY_ROWS, MAX_LANES_RIDGE,
                                           MAX_LANES_SQUARE, REGULARIZE, Subtraction, Systems,
                                           Table)
from sipblas.kernels.products.table cimport LONGEST_SUM

from sipblas._machine._threads import default_threads

cnp.import_array()

cdef const Table *kernels = <const Table *>family_table("linalg")

cdef enum:
    BATCH, COLS

cdef enum:
    # In one operand of a system. The scratch of a thread then stays under 4 MiB.
    SMALL_ELEMENTS = 4096
    MAX_ELEMENTS = 16384
    # Bounds the statuses, of one byte each.
    MOST_MATRICES = 1 << 18
    # Of the Gram matrices and right-hand sides that a thread holds at once: enough for the lanes.
    GRAM_ELEMENTS = 1 << 17
    # From this many multiply-adds in one factorisation, BLAS beats a thread for each matrix.
    BLAS_WORK = 1 << 22

cdef struct Job:
    Walk walk
    Systems systems


cdef Size doubted = 0


def doubted_so_far():
    """How many matrices single precision has passed on to double. Results would not show it."""
    return doubted


cdef int choose_method(const Operands *o, Size count) noexcept:
    """For `count` matrices. With reg, a square method means separate products around it."""
    cdef Size m = o.size[M], n = o.size[N], side = min(m, n)
    cdef double k = o.size[K] if o.operand[B].data else 0
    if o.wide:
        return BLOCKED_DOUBLE
    if (o.operand[REG].data and side <= MAX_LANES_RIDGE
            and m * n <= (MAX_ELEMENTS if max(m, n) <= 256 else SMALL_ELEMENTS)
            # Idle lanes cost as much as busy ones, which only little work can afford.
            and (2 * count >= common.lanes or m * n * (side + k) <= 32768)):
        return LANES_RIDGE
    if side > MAX_BY_ROWS:
        return BLOCKED
    # A matrix costs about 1 + 1.5 * lanes / side times as much by rows as in a full group.
    if side > MAX_LANES_SQUARE or count * (1 + 1.5 * common.lanes / side) < common.lanes:
        return BY_ROWS
    return LANES_SQUARE


cdef inline bint is_unfused(const Operands *o, int method) noexcept:
    return o.operand[REG].data and method not in (LANES_RIDGE, BLOCKED_DOUBLE)


cdef int limit_pieces(Loop *loop, const Operands *o, int method) except -1:
    """Bound the statuses, and the arrays between separate products."""
    loop.largest_batch = MOST_MATRICES
    if not is_unfused(o, method):
        return 0
    cdef Size side = min(o.size[M], o.size[N]), threads = o.workers or default_threads()
    loop.largest_batch = max(GRAM_ELEMENTS // side // side // 2, 1) * threads
    if o.operand[B].data:
        loop.most_work = <double>o.size[M] * o.size[N] * max(GRAM_ELEMENTS // side, side) * threads
    return 0


cdef int solve_systems(Operands *o, int method, char *status) except -1:
    """`status` starts as zeros, one for each matrix in C order, and ends as SINGULAR for some."""
    global doubted
    cdef Size count = batch_size(o), doubtful = count
    o.count = STATUS + 1
    leave_out(o, STATUS)
    lay_out_batch(o, STATUS, status, 1)
    if method == BLOCKED_DOUBLE:
        memset(status, DOUBTFUL, count)
    else:
        if is_unfused(o, method):
            solve_unfused(o, method)
        else:
            run_method(o, method, count, 0)
        if not memchr(status, DOUBTFUL, count):
            return 0
        doubtful = status[:count].count(DOUBTFUL)
        doubted += doubtful
    return run_method(o, BLOCKED_DOUBLE, doubtful, 0, method == LANES_RIDGE)


cdef void lay_out_batch(Operands *o, int index, char *data, Size step) noexcept:
    cdef int axis
    o.operand[index].data = data
    for axis in reversed(range(o.core_ndim, o.ndim)):
        o.operand[index].stride[axis], step = step, step * o.size[axis]


cdef void solve_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile
    locate(&job.walk, index, &tile)
    cdef Systems s = job.systems
    s.out.data, s.a.data, s.b.data = tile.data[OUT], tile.data[A], tile.data[B]
    s.reg.data, s.status = tile.data[REG], tile.data[STATUS]
    s.count, s.k = tile.size[BATCH], tile.size[COLS]
    kernels.solve(&s, scratch)


cdef int run_method(const Operands *o, int method, Size count, Size gram_depth,
                    bint is_hard=False) except -1:
    """`count` is how many of the matrices it will solve."""
    cdef Job job
    cdef Systems *s = &job.systems
    s.method, s.gram_depth, s.l1_bytes = method, gram_depth, caches.l1
    s.is_retry, s.is_hard = method == BLOCKED_DOUBLE and not o.wide, is_hard
    s.m, s.n, s.k = o.size[M], o.size[N], o.size[K]
    s.out, s.a = matrix_view(&o.operand[OUT], N, K), matrix_view(&o.operand[A], M, N)
    s.b, s.reg = matrix_view(&o.operand[B], M, K), matrix_view(&o.operand[REG], M, N)
    start_walk(&job.walk, o, o.core_ndim)
    cdef Axis *batch = batch_axis(&job.walk, job.walk.ndim)
    s.out.stride[0], s.a.stride[0] = batch.stride[OUT], batch.stride[A]
    s.b.stride[0], s.reg.stride[0] = batch.stride[B], batch.stride[REG]
    s.status_stride = batch.stride[STATUS]
    cut(batch, BATCH, batch.size)

    # Each tile of columns factors the matrix again: that is little beside so many columns, or
    # costs less than it saves in cache.
    cdef Size side = min(s.m, s.n), depth = max(s.m, s.n), columns = s.k
    cdef bint blocked = method >= BLOCKED
    if s.b.data and method != REGULARIZE:
        columns = max(16 * SMALL_ELEMENTS // depth, 16 * side) if blocked else (
            max(SMALL_ELEMENTS // depth, side)
        )
    cdef Axis *cols = add_axis(&job.walk, o, K)
    cut(cols, COLS, columns)

    cdef double size = <double>s.m * s.n, moved = size + <double>s.m * s.k, cycles
    if method == REGULARIZE:
        cycles = count * (moved / 4 + (gram_depth > 0) * 0.5 * side * side * side)
    elif blocked:
        cycles = count * (8 * size * (s.k + side) / common.lanes + 30 * moved)
    else:
        cycles = count * (2 * size * (s.k + side) / common.lanes + moved)
    s.subtract = NULL
    s.carry_on = carry_on
    if blocked and size * side >= BLAS_WORK and depth + side < INT_MAX:
        s.subtract = subtract_by_blas
    cdef int threads = 1 if s.subtract else thread_count(o.workers, cycles)
    share_out(&job.walk, batch, tasks_wanted(threads, cycles),
              common.lanes if method in (LANES_SQUARE, LANES_RIDGE) else 1)
    s.k = cols.tile
    return run_tasks(solve_tile, &job, count_tiles(&job.walk), threads, kernels.solve_scratch(s),
                     cycles)


cdef void subtract_by_blas(const Subtraction *whole) noexcept nogil:
    """Halves the longest side, until one call is short enough for Ctrl-C."""
    cdef Subtraction p = whole[0]
    cdef Size item = 16 if p.in_double else 8, most = LARGEST_BLAS_CALL >> p.in_double
    # A thin product waits for memory.
    cdef double work = <double>max(p.m, 32) * max(p.n, 32) * max(p.k, 32)
    if work <= most:
        subtract_product(p.in_double, p.m, p.n, p.k, p.a, p.lda, p.b, p.ldb, p.c, p.ldc)
        return
    cdef Size longest = max(p.m, p.n, p.k), half = longest // 2
    cdef Size *side = &p.k if longest == p.k else &p.m if longest == p.m else &p.n
    side[0] = half
    subtract_by_blas(&p)
    if not carry_on():
        return
    side[0] = longest - half
    if side != &p.n:
        p.a = <const char *>p.a + half * item * (p.lda if side == &p.k else 1)
    if side != &p.m:
        p.b = <const char *>p.b + half * item * (p.ldb if side == &p.n else 1)
    if side != &p.k:
        p.c = <char *>p.c + half * item * (p.ldc if side == &p.n else 1)
    subtract_by_blas(&p)


cdef int solve_unfused(const Operands *o, int method) except -1:
    """Ridge regression as products around a square system, for matrices too large or too few."""
    cdef Size side = min(o.size[M], o.size[N]), depth = max(o.size[M], o.size[N])
    cdef bint wide = o.size[M] < o.size[N], has_b = o.operand[B].data != NULL
    a, out = matrices_of(o, A, M, N), matrices_of(o, OUT, N, K)
    batch, workers = a.shape[:-2], o.workers or None
    gram = empty((*batch, side, side), dtype_of(COMPLEX64))
    fill_gemm(a, a, 1, 0, None, "N" if wide else "C", "C" if wide else "N", gram, None, workers)
    cdef Operands square
    assign_all(&square, o)
    substitute(&square, OUT, gram, N, K)
    # The blocked solver estimates the condition number closely enough by itself.
    cdef Size terms = min(depth, LONGEST_SUM) + depth // LONGEST_SUM
    run_method(&square, REGULARIZE, batch_size(o), 0 if method == BLOCKED else terms)

    assign_all(&square, o)
    leave_out(&square, REG)
    substitute(&square, A, gram, M, N)
    small = empty((*batch, side, o.size[K] if has_b else side), dtype_of(COMPLEX64))
    square.size[M], square.size[N], square.size[K] = side, side, small.shape[small.ndim - 1]
    if has_b and not wide:
        fill_gemm(a, matrices_of(o, B, M, K), 1, 0, None, "C", "N", small, None, workers)
        substitute(&square, B, small, M, K)
    else:
        substitute(&square, OUT, small, N, K)
    run_method(&square, method, batch_size(o), terms if method == BLOCKED else 0)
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


cdef void substitute(Operands *o, int index, cnp.ndarray dense, int rows, int cols) noexcept:
    """Put new complex64 matrices in an operand's place."""
    cdef Size pitch = 8 * dense.shape[dense.ndim - 1]
    leave_out(o, index)
    lay_out_batch(o, index, dense.data, pitch * dense.shape[dense.ndim - 2])
    o.operand[index].format = COMPLEX64
    o.operand[index].stride[rows], o.operand[index].stride[cols] = pitch, 8

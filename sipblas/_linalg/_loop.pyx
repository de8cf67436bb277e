"""Runs one kernel over a batch of matrices.

Where a factorisation's matrix is broadcast, the axes that share it run fastest. The kernel is told
what it still holds from the tile before, and does not factor that again.
"""

from libc.string cimport memset

from sipblas._call._signature cimport Parameter
from sipblas._call._walk cimport (Axis, Tile, Walk, add_axis, count_tiles, cut, locate, share_out,
                                  start_walk)
from sipblas._linalg._lapack cimport lapack
from sipblas._linalg._problem cimport K, M, N, is_solver
from sipblas._linalg._tuning cimport (calls_lapack, columns_of_tile, cycles_for_each_matrix,
                                      factoring_work)
from sipblas._machine._blas_threads cimport hold_blas, release_blas, workers_for_batch
from sipblas._machine._threads cimport carry_on, run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport caches, common, family_table
from sipblas.kernels.common.types cimport ceil_div, round_up
from sipblas.kernels.linalg.table cimport (ALL_BUT_RIGHT_SIDES, COVARIANCE, EIGH, IN_LANES,
                                           NOISE_COV, NOTHING, PINV, RIGHT_SIDES, SVD, Batch,
                                           Kernel, Stack, Table)

cdef const Table *table = <const Table *>family_table("linalg")

cdef enum:
    BATCH, COLS

cdef enum:
    # LAPACK counts in 32 bits: the sides of any matrix, and a few squares for its iterations.
    LONGEST_FOR_LAPACK = 1 << 29
    LONGEST_ITERATED = 20000

cdef struct Job:
    const Kernel *kernel
    Walk walk
    Batch batch
    int results
    Size tiles, each
    bint has_right_sides, shares


cdef inline Stack *stack_of(Batch *batch, int results, int index) noexcept nogil:
    return &batch.results[index] if index < results else &batch.inputs[index - results]


cdef void describe(Batch *batch, const Operands *o, const Problem *problem,
                   const Axis *across) noexcept:
    cdef Stack *stack
    cdef const Parameter *p
    cdef int i, status = o.count - 1
    memset(batch, 0, sizeof(Batch))
    batch.operation, batch.method, batch.lower = problem.operation, problem.method, problem.lower
    batch.whitens_y, batch.gram_depth = problem.whitens_y, problem.gram_depth
    batch.is_retry, batch.is_hard = problem.is_retry, problem.is_hard
    batch.conj, batch.status_stride = o.operand[o.results].conj, across.stride[status]
    batch.l1_bytes, batch.carry_on = caches.l1, carry_on
    for i in range(status):
        if not o.operand[i].data:
            continue
        stack, p = stack_of(batch, o.results, i), &problem.parameters[i]
        stack.view.data, stack.view.format = o.operand[i].data, o.operand[i].format
        stack.view.stride[0], stack.rows, stack.cols = across.stride[i], 1, 1
        if p.ndim:
            stack.cols = o.size[p.axes[p.ndim - 1]]
            stack.view.stride[2] = o.operand[i].stride[p.axes[p.ndim - 1]]
        if p.ndim == 2:
            stack.rows, stack.view.stride[1] = o.size[p.axes[0]], o.operand[i].stride[p.axes[0]]


cdef inline int kept_despite(int input) noexcept nogil:
    """What stays valid when that input changes."""
    return (NOTHING if input == NOISE_COV else
            ALL_BUT_RIGHT_SIDES if input == RIGHT_SIDES else COVARIANCE)


cdef int kept_along(const Job *job, const Axis *axis) noexcept:
    """What stays valid from one step along an axis to the next."""
    cdef int i, kept = ALL_BUT_RIGHT_SIDES if job.shares else NOTHING
    for i in range(job.results, job.walk.count - 1):
        if axis.stride[i]:
            kept = min(kept, kept_despite(i - job.results))
    return kept


cdef Axis *arrange(Job *job, Size lanes) noexcept:
    """Put last the batch axes that keep most, and return the axis that a kernel's call spans.

    In the lanes, that is one which fills them, and if possible one along which each has its own
    factors. The last axis of the walk is that of the columns.
    """
    cdef Axis *axes = job.walk.axes
    cdef int i, j, last = job.walk.ndim - 1
    for i in range(1, last):
        for j in reversed(range(i)):
            if kept_along(job, &axes[j]) > kept_along(job, &axes[j + 1]):
                axes[j], axes[j + 1] = axes[j + 1], axes[j]
    cdef Axis *best = &axes[last - 1]
    cdef double score, best_score = -1
    for i in range(last + job.shares if lanes > 1 and last + job.shares > 1 else 0):
        score = min(<double>axes[i].size / round_up(axes[i].size, lanes), 0.75)
        # Columns in lanes are moved by a slower copy.
        score = score * (0.4 if i == last else 1) - 0.01 * kept_along(job, &axes[i])
        if score >= best_score:
            best, best_score = &axes[i], score
    return best


cdef int require_lapacks_limits(const Operands *o, int operation) except -1:
    cdef Size m = o.size[M], n = o.size[N]
    if max(m, n) > LONGEST_FOR_LAPACK:
        raise ValueError(f"a matrix must have sides of at most 2**29, got {m} x {n}")
    if operation in (EIGH, SVD, PINV) and min(m, n) > LONGEST_ITERATED:
        raise ValueError(f"a matrix must have a side of at most {LONGEST_ITERATED}, got {m} x {n}")
    return 0


cdef int run_kernel(const Operands *o, const Problem *problem, Size count) except -1:
    """The last operand has the statuses. `count` is how many of the matrices it will work on."""
    cdef Job job
    cdef Batch *batch = &job.batch
    cdef Size lanes = common.lanes if problem.method == IN_LANES else 1
    cdef int i
    job.kernel, job.results = &table.kernels[problem.method][problem.operation], o.results
    job.has_right_sides = problem.has_right_sides
    job.shares = problem.has_right_sides and not is_solver(problem)
    start_walk(&job.walk, o, o.core_ndim)
    cdef Axis *columns = add_axis(&job.walk, o if problem.has_right_sides else NULL, K)
    cdef Axis *across = arrange(&job, lanes)
    describe(batch, o, problem, across)

    cdef double each = cycles_for_each_matrix(problem, batch), cycles = count * each
    cdef int workers = o.workers
    cdef bint holds_blas = False
    if calls_lapack(problem, o):
        require_lapacks_limits(o, problem.operation)
        batch.lapack = &lapack
        workers = workers_for_batch(workers, problem.count, factoring_work(o), problem.count * each)
        holds_blas, workers = workers > 0, max(workers, 1)
    cdef int threads = thread_count(workers, cycles)
    cdef Size tasks = tasks_wanted(threads, cycles), sharing = 1
    if columns != across and problem.has_right_sides:
        cut(columns, COLS, columns_of_tile(problem, o))
    cut(across, BATCH, across.size)
    cdef int first_stage = NOTHING if batch.inputs[<int>NOISE_COV].view.data else COVARIANCE
    cdef bint shares = False
    for i in range(job.walk.ndim if job.shares else 0):
        if job.walk.axes[i].size > (columns.tile if &job.walk.axes[i] == columns != across else 1):
            shares |= kept_along(&job, &job.walk.axes[i]) > first_stage
    job.shares = shares
    if shares and batch.lapack:
        tasks = threads  # Each task factors a shared matrix again, and these may be large.
    if shares and lanes > 1:
        across.tile = min(across.size, lanes)
    else:
        share_out(&job.walk, across, tasks, lanes)
    set_columns(&job, batch, 1 if columns == across else columns.tile)

    job.tiles = count_tiles(&job.walk)
    for i in range(across - job.walk.axes + 1, job.walk.ndim if shares else 0):
        sharing *= ceil_div(job.walk.axes[i].size, max(job.walk.axes[i].tile, 1))
    job.each = ceil_div(job.tiles, tasks)
    # A task starts with nothing in hand, so it is best begun where the factors change.
    if 2 * job.each >= sharing > 0:
        job.each = max(job.each // sharing, 1) * sharing
    hold_blas(holds_blas)
    try:
        return run_tasks(run_tiles, &job, ceil_div(job.tiles, job.each), workers,
                         job.kernel.scratch(batch), cycles)
    finally:
        release_blas(holds_blas)


cdef inline void set_columns(const Job *job, Batch *batch, Size count) noexcept nogil:
    if job.has_right_sides:
        batch.results[0].cols = batch.inputs[<int>RIGHT_SIDES].cols = count


cdef void run_tiles(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Batch batch = job.batch
    cdef Stack *stack
    cdef Tile tile, following
    cdef Size each, first = index * job.each
    cdef int i, status = job.walk.count - 1
    locate(&job.walk, first, &following)
    for each in range(first, min(first + job.each, job.tiles)):
        if batch.lapack and not carry_on():
            return
        tile = following
        if each + 1 < job.tiles:
            locate(&job.walk, each + 1, &following)
        batch.kept = ALL_BUT_RIGHT_SIDES if job.shares and each > first else NOTHING
        for i in range(status):
            stack = stack_of(&batch, job.results, i)
            # Other lanes may hold other matrices, though the first is the same.
            if i >= job.results and (stack.view.data != tile.data[i] or (
                stack.view.stride[0] and batch.count != tile.size[BATCH]
            )):
                batch.kept = min(batch.kept, kept_despite(i - job.results))
            stack.view.data, stack.next = tile.data[i], following.data[i]
        batch.status, batch.count = tile.data[status], tile.size[BATCH]
        set_columns(job, &batch, tile.size[COLS])
        job.kernel.run(&batch, scratch)

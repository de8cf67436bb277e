"""The loop over a batch of factorisations.

Where a matrix is broadcast, the axes that share it run fastest, a group of lanes at a time. The
kernel is told what it still holds from the tile before, and does not factor that again.
"""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING
from libc.string cimport memchr, memset

cimport sipblas.kernels.factor.table as table
from sipblas._call._operands cimport MAX_OPERANDS, Operand, Operands, batch_size, leave_out
from sipblas._call._pieces cimport IN_PLACE, Loop, Position, loop_of, run, usual_staging
from sipblas._call._signature cimport Call, Parameter, Signature
from sipblas._call._walk cimport (Axis, Tile, Walk, add_axis, count_tiles, cut, locate,
                                  share_out, start_walk)
from sipblas._machine._threads cimport run_tasks, tasks_wanted, thread_count
from sipblas._machine._tiers cimport common, family_table
from sipblas.kernels.common.types cimport (COMPLEX128, FLOAT32, FLOAT64, Size, ceil_div,
                                           is_readable, round_up)
from sipblas.kernels.factor.table cimport (ALL_BUT_RIGHT_SIDES, COVARIANCE, LONGEST_SIDE,
                                           MOST_ELEMENTS, MOST_SOLVED, NOTHING, Batch, Stack, Table)
from sipblas.kernels.linalg.table cimport DOUBTFUL

cdef const Table *kernels = <const Table *>family_table("factor")

# The kernel, and its rough cycles for each m * n * min(m, n) of a group of lanes.
cdef dict OPERATIONS = {
    "cholesky_batched": (table.CHOLESKY, 1),
    "solve_triangular_batched": (table.SOLVE_TRIANGULAR, 0),
    "eigh_batched": (table.EIGH, 15),
    "qr_batched": (table.QR, 6),
    "svd_batched": (table.SVD, 20),
    "pinv_batched": (table.PINV, 24),
    "lmmse_batched": (table.LMMSE, 4),
}

cdef enum:
    BATCH, COLS

cdef struct Options:
    int operation, cycles, count, results
    bint lower, whitens_y
    int columns  # the axis of the right-hand sides, or -1
    Parameter parameters[MAX_OPERANDS]
    # What stays valid when an operand changes.
    int survives[MAX_OPERANDS]

cdef struct Job:
    const Options *options
    Walk walk
    Batch batch
    Size tiles, each
    bint shares


@cython.final
cdef class Kernel:
    """Runs calls of one signature. Its axis "k", if it has one, counts right-hand sides."""

    cdef readonly Signature signature
    cdef Options options

    def __init__(self, Signature signature):
        cdef Options *options = &self.options
        self.signature = signature
        options.operation, options.cycles = OPERATIONS[signature.name]
        options.count, options.results = signature.count, signature.results
        options.columns = signature.labels.index("k") if "k" in signature.labels else -1
        for i, name in enumerate(signature.names):
            options.parameters[i] = signature.parameters[i]
            options.survives[i] = (
                NOTHING if name == "noise_cov" else
                ALL_BUT_RIGHT_SIDES if options.parameters[i].last_is_optional else COVARIANCE
            )

    def start(self, tuple values, out, dtype, workers, like, dict sizes=None, int trans=0):
        cdef Run started = Run.__new__(Run)
        started.options = self.options
        started.call = self.signature.start(&started.o, values, out, dtype, workers,
                                            (trans > 0) << self.options.results, -1, like, sizes)
        started.o.operand[self.options.results].conj = trans == 2
        return started


@cython.final
@cython.no_gc
cdef class Run:
    cdef readonly Call call
    cdef Options options
    cdef Operands o
    # The batch, with length 1 along the axes where no input varies. Only that much is computed.
    cdef readonly tuple shape
    cdef readonly bint repeats

    def in_single(self, bint lower):
        """Returns a byte for each matrix, set where double precision is needed; or True if all
        need it, and False if none does."""
        cdef Operands *o = &self.o
        cdef int axis, i, status = o.count
        for axis in range(o.core_ndim, o.ndim):
            if o.size[axis] > 1 and not any(
                [o.operand[i].stride[axis] for i in range(o.results, o.count)]
            ):
                o.size[axis], self.repeats = 1, True
        self.shape = tuple([o.size[axis] for axis in range(o.core_ndim, o.ndim)])
        if o.wide or not suits_kernels(o, &self.options):
            return True

        cdef Size step = 1, count = batch_size(o)
        statuses = bytearray(count)
        o.count += 1
        leave_out(o, status)
        o.operand[status].data = PyByteArray_AS_STRING(statuses)
        for axis in reversed(range(o.core_ndim, o.ndim)):
            o.operand[status].stride[axis], step = step, step * o.size[axis]
        self.options.lower = lower
        cdef Loop loop = loop_of(run_piece, &self.options)
        loop.staging, loop.whole = staging, (1 << o.core_ndim) - 1
        if self.options.columns >= 0:
            loop.whole ^= 1 << self.options.columns
            self.options.whitens_y = (
                o.size[self.options.columns] <= o.size[self.options.parameters[0].axes[0]]
            )
        run(o, &loop)
        return statuses if memchr(PyByteArray_AS_STRING(statuses), DOUBTFUL, count) else False


cdef bint suits_kernels(const Operands *o, const Options *options) noexcept:
    cdef const Parameter *p
    cdef Size rows, cols
    cdef int i
    for i in range(o.core_ndim):
        if o.size[i] == 0:
            return False
    for i in range(o.results, o.count):
        p = &options.parameters[i]
        if o.operand[i].data and p.ndim == 2 and not p.last_is_optional:
            rows, cols = o.size[p.axes[0]], o.size[p.axes[1]]
            if <double>rows * cols > MOST_ELEMENTS or (
                options.columns >= 0 and cols > LONGEST_SIDE
            ):
                return False
    return True


cdef int staging(const Operands *o, int index, const void *given) noexcept:
    cdef const Options *options = <const Options *>given
    cdef const Operand *operand = &o.operand[index]
    if index == options.count:
        return IN_PLACE
    # The noise under a strong interferer may lie in the digits of a covariance that float32 lacks.
    cdef bint is_covariance = index >= o.results and options.survives[index] == NOTHING
    if is_covariance and not is_readable(operand.format):
        return IN_PLACE if operand.format == COMPLEX128 else COMPLEX128
    if not operand.real:
        return usual_staging(o, index, given)
    if index >= o.results:
        return IN_PLACE if operand.format == FLOAT64 else FLOAT64
    cdef Size stride = operand.stride[options.parameters[index].axes[0]]
    return IN_PLACE if operand.format == FLOAT32 and stride in (0, 4) else FLOAT32


cdef inline Stack *stack_of(Batch *batch, const Options *options, int index) noexcept nogil:
    return &batch.results[index] if index < options.results else (
        &batch.inputs[index - options.results]
    )


cdef int survivor(const Axis *axis, const Options *options) noexcept:
    """What stays valid from one step along an axis to the next."""
    cdef int i, kept = ALL_BUT_RIGHT_SIDES
    for i in range(options.results, options.count):
        if axis.stride[i]:
            kept = min(kept, options.survives[i])
    return kept


cdef Axis *arrange(Walk *walk, const Options *options, Axis **columns) noexcept:
    """Put last the axes that keep most, and return the one that goes across the lanes.

    That is one which fills them, and if possible one along which every lane has its own factors.
    """
    cdef Axis *axes = walk.axes
    cdef Axis *best = NULL
    cdef double score, best_score = -1
    cdef int i, j
    for i in range(1, walk.ndim - 1):
        for j in reversed(range(i)):
            if survivor(&axes[j], options) > survivor(&axes[j + 1], options):
                axes[j], axes[j + 1] = axes[j + 1], axes[j]
    columns[0] = &axes[walk.ndim - 1]
    for i in range(walk.ndim):
        score = min(<double>axes[i].size / round_up(axes[i].size, common.lanes), 0.75)
        # Columns in lanes are moved by a slower copy.
        score = score * (0.4 if &axes[i] == columns[0] else 1) - 0.01 * survivor(&axes[i], options)
        if score >= best_score:
            best, best_score = &axes[i], score
    return best


cdef int run_piece(Operands *o, const Position *position, void *given) except -1:
    cdef const Options *options = <const Options *>given
    cdef Job job
    cdef Batch *batch = &job.batch
    cdef Axis *columns
    cdef int i, status = options.count
    start_walk(&job.walk, o, o.core_ndim)
    add_axis(&job.walk, o if options.columns >= 0 else NULL, options.columns)
    cdef Axis *lanes = arrange(&job.walk, options, &columns)

    memset(batch, 0, sizeof(Batch))
    batch.operation, batch.lower = options.operation, options.lower
    batch.whitens_y = options.whitens_y
    batch.conj, batch.status_stride = o.operand[o.results].conj, lanes.stride[status]
    cdef Stack *stack
    cdef const Parameter *p
    cdef Size elements = 0
    for i in range(options.count):
        stack = stack_of(batch, options, i)
        p = &options.parameters[i]
        if not o.operand[i].data:
            continue
        stack.view.data, stack.view.format = o.operand[i].data, o.operand[i].format
        stack.view.stride[0], stack.rows, stack.cols = lanes.stride[i], 1, 1
        if p.ndim:
            stack.cols = o.size[p.axes[p.ndim - 1]]
            stack.view.stride[2] = o.operand[i].stride[p.axes[p.ndim - 1]]
        if p.ndim == 2:
            stack.rows, stack.view.stride[1] = o.size[p.axes[0]], o.operand[i].stride[p.axes[0]]
        elements += stack.rows * stack.cols

    cdef double m = batch.inputs[0].rows, n = batch.inputs[0].cols
    cdef double cycles = batch_size(o) * (elements + m * n * (
        options.cycles * (min(m, n) + 8) + 3 * columns.size + 3 * batch.inputs[3].rows
    ) / common.lanes)
    cdef int threads = thread_count(o.workers, cycles)
    cdef Size tasks = tasks_wanted(threads, cycles), sharing = 1
    if columns != lanes:
        cut(columns, COLS, <Size>(MOST_SOLVED / max(m, n)))
    cut(lanes, BATCH, lanes.size)
    job.shares = False
    for i in range(job.walk.ndim):
        if job.walk.axes[i].size > (columns.tile if &job.walk.axes[i] == columns != lanes else 1):
            job.shares |= survivor(&job.walk.axes[i], options) > first_stage(batch)
    if job.shares:
        lanes.tile = min(lanes.size, common.lanes)
    else:
        share_out(&job.walk, lanes, tasks, common.lanes)
    set_columns(batch, options, 1 if columns == lanes else columns.tile)

    job.options, job.tiles = options, count_tiles(&job.walk)
    for i in range(lanes - job.walk.axes + 1, job.walk.ndim):
        sharing *= ceil_div(job.walk.axes[i].size, job.walk.axes[i].tile)
    job.each = ceil_div(job.tiles, tasks)
    # A task starts with nothing in hand, so it is best begun where the factors change.
    if 2 * job.each >= sharing:
        job.each = max(job.each // sharing, 1) * sharing
    return run_tasks(run_tiles, &job, ceil_div(job.tiles, job.each), threads,
                     kernels.scratch(batch), cycles)


cdef inline int first_stage(const Batch *batch) noexcept:
    return NOTHING if batch.inputs[3].view.data else COVARIANCE


cdef inline void set_columns(Batch *batch, const Options *options, Size count) noexcept nogil:
    if options.columns >= 0:
        batch.results[0].cols = batch.inputs[1].cols = count


cdef void run_tiles(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef const Options *options = job.options
    cdef Batch batch = job.batch
    cdef Stack *stack
    cdef Tile tile, following
    cdef Size each, first = index * job.each
    cdef int i
    locate(&job.walk, first, &following)
    for each in range(first, min(first + job.each, job.tiles)):
        tile = following
        locate(&job.walk, min(each + 1, job.tiles - 1), &following)
        batch.kept = ALL_BUT_RIGHT_SIDES if job.shares and each > first else NOTHING
        for i in range(options.count):
            stack = stack_of(&batch, options, i)
            # Other lanes may hold other matrices, though the first is the same.
            if i >= options.results and (stack.view.data != tile.data[i] or (
                stack.view.stride[0] and batch.count != tile.size[BATCH]
            )):
                batch.kept = min(batch.kept, options.survives[i])
            stack.view.data, stack.next = tile.data[i], following.data[i]
        batch.status, batch.count = tile.data[options.count], tile.size[BATCH]
        set_columns(&batch, options, tile.size[COLS])
        kernels.run(&batch, scratch)

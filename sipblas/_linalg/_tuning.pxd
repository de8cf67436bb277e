# Which method takes a call, and what it costs. The crossovers were fitted on x86 cores with AVX2
# and AVX-512, and none has been timed on Arm. The cycles are estimates, which only decide how many
# threads and tasks there are.

from sipblas._call._operands cimport Operands
from sipblas._linalg._problem cimport K, M, N, Problem, is_solver
from sipblas._machine._tiers cimport common
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.linalg.table cimport (BLOCKED, BY_ROWS, CHOLESKY, EIGH, IN_DOUBLE, IN_LANES,
                                           LMMSE, LONGEST_BY_ROWS, LONGEST_RIDGE_SIDE, LONGEST_SIDE,
                                           MATRIX, NOISE_COV, PINV, QR, REGULARIZE, RIDGE,
                                           RIGHT_SIDES, SOLVE_TRIANGULAR, SVD, Batch)

cdef enum:
    # The lanes take matrices of so many elements, which keeps a thread's scratch under 4 MiB. Ridge
    # regression has room for more, unless they are long.
    LANE_ELEMENTS = 4096
    RIDGE_ELEMENTS = 16384
    RIDGE_DEPTH = 256
    # Idle lanes cost as much as busy ones, which only so many multiply-adds can afford.
    IDLE_LANE_WORK = 32768
    # From this many multiply-adds in one factorisation, BLAS's products beat the kernels'.
    BLAS_WORK = 1 << 22
    # Gathering a column of b costs as much as factoring so many elements of a.
    GATHERING_COST = 24
    # A thread holds so many elements of Gram matrices at once, which is enough for the lanes.
    GRAM_ELEMENTS = 1 << 17
    # A tile of columns outweighs the blocked factorisation that it repeats by this factor.
    BLOCKED_COLUMNS = 16


cdef inline int square_method(Size side, Size count) noexcept:
    if side > LONGEST_BY_ROWS:
        return BLOCKED
    # This is how much more a matrix costs by rows than in a full group of lanes.
    cdef double by_rows = 1 + 1.5 * common.lanes / side
    return BY_ROWS if side > LONGEST_SIDE or count * by_rows < common.lanes else IN_LANES


cdef inline void choose_method(Problem *problem, const Operands *o, Size count,
                               Size columns) noexcept:
    """The solvers go by the `count` of matrices too. A factorisation rounds alike in any batch."""
    cdef double m = o.size[M], n = o.size[N]
    cdef Size side = min(o.size[M], o.size[N])
    cdef bint in_lanes = not o.in_double and m * n <= (
        RIDGE_ELEMENTS if problem.operation == RIDGE and max(m, n) <= RIDGE_DEPTH else LANE_ELEMENTS
    )
    if problem.operation == RIDGE:
        in_lanes &= side <= LONGEST_RIDGE_SIDE and (
            2 * count >= common.lanes or m * n * (side + columns) <= IDLE_LANE_WORK
        )
    elif problem.operation == LMMSE:
        in_lanes &= columns > 0 and n <= LONGEST_SIDE and (
            m <= LONGEST_SIDE or not o.operand[o.results + NOISE_COV].data
        )
    problem.by_products = problem.operation == RIDGE and not (in_lanes or o.in_double)
    if is_solver(problem) and not o.in_double and not (problem.operation == RIDGE and in_lanes):
        problem.method = square_method(side, count)
    elif in_lanes:
        problem.method = IN_LANES
    else:
        problem.method = BLOCKED if problem.operation == SOLVE_TRIANGULAR else IN_DOUBLE


cdef inline bint is_blocked(const Problem *problem) noexcept:
    return problem.method == BLOCKED or problem.method == IN_DOUBLE


cdef inline double factoring_work(const Operands *o) noexcept:
    return <double>o.size[M] * o.size[N] * min(o.size[M], o.size[N])


cdef inline bint calls_lapack(const Problem *problem, const Operands *o) noexcept:
    if not is_blocked(problem):
        return False
    if not is_solver(problem) and (
        problem.operation != LMMSE or o.operand[o.results + NOISE_COV].data
    ):
        return True
    return factoring_work(o) >= BLAS_WORK


cdef inline Size columns_of_tile(const Problem *problem, const Operands *o) noexcept:
    """A solver factors the matrix again for each tile, which is then little beside its columns."""
    cdef Size side = min(o.size[M], o.size[N]), depth = max(o.size[M], o.size[N])
    if problem.method == REGULARIZE:
        return o.size[K]
    if is_blocked(problem):
        return BLOCKED_COLUMNS * max(LANE_ELEMENTS // depth, side)
    return max(LANE_ELEMENTS // depth, side) if is_solver(problem) else LANE_ELEMENTS // 2 // depth


cdef inline int cycles_for_each_term(int operation) noexcept:
    """Of the m * n * min(m, n) terms of a factorisation, in a vector of matrices."""
    return (1 if operation == CHOLESKY else 4 if operation == LMMSE else 6 if operation == QR else
            15 if operation == EIGH else 20 if operation == SVD else 24 if operation == PINV else 0)


cdef inline double cycles_for_each_matrix(const Problem *problem, const Batch *batch) noexcept:
    cdef double m = batch.inputs[<int>MATRIX].rows, n = batch.inputs[<int>MATRIX].cols
    cdef double side = min(m, n), k = batch.inputs[<int>RIGHT_SIDES].cols, terms
    if is_solver(problem):
        k = batch.results[0].cols
        terms = 2 * (k + side)
    else:
        terms = (cycles_for_each_term(problem.operation) * (side + 8)
                 + 3 * (k + batch.inputs[<int>NOISE_COV].rows))
    cdef double moved = m * (n + k), arithmetic = m * n * terms / common.lanes
    if problem.method == REGULARIZE:
        return moved / 4 + (problem.gram_depth > 0) * side * side * side / 2
    if is_blocked(problem):
        # LAPACK gets less from a vector than the lanes do, and has a cost for each call.
        return (4 if is_solver(problem) else 8) * arithmetic + 30 * moved + 1000
    return arithmetic + (moved if is_solver(problem) else 2 * moved)

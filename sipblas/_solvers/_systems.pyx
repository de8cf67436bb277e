"""The loop over batches of small linear systems."""

import numpy as np

cimport numpy as cnp
from libcpp cimport bool as cpp_bool

from sipblas._arrays cimport matrix_view
from sipblas._kernels cimport (BY_ROWS, LONGEST_SUM, MAX_PIVOTING_SIDE, MAX_RIDGE_SIDE,
                               MAX_ROW_SIDE, PIVOTING, RIDGE, Size, Systems)
from sipblas._machine._threads cimport run_tasks, thread_count
from sipblas._machine._tiers cimport kernels
from sipblas._plain cimport are_plain, plain_result
from sipblas._walk cimport (TASKS_PER_THREAD, Axis, Tile, Walk, add_axis, batch_axis, count_tiles,
                            cut, locate, share_out, start_walk)

cnp.import_array()

cdef enum:
    OUT, A, B, REG, DOUBTED

cdef enum:
    BATCH, COLS

cdef enum:
    # In one operand of a system. The scratch of a thread then stays under 4 MiB.
    SMALL_ELEMENTS = 4096
    MAX_ELEMENTS = 16384

cdef struct Job:
    Walk walk
    Systems systems


cpdef square_method(Size count, Size n):
    """How the kernels best solve `count` systems of side n, or None if they cannot."""
    if n > MAX_ROW_SIDE:
        return None
    # A matrix costs about 1 + 1.5 * lanes / n times as much by rows as in a full group.
    few = count * (1 + 1.5 * kernels.lanes / n) < kernels.lanes
    return BY_ROWS if few or n > MAX_PIVOTING_SIDE else PIVOTING


def ridge_method(Size count, Size m, Size n, Size k):
    """The fused kernel, or None where separate products are faster."""
    cdef Size side = min(m, n)
    if side > MAX_RIDGE_SIDE or m * n > (MAX_ELEMENTS if max(m, n) <= 256 else SMALL_ELEMENTS):
        return None
    # Idle lanes cost as much as busy ones, which only little work can afford.
    return None if 2 * count < kernels.lanes and m * n * (side + k) > 32768 else RIDGE


def gram_uncertainty(Size depth, bint fused):
    """The errors of a long sum can all have one sign, and lift a singular matrix's last pivot."""
    cdef double additions = depth if fused else min(depth, LONGEST_SUM) + depth // LONGEST_SUM
    return max(additions / 8, 1)


cdef Size columns_at_once(Size m, Size n) noexcept:
    return max(SMALL_ELEMENTS, m * n) // max(m, n)


cdef void solve_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Tile tile = locate(&job.walk, index)
    cdef Systems s = job.systems
    s.out.data, s.a.data, s.reg.data = tile.data[OUT], tile.data[A], tile.data[REG]
    if s.b.data:
        s.b.data = tile.data[B]
    s.doubted = <cpp_bool *>tile.data[DOUBTED]
    s.count, s.k = tile.size[BATCH], tile.size[COLS]
    kernels.solve(&s, scratch)


cdef cnp.ndarray fill(int method, cnp.ndarray a, cnp.ndarray b, cnp.ndarray reg, cnp.ndarray out,
                      workers, float uncertainty):
    cdef cnp.ndarray doubted = np.zeros((<object>out).shape[:-2] + (1, 1), bool)
    cdef Job job
    cdef Systems *s = &job.systems
    s.method, s.uncertainty = method, uncertainty
    cdef tuple arrays = (out, a, a if b is None else b, a if reg is None else reg, doubted)
    s.out, s.a = matrix_view(out), matrix_view(a)
    s.b, s.reg = matrix_view(arrays[B]), matrix_view(arrays[REG])
    s.m, s.n, s.k = a.shape[a.ndim - 2], a.shape[a.ndim - 1], out.shape[out.ndim - 1]

    start_walk(&job.walk, arrays, 2)
    cdef Axis *batch = batch_axis(&job.walk, job.walk.ndim)
    s.out.stride[0], s.a.stride[0] = batch.stride[OUT], batch.stride[A]
    s.b.stride[0], s.reg.stride[0] = batch.stride[B], batch.stride[REG]
    s.doubted_stride = batch.stride[DOUBTED]
    cut(batch, BATCH, batch.size)

    # Each tile of columns factors the matrix again, which costs less than it saves in cache.
    cdef Axis *cols = add_axis(&job.walk)
    cols.size = s.k
    cols.stride[OUT], cols.stride[B] = s.out.stride[2], s.b.stride[2]
    cut(cols, COLS, s.k if b is None else columns_at_once(s.m, s.n))
    if b is None:
        s.b.data = NULL

    cdef double work = 2.0 * s.m * s.n * (s.k + min(s.m, s.n)) / kernels.lanes + s.m * (s.n + s.k)
    cdef int threads = thread_count(workers, cnp.PyArray_SIZE(doubted) * work)
    if threads > 1:
        share_out(&job.walk, batch, TASKS_PER_THREAD * threads,
                  1 if method == BY_ROWS else kernels.lanes)
    s.k = cols.tile
    run_tasks(solve_tile, &job, count_tiles(&job.walk), threads, kernels.solve_scratch(s))
    return doubted


def solve(method, a, b, reg, out, workers, uncertainty):
    """Fill a non-empty `out`, and return which matrices of it are in doubt.

    Without b it is the identity. With reg, of shape (..., 1, 1), this is ridge regression.
    """
    return fill(method, a, b, reg, out, workers, uncertainty)[..., 0, 0]


def solve_if_plain(a, b, out):
    """a^-1 b for a few plain matrices with the same batch axes and none in doubt, or None."""
    right = a if b is None else b
    if not are_plain(a, right) or a.ndim < 2 or a.shape[:-1] != right.shape[:-1]:
        return None
    m, n = a.shape[-2:]
    if m != n or right.size > SMALL_ELEMENTS or a.size > SMALL_ELEMENTS:
        return None
    result = plain_result(right.shape, out, a, right, a.dtype, False)
    if result is None:
        return None
    doubted = fill(square_method(a.size // (n * n), n), a, b, None, result, None, 1)
    return None if 1 in doubted.tobytes() else result

"""Real matrices packed for the micro-kernel, and their plain product."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy

from sipblas._arrays cimport empty, format_of
from sipblas._kernels cimport RealGemm, Rows, Size, ceil_div, round_up
from sipblas._machine._threads cimport run_long_tasks, run_tasks, thread_count
from sipblas._machine._tiers cimport kernels

from sipblas._dtypes import BFLOAT16, FLOAT32

cnp.import_array()

HAS_BFLOAT16 = kernels.bfloat16_gemm.block_depth > kernels.float32_gemm.block_depth

cdef enum:
    # Rows and columns of a tile of the plain product: multiples of every tier's panels.
    TILE_ROWS = 96
    TILE_COLS = 128

cdef struct PackJob:
    Operand operand
    Rows rows

cdef struct ProductJob:
    Operand left, right
    float *out


cdef const RealGemm *engine(bint bfloat16) noexcept:
    return &kernels.bfloat16_gemm if bfloat16 else &kernels.float32_gemm


cdef void pack_panel(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const PackJob *job = <const PackJob *>shared
    cdef Operand panel = row_range(&job.operand, index * job.operand.height, job.operand.height)
    cdef Rows rows = job.rows
    rows.data += index * panel.height * rows.stride
    if rows.data == panel.panels.data:
        rows.data = <char *>memcpy(scratch, rows.data, panel.rows * rows.stride)
    if panel.right:
        panel.gemm.pack_right(rows, panel.rows, panel.k, panel.panels)
    else:
        panel.gemm.pack_left(rows, panel.rows, panel.k, panel.panels)


cdef class Packed:
    """One side of left @ right.T. With `bfloat16`, the tier may round it to that type.

    A panel takes the same bytes as its rows, so `matrix` can be filled and then packed in place.
    """

    def __init__(self, Size rows, Size k, *, bint right, bint bfloat16):
        self.operand = lay_out(engine(bfloat16), rows, k, right)
        # Large enough that it is always aligned.
        memory = empty((max(packed_bytes(&self.operand), 4096),), np.dtype(np.uint8))
        self.operand.panels.data = memory.data
        dtype = BFLOAT16 if bfloat16 and HAS_BFLOAT16 else FLOAT32
        strides = self.operand.blocks * self.operand.gemm.block_bytes, dtype.itemsize
        self.matrix = np.ndarray((rows, k), dtype, memory, strides=strides)

    @staticmethod
    def of(matrix, *, right, bfloat16, workers=1):
        """`matrix` has contiguous rows of a kernel's real type."""
        packed = Packed(*matrix.shape, right=right, bfloat16=bfloat16)
        packed.pack(workers, matrix)
        return packed

    def pack(self, workers, cnp.ndarray source=None):
        cdef Size scratch = self.operand.panels.stride if source is None else 0
        source = self.matrix if source is None else source
        cdef PackJob job = PackJob(self.operand,
                                   Rows(source.data, source.strides[0], format_of(source)))
        run_long_tasks(pack_panel, &job, job.operand.panels.count, workers, scratch,
                       2.0 * cnp.PyArray_SIZE(source))


def padded(Size k, bint bfloat16):
    """k in whole blocks."""
    return round_up(k, engine(bfloat16).block_depth)


cdef void multiply_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const ProductJob *job = <const ProductJob *>shared
    cdef Size across = ceil_div(job.right.rows, TILE_COLS)
    cdef Size row = index // across * TILE_ROWS, col = index % across * TILE_COLS
    cdef Operand left = row_range(&job.left, row, TILE_ROWS)
    cdef Operand right = row_range(&job.right, col, TILE_COLS)
    cdef float *tile = <float *>scratch
    cdef Size i
    multiply(&left, &right, tile, TILE_COLS)
    for i in range(left.rows):
        memcpy(job.out + (row + i) * job.right.rows + col, tile + i * TILE_COLS,
               right.rows * sizeof(float))


def product(Packed left, Packed right, workers):
    """left @ right.T as float32."""
    cdef Size m = left.operand.rows, n = right.operand.rows, k = left.operand.k
    cdef cnp.ndarray out = empty((m, n), np.dtype(np.float32))
    cdef ProductJob job = ProductJob(left.operand, right.operand, <float *>out.data)
    if k == 0:
        out.fill(0)
    else:
        run_tasks(multiply_tile, &job, ceil_div(m, TILE_ROWS) * ceil_div(n, TILE_COLS),
                  thread_count(workers, 0.5 * m * n * k / kernels.lanes),
                  TILE_ROWS * TILE_COLS * sizeof(float))
    return out

"""Real matrices packed for a matrix engine, and their plain product."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memcpy, memset

from sipblas._call._arrays cimport dtype_of, format_of
from sipblas._machine._threads cimport run_tasks
from sipblas._machine._tiers cimport caches, common, engine_table, family_table
from sipblas.kernels.common.types cimport BFLOAT16, FLOAT32, Rows, round_up
from sipblas.kernels.gemm.table cimport Table

from sipblas._call._arrays import empty

cnp.import_array()

cdef const Table *on_vectors = <const Table *>family_table("gemm")
cdef const Table *engines = <const Table *>engine_table("gemm")

# These are estimates.
cdef enum:
    PACKING_CYCLES = 2  # for each element
    # A task takes a few panels each way, so that even a small product can use several threads.
    LEFT_PANELS = 8
    RIGHT_PANELS = 4

cdef struct PackJob:
    Matrix to
    Rows rows

cdef struct ProductJob:
    Matrix left, right
    Size tile_rows, tile_cols
    float *out


def use_engines(Size address):
    """Let a test use the table at this address, and return the address of the last."""
    global engines
    before, engines = <Size>engines, <const Table *>address
    return before


cdef const Engine *engine_for(bint bfloat16) noexcept:
    if bfloat16:
        return &engines.bfloat16
    return &engines.float32 if engines.float32.mr else &on_vectors.float32


cdef bint holds_bfloat16(const Engine *engine) noexcept:
    return engine.kr_bytes == 2 * engine.kr


def has_bfloat16():
    return holds_bfloat16(engine_for(True))


cdef double product_cycles(double multiply_adds) noexcept:
    """The estimate is a core's peak: two vectors of multiply-adds in a cycle."""
    return 0.5 * multiply_adds / common.lanes


cdef void pack_panel(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const PackJob *job = <const PackJob *>shared
    cdef const Matrix *to = &job.to
    cdef Size first = index * to.height, count = min(to.rows - first, to.height)
    cdef Panels panel = panels_at(to.panels, to.height, first, count)
    cdef Rows rows = job.rows
    rows.data += first * rows.stride
    if rows.data == panel.data:
        rows.data = <char *>memcpy(scratch, rows.data, count * rows.stride)
    if to.right:
        to.engine.pack_right(rows, count, to.k, panel)
    else:
        to.engine.pack_left(rows, count, to.k, panel)


cdef class Packed:
    """One side of left @ right.T. With `bfloat16`, the tier may round it to that type.

    A panel takes the same bytes as its rows, so `matrix` can be filled and then packed in place.
    """

    def __init__(self, Size rows, Size k, *, bint right, bint bfloat16, allocate=empty):
        cdef const Engine *engine = engine_for(bfloat16)
        self.packed = lay_out(engine, rows, k, right)
        # Only an array of a page or more is always aligned.
        cdef cnp.ndarray memory = allocate((max(packed_bytes(&self.packed), 4096),),
                                           np.dtype(np.uint8))
        self.packed.panels.data = memory.data
        dtype = dtype_of(BFLOAT16 if holds_bfloat16(engine) else FLOAT32)
        strides = self.packed.panels.stride // self.packed.height, dtype.itemsize
        self.matrix = np.ndarray((rows, k), dtype, memory, strides=strides)

    @property
    def panel_rows(self):
        return self.packed.height

    @staticmethod
    def of(matrix, *, right, bfloat16, workers=1):
        """`matrix` has contiguous rows of a kernel's real type."""
        packed = Packed(*matrix.shape, right=right, bfloat16=bfloat16)
        packed.pack(workers, matrix)
        return packed

    def pack(self, int workers, cnp.ndarray source=None):
        cdef Size scratch = self.packed.panels.stride if source is None else 0
        source = self.matrix if source is None else source
        cdef PackJob job = PackJob(self.packed,
                                   Rows(source.data, source.strides[0], format_of(source.descr)))
        cdef double cycles = <double>PACKING_CYCLES * cnp.PyArray_SIZE(source)
        run_tasks(pack_panel, &job, job.to.panels.count, workers, scratch,
                  cycles)


def padded(Size k, bint bfloat16):
    """Round k up to whole blocks of KR."""
    return round_up(k, engine_for(bfloat16).kr)


cdef Size sums_bytes(const Engine *engine, Size height, Size width) noexcept nogil:
    cdef Gemm largest = gemm_of(unpacked(height), unpacked(width), 0, NULL, NULL, caches)
    return engine.scratch(&largest)


cdef void note_sums(void *context, float *sums, Size pitch) noexcept nogil:
    (<Sums *>context)[0] = Sums(sums, pitch, NULL)


cdef Sums multiply(const Matrix *left, Size top, Size height, const Matrix *right, Size first,
                   Size width, char *scratch) noexcept nogil:
    """Compute a part of left @ right.T, and leave it in the scratch."""
    cdef Sums sums
    cdef Gemm gemm = gemm_of(rows_of(left, top, height), rows_of(right, first, width), right.k,
                             note_sums, &sums, caches)
    right.engine.multiply(&gemm, scratch)
    return sums


cdef void multiply_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const ProductJob *job = <const ProductJob *>shared
    cdef Size n = job.right.rows, across = ceil_div(n, job.tile_cols), i
    cdef Size row = index // across * job.tile_rows, col = index % across * job.tile_cols
    cdef Size rows = min(job.left.rows - row, job.tile_rows), cols = min(n - col, job.tile_cols)
    cdef Sums sums = multiply(&job.left, row, rows, &job.right, col, cols, scratch)
    for i in range(rows):
        memcpy(job.out + (row + i) * n + col, sums.data + i * sums.pitch, cols * sizeof(float))


def product(Packed left, Packed right, cnp.ndarray out, int workers):
    """Fill contiguous float32 with left @ right.T."""
    cdef Size m = left.packed.rows, n = right.packed.rows, k = left.packed.k
    if k == 0:
        memset(out.data, 0, m * n * sizeof(float))
        return
    cdef ProductJob job = ProductJob(left.packed, right.packed, LEFT_PANELS * left.packed.height,
                                     RIGHT_PANELS * right.packed.height, <float *>out.data)
    cdef Size scratch = sums_bytes(job.left.engine, job.tile_rows, job.tile_cols)
    cdef double cycles = product_cycles(<double>m * n * k)
    run_tasks(multiply_tile, &job, ceil_div(m, job.tile_rows) * ceil_div(n, job.tile_cols),
              workers, scratch, cycles)

cimport numpy as cnp

from sipblas.kernels.common.types cimport Caches, Size, ceil_div
from sipblas.kernels.gemm.table cimport Engine, Factors, Gemm, Panels, Sources
from sipblas.kernels.nn.table cimport Sums

# One side of left @ right.T, packed.
cdef struct Matrix:
    const Engine *engine
    Panels panels
    Size rows, k
    Size height  # rows in a panel: MR or NR
    bint right

ctypedef void (*Epilogue)(void *context, float *sums, Size pitch) noexcept nogil


cdef class Packed:
    cdef Matrix packed
    cdef readonly cnp.ndarray matrix


cdef const Engine *engine_for(bint bfloat16) noexcept
cdef Sums multiply(const Matrix *left, Size top, Size height, const Matrix *right, Size first,
                   Size width, char *scratch) noexcept nogil
cdef Size sums_bytes(const Engine *engine, Size height, Size width) noexcept nogil
cdef double product_cycles(double multiply_adds) noexcept


cdef inline Matrix lay_out(const Engine *engine, Size rows, Size k, bint right) noexcept nogil:
    """Return a matrix of this size, still without memory."""
    cdef Size height = engine.nr if right else engine.mr
    cdef Size stride = ceil_div(k, engine.kr) * height * engine.kr_bytes
    return Matrix(engine, Panels(NULL, stride, ceil_div(rows, height)), rows, k, height, right)


cdef inline Size packed_bytes(const Matrix *matrix) noexcept nogil:
    return matrix.panels.count * matrix.panels.stride


cdef inline Panels panels_at(Panels all, Size height, Size first, Size rows) noexcept nogil:
    """Return the panels that hold some rows, of which the first starts a panel."""
    return Panels(all.data + first // height * all.stride, all.stride, ceil_div(rows, height))


cdef inline Factors rows_of(const Matrix *matrix, Size first, Size most) noexcept nogil:
    return Factors(matrix.panels, first, min(most, matrix.rows - first))


cdef inline Gemm gemm_of(Factors left, Factors right, Size k, Epilogue epilogue, void *context,
                         Caches caches) noexcept nogil:
    """Both matrices are packed."""
    return Gemm(left, right, k, NULL, 0, epilogue, context, caches, Sources(NULL, 0, 0))


cdef inline Factors unpacked(Size rows) noexcept nogil:
    """These stand for left rows that a hook will pack, or any whose scratch is asked for."""
    return Factors(Panels(NULL, 0, 0), 0, rows)

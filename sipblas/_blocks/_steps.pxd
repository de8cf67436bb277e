cimport numpy as cnp

from sipblas._gemm._panels cimport Matrix
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, element_bytes, round_up
from sipblas.kernels.gemm.table cimport Engine
from sipblas.kernels.nn.table cimport Sums, Table

# Lines of positions, whose channels are contiguous.
cdef struct Grid:
    char *data
    Size lines, length, line_stride, stride
    int format

cdef struct Linear:
    Matrix weights
    const float *bias

# The sizes of a task's steps: a tile of positions, and a chunk of a layer's outputs.
cdef struct Plan:
    const Engine *engine
    Size channels, inner, tile, chunk
    float epsilon

# A task's scratch.
cdef struct Desk:
    const Plan *plan
    # A tile, packed: as it came, and as it goes into the block's last layer.
    Matrix input, inner
    float *panel
    char *values
    char *gates
    char *rest

cdef const Table *kernels


cdef class Layer:
    cdef Linear linear
    cdef tuple arrays


cdef Grid grid_of(cnp.ndarray array) except *
cdef Plan plan_for(Layer first, Size inner, float epsilon, Size multiple=*) except *
cdef void set_desk(Desk *desk, const Plan *plan, char *scratch) noexcept nogil
cdef void read_positions(Rows positions, const Size *places, Size first, Size end, Size channels,
                         float epsilon, float *to, Size pitch) noexcept nogil
cdef void pack_positions(const Desk *desk, const Matrix *to, Rows positions, Size count,
                         float epsilon, const Size *places=*) noexcept nogil
cdef Sums multiply(const Matrix *left, Size top, Size height, const Matrix *right, Size first,
                   Size width, char *scratch) noexcept nogil
cdef Size sums_bytes(const Engine *engine, Size height, Size width) noexcept nogil
cdef void pack_inner(const Desk *desk, Sums sums, Size count, Size first, Size width) noexcept nogil
cdef void write_output(const Desk *desk, const Linear *layer, const Linear *gate, Size count,
                       const float *mask, Rows to) noexcept nogil


cdef inline char *take(char **scratch, Size size) noexcept nogil:
    """By integers, because a null pointer serves to count the bytes."""
    cdef char *taken = scratch[0]
    scratch[0] = <char *>(<Size>taken + round_up(size, 64))
    return taken


cdef inline Rows positions_of(const Grid *grid, Size line, Size first) noexcept nogil:
    return Rows(grid.data + line * grid.line_stride + first * grid.stride, grid.stride, grid.format)


cdef inline Rows in_place(Sums sums) noexcept nogil:
    return Rows(<char *>sums.data, sums.pitch * sizeof(float), FLOAT32)


cdef inline Rows from_column(Rows rows, Size first) noexcept nogil:
    return Rows(rows.data + first * element_bytes(rows.format), rows.stride, rows.format)


cdef inline Size chunk_width(const Plan *plan, const Linear *layer, Size first) noexcept nogil:
    return min(layer.weights.rows - first, plan.chunk)


cdef inline Sums apply_layer(const Desk *desk, const Linear *layer, const Matrix *tile, Size count,
                             Size first, char *scratch) noexcept nogil:
    """One chunk of its outputs."""
    cdef Sums sums = multiply(tile, 0, count, &layer.weights, first,
                              chunk_width(desk.plan, layer, first), scratch)
    sums.bias = layer.bias + first
    return sums

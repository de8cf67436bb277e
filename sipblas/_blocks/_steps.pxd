cimport numpy as cnp

from sipblas._gemm._panels cimport Matrix, multiply
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, element_bytes, round_up
from sipblas.kernels.gemm.table cimport Engine
from sipblas.kernels.nn.table cimport Sums, Table

cdef enum:
    CACHE_LINE = 64
    MOST_LANES = 16  # of any tier; kernels read and write rows as whole vectors

# The blocks' tuning. These are estimates from the sizes of caches, fitted on no machine.
cdef enum:
    # A lower tile would read the weights too often, and a taller one hardly less often.
    LEAST_PANELS = 4
    MOST_POSITIONS = 192
    # One task of the layer norm keeps so many elements in the L1 cache.
    NORM_ELEMENTS = 1 << 12
    # The layer norm takes so many cycles for each position, and for each of its vectors.
    NORM_CYCLES = 60
    NORM_VECTOR_CYCLES = 4
    # Attention's bias has few outputs, but costs as much as a layer with this many.
    BIAS_OUTPUTS = 64
    # Triangle multiplication packs at most so much of each factor of a channel at once.
    PACKED_BYTES = 6 << 20
    # A pass over all positions takes at most so many in a task, and at least so many if it can.
    MOST_ROWS = 256
    LEAST_ROWS = 128
    # Lines are cut until each thread has so many tasks.
    SPANS_PER_THREAD = 6

# Lines of positions, whose channels are contiguous.
cdef struct Grid:
    char *data
    Size lines, length, line_stride, stride
    int format
    bint adds  # Results are added to what it holds.

cdef struct Linear:
    Matrix weights
    const float *bias

# The sizes of a task's steps: a tile of positions, and a chunk of a layer's outputs.
cdef struct Tiling:
    const Engine *engine
    Size channels, inner, tile, chunk
    float epsilon

# Each line is cut into `parts` tasks of `length` positions.
cdef struct Spans:
    Size length, parts

# How a task divides its scratch.
cdef struct Workspace:
    const Tiling *tiling
    # The tile is packed as it came, and as it goes into the block's last layer.
    Matrix input, inner
    float *panel
    char *values
    char *gates
    char *rest

cdef const Table *kernels


cdef class Layer:
    cdef Linear linear
    cdef tuple arrays


cdef Grid grid_of(cnp.ndarray array, bint adds=*) except *
cdef Tiling tiling_for(Layer first, Size inner, float epsilon, Size multiple=*) except *
cdef Spans spans_for(Size lines, Size length, Size multiple, int workers, double cycles) except *
cdef Workspace workspace_of(const Tiling *tiling, char *scratch) noexcept nogil
cdef void read_positions(Rows positions, const Size *indices, Size first, Size end,
                         Size channels, float epsilon, float *to, Size pitch) noexcept nogil
cdef void pack_positions(const Workspace *space, const Matrix *to, Rows positions, Size count,
                         const Size *indices=*) noexcept nogil
cdef Sums activate(const Workspace *space, const Linear *layer, const Linear *gate, int kind,
                   Size count, Size first) noexcept nogil
cdef void pack_columns(const Matrix *to, Sums sums, Size top, Size count, Size first,
                       Size width) noexcept nogil
cdef void pack_inner(const Workspace *space, Sums sums, Size count, Size first) noexcept nogil
cdef void write_output(const Workspace *space, const Linear *layer, const Linear *gate, Size count,
                       const float *mask, const Grid *out, Size line, Size start) noexcept nogil


cdef inline char *take(char **scratch, Size size) noexcept nogil:
    """This adds integers, because a null pointer serves to count the bytes."""
    cdef char *taken = scratch[0]
    scratch[0] = <char *>(<Size>taken + round_up(size, CACHE_LINE))
    return taken


cdef inline (Size, Size, Size) span_at(Spans spans, Size index, Size length) noexcept nogil:
    """A task's line, its first position, and the end of its positions."""
    cdef Size start = index % spans.parts * spans.length
    return index // spans.parts, start, min(start + spans.length, length)


cdef inline Rows positions_of(const Grid *grid, Size line, Size first) noexcept nogil:
    return Rows(grid.data + line * grid.line_stride + first * grid.stride, grid.stride, grid.format)


cdef inline Rows in_place(Sums sums) noexcept nogil:
    return Rows(<char *>sums.data, sums.pitch * sizeof(float), FLOAT32)


cdef inline Rows from_column(Rows rows, Size first) noexcept nogil:
    return Rows(rows.data + first * element_bytes(rows.format), rows.stride, rows.format)


cdef inline Size chunk_width(const Tiling *tiling, const Linear *layer, Size first) noexcept nogil:
    return min(layer.weights.rows - first, tiling.chunk)


cdef inline Sums apply_layer(const Workspace *space, const Linear *layer, Size count, Size first,
                             char *scratch) noexcept nogil:
    """Compute one chunk of the layer's outputs from the input tile."""
    cdef Sums sums = multiply(&space.input, 0, count, &layer.weights, first,
                              chunk_width(space.tiling, layer, first), scratch)
    sums.bias = layer.bias + first
    return sums

"""The steps that every block takes with a tile of positions, which stays in the cache."""

from math import lcm

cimport numpy as cnp

from sipblas._call._arrays cimport format_of
from sipblas._gemm._panels cimport Packed, lay_out, packed_bytes, panels_at, sums_bytes
from sipblas._machine._threads cimport thread_count
from sipblas._machine._tiers cimport caches, family_table
from sipblas.kernels.common.types cimport ceil_div
from sipblas.kernels.gemm.table cimport Panels, block_bytes
from sipblas.kernels.nn.table cimport ADDS, IDENTITY, NO_NORM, ROWS_AT_ONCE, SIGMOID_GATE

cnp.import_array()

cdef extern from * nogil:
    void __builtin_prefetch(const void *, int write, int locality)

kernels = <const Table *>family_table("nn")
WITHOUT_NORM = NO_NORM


cdef class Layer:
    """A linear layer: packed weights with a row for each output, and contiguous float32 biases."""

    def __init__(self, Packed weights, cnp.ndarray bias):
        self.linear, self.arrays = Linear(weights.packed, <float *>bias.data), (weights, bias)

    @property
    def outputs(self):
        return self.linear.weights.rows

    @property
    def exceeds_cache(self):
        """Whether a thread would fetch the weights from afar for each tile of positions."""
        return packed_bytes(&self.linear.weights) > block_bytes(caches)


cdef Grid grid_of(cnp.ndarray array, bint adds=False) except *:
    return Grid(array.data, array.shape[0], array.shape[1], array.strides[0], array.strides[1],
                format_of(array.descr), adds)


cdef Tiling tiling_for(Layer first, Size inner, float epsilon, Size multiple=0) except *:
    """The inner tile takes half of `block_bytes`, and so do a chunk's sums with its gates."""
    cdef const Engine *engine = first.linear.weights.engine
    cdef Size floats = block_bytes(caches) // 2 // 4, unit = lcm(engine.nr, engine.kr)
    multiple = multiple or engine.mr
    cdef Size tile = min(max(floats // inner, LEAST_PANELS * engine.mr), <Size>MOST_POSITIONS)
    tile = max(tile // multiple, 1) * multiple
    return Tiling(engine, first.linear.weights.k, inner, tile,
                  max(floats // (2 * tile) // unit, 1) * unit, epsilon)


cdef Spans spans_for(Size lines, Size length, Size multiple, int workers, double cycles) except *:
    cdef int threads = thread_count(workers, cycles)
    cdef Size parts = ceil_div(SPANS_PER_THREAD * threads, lines) if threads > 1 else 1
    cdef Size span = round_up(ceil_div(length, parts), multiple)
    return Spans(span, ceil_div(length, span))


cdef Workspace workspace_of(const Tiling *tiling, char *scratch) noexcept nogil:
    """With a null scratch, the result's `rest` is the number of bytes."""
    cdef Size sums = sums_bytes(tiling.engine, tiling.tile, tiling.chunk)
    cdef Size pitch = round_up(max(tiling.channels, tiling.inner), MOST_LANES)
    cdef Workspace space
    space.tiling = tiling
    space.input = lay_out(tiling.engine, tiling.tile, tiling.channels, False)
    space.inner = lay_out(tiling.engine, tiling.tile, tiling.inner, False)
    space.input.panels.data = take(&scratch, packed_bytes(&space.input))
    space.inner.panels.data = take(&scratch, packed_bytes(&space.inner))
    space.panel = <float *>take(&scratch, tiling.engine.mr * pitch * sizeof(float))
    space.values = take(&scratch, sums)
    space.gates = take(&scratch, sums)
    space.rest = scratch
    return space


cdef void read_positions(Rows positions, const Size *indices, Size first, Size end,
                         Size channels, float epsilon, float *to, Size pitch) noexcept nogil:
    """Read positions through their layer norm. Any `indices` say which to take."""
    cdef const char *sources[ROWS_AT_ONCE]
    cdef Size i, count
    while first < end:
        count = min(end - first, ROWS_AT_ONCE)
        for i in range(count):
            sources[i] = position_at(positions, indices, first + i)
        kernels.read_activations(sources, count, positions.format, channels, epsilon, to, pitch)
        first, to = first + count, to + count * pitch


cdef inline const char *position_at(Rows positions, const Size *indices, Size i) noexcept nogil:
    return positions.data + (indices[i] if indices else i) * positions.stride


cdef void pack_positions(const Workspace *space, const Matrix *to, Rows positions, Size count,
                         const Size *indices=NULL) noexcept nogil:
    cdef Size pitch = round_up(to.k, MOST_LANES), size = to.k * element_bytes(positions.format)
    cdef Size top = 0, height, i, line
    while top < count:
        height = min(count - top, to.height)
        # Positions may lie pages apart, where no hardware prefetcher follows.
        for i in range(top + height, min(top + 2 * height, count)):
            for line in range(ceil_div(size, CACHE_LINE)):
                __builtin_prefetch(position_at(positions, indices, i) + line * CACHE_LINE, 0, 2)
        read_positions(positions, indices, top, top + height, to.k, space.tiling.epsilon,
                       space.panel, pitch)
        to.engine.pack_left(in_place(Sums(space.panel, pitch, NULL)), height, to.k,
                            panels_at(to.panels, to.height, top, height))
        top += height


cdef Sums activate(const Workspace *space, const Linear *layer, const Linear *gate, int kind,
                   Size count, Size first) noexcept nogil:
    """Compute one chunk of a layer's outputs, and pass it through an activation and any gate."""
    cdef Sums values = apply_layer(space, layer, count, first, space.values)
    cdef Sums gates = apply_layer(space, gate, count, first, space.gates) if gate else values
    kernels.activate(kind, values, gates, count, chunk_width(space.tiling, layer, first), NULL,
                     in_place(values))
    return values


cdef void pack_columns(const Matrix *to, Sums sums, Size top, Size count, Size first,
                       Size width) noexcept nogil:
    """Make finished sums a part of a left matrix. It starts a panel, and a block of KR."""
    cdef Panels panels = panels_at(to.panels, to.height, top, count)
    panels.data += first // to.engine.kr * to.height * to.engine.kr_bytes
    to.engine.pack_left(in_place(sums), count, width, panels)


cdef void pack_inner(const Workspace *space, Sums sums, Size count, Size first) noexcept nogil:
    """Make finished sums a chunk of the inner tile."""
    pack_columns(&space.inner, sums, 0, count, first,
                 min(space.tiling.inner - first, space.tiling.chunk))


cdef void write_output(const Workspace *space, const Linear *layer, const Linear *gate, Size count,
                       const float *mask, const Grid *out, Size line, Size start) noexcept nogil:
    """Apply a last layer to the inner tile. Any gate is applied to the input."""
    cdef Sums values, gates
    cdef Size first = 0, width
    cdef int kind = (SIGMOID_GATE if gate else IDENTITY) + ADDS * out.adds
    while first < layer.weights.rows:
        width = chunk_width(space.tiling, layer, first)
        values = multiply(&space.inner, 0, count, &layer.weights, first, width, space.values)
        values.bias = layer.bias + first
        gates = apply_layer(space, gate, count, first, space.gates) if gate else values
        kernels.activate(kind, values, gates, count, width, mask,
                         from_column(positions_of(out, line, start), first))
        first += width

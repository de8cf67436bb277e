"""The steps that every block takes with a tile of positions, which stays in the cache."""

from math import lcm

cimport numpy as cnp

from sipblas._call._arrays cimport format_of
from sipblas._gemm._panels cimport (Packed, gemm_of, lay_out, packed_bytes, panels_at, rows_of,
                                    unpacked)
from sipblas._machine._tiers cimport caches, family_table
from sipblas.kernels.gemm.table cimport HEAD_STEP, Gemm, Panels, block_bytes
from sipblas.kernels.nn.table cimport IDENTITY, NO_NORM, ROWS_AT_ONCE, SIGMOID_GATE

cnp.import_array()

cdef extern from * nogil:
    void __builtin_prefetch(const void *, int write, int locality)

cdef enum:
    # A taller tile would read the weights no less often to speak of.
    MOST_POSITIONS = 192

kernels = <const Table *>family_table("nn")
HEAD_MULTIPLE, WITHOUT_NORM = HEAD_STEP, NO_NORM


cdef class Layer:
    """A linear layer: packed weights with a row for each output, and contiguous float32 biases."""

    def __init__(self, Packed weights, cnp.ndarray bias):
        self.linear, self.arrays = Linear(weights.packed, <float *>bias.data), (weights, bias)


cdef Grid grid_of(cnp.ndarray array) except *:
    return Grid(array.data, array.shape[0], array.shape[1], array.strides[0], array.strides[1],
                format_of(array.descr))


cdef Plan plan_for(Layer first, Size inner, float epsilon, Size multiple=0) except *:
    """The inner tile takes half a block, and so do the sums of a chunk with those of its gates."""
    cdef const Engine *engine = first.linear.weights.engine
    cdef Size floats = block_bytes(caches) // 2 // 4, unit = lcm(engine.nr, engine.kr)
    multiple = multiple or engine.mr
    cdef Size tile = min(max(floats // inner, 4 * engine.mr), <Size>MOST_POSITIONS)
    tile = max(tile // multiple, 1) * multiple
    return Plan(engine, first.linear.weights.k, inner, tile,
                max(floats // (2 * tile) // unit, 1) * unit, epsilon)


cdef Size sums_bytes(const Engine *engine, Size height, Size width) noexcept nogil:
    cdef Gemm largest = gemm_of(unpacked(height), unpacked(width), 0, NULL, NULL, caches)
    return engine.scratch(&largest)


cdef void set_desk(Desk *desk, const Plan *plan, char *scratch) noexcept nogil:
    cdef Size sums = sums_bytes(plan.engine, plan.tile, plan.chunk)
    desk.plan = plan
    desk.input = lay_out(plan.engine, plan.tile, plan.channels, False)
    desk.inner = lay_out(plan.engine, plan.tile, plan.inner, False)
    desk.input.panels.data = take(&scratch, packed_bytes(&desk.input))
    desk.inner.panels.data = take(&scratch, packed_bytes(&desk.inner))
    desk.panel = <float *>take(
        &scratch, plan.engine.mr * round_up(max(plan.channels, plan.inner), 16) * sizeof(float)
    )
    desk.values = take(&scratch, sums)
    desk.gates = take(&scratch, sums)
    desk.rest = scratch


cdef void read_positions(Rows positions, const Size *places, Size first, Size end, Size channels,
                         float epsilon, float *to, Size pitch) noexcept nogil:
    """After their layer norm. With `places`, those are the positions to take."""
    cdef const char *sources[ROWS_AT_ONCE]
    cdef Size i, count
    while first < end:
        count = min(end - first, ROWS_AT_ONCE)
        for i in range(count):
            sources[i] = position_at(positions, places, first + i)
        kernels.read_activations(sources, count, positions.format, channels, epsilon, to, pitch)
        first, to = first + count, to + count * pitch


cdef inline const char *position_at(Rows positions, const Size *places, Size i) noexcept nogil:
    return positions.data + (places[i] if places else i) * positions.stride


cdef void pack_positions(const Desk *desk, const Matrix *to, Rows positions, Size count,
                         float epsilon, const Size *places=NULL) noexcept nogil:
    cdef Size pitch = round_up(to.k, 16), size = to.k * element_bytes(positions.format)
    cdef Size top = 0, height, i, offset
    while top < count:
        height = min(count - top, to.height)
        # Positions may lie pages apart, where no hardware prefetcher follows.
        for i in range(top + height, min(top + 2 * height, count)):
            for offset in range(0, size, 64):
                __builtin_prefetch(position_at(positions, places, i) + offset, 0, 2)
        read_positions(positions, places, top, top + height, to.k, epsilon, desk.panel, pitch)
        to.engine.pack_left(Rows(<char *>desk.panel, pitch * sizeof(float), FLOAT32), height, to.k,
                            panels_at(to.panels, to.height, top, height))
        top += height


cdef void note_sums(void *context, float *sums, Size pitch) noexcept nogil:
    (<Sums *>context)[0] = Sums(sums, pitch, NULL)


cdef Sums multiply(const Matrix *left, Size top, Size height, const Matrix *right, Size first,
                   Size width, char *scratch) noexcept nogil:
    """A block of left @ right.T, which is left in the scratch."""
    cdef Sums sums
    cdef Gemm gemm = gemm_of(rows_of(left, top, height), rows_of(right, first, width), right.k,
                             note_sums, &sums, caches)
    right.engine.multiply(&gemm, scratch)
    return sums


cdef void pack_inner(const Desk *desk, Sums sums, Size count, Size first,
                     Size width) noexcept nogil:
    """Make finished sums a chunk of the inner tile."""
    cdef const Engine *engine = desk.plan.engine
    cdef Panels panels = panels_at(desk.inner.panels, engine.mr, 0, count)
    panels.data += first // engine.kr * engine.mr * engine.kr_bytes
    engine.pack_left(in_place(sums), count, width, panels)


cdef void write_output(const Desk *desk, const Linear *layer, const Linear *gate, Size count,
                       const float *mask, Rows to) noexcept nogil:
    """Apply a last layer to the inner tile. Any gate is applied to the input."""
    cdef Sums values, gates
    cdef Size first = 0
    while first < layer.weights.rows:
        values = gates = apply_layer(desk, layer, &desk.inner, count, first, desk.values)
        if gate:
            gates = apply_layer(desk, gate, &desk.input, count, first, desk.gates)
        kernels.activate(SIGMOID_GATE if gate else IDENTITY, values, gates, count,
                         chunk_width(desk.plan, layer, first), mask, from_column(to, first))
        first += desk.plan.chunk

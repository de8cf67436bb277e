"""Linear layers as passes over all positions at once, for weights that no cache holds.

The threads share the packed positions, and each takes some columns of the weights, which then come
from memory once. The arrays are (lines, positions, channels). Where one has fewer positions than a
pass, they repeat.
"""

from functools import partial
from math import lcm

cimport numpy as cnp

from sipblas._gemm._panels cimport (Matrix, Packed, multiply, panels_at, product_cycles,
                                    sums_bytes)
from sipblas._machine._threads cimport run_tasks
from sipblas._machine._tiers cimport caches, common
from sipblas.kernels.common.types cimport Rows, Size, ceil_div, element_bytes, round_up
from sipblas.kernels.gemm.table cimport Engine, block_bytes
from sipblas.kernels.nn.table cimport (ADDS, IDENTITY, PRODUCT, RELU, SIGMOID, SILU_GATE,
                                       Sums)
from sipblas._blocks._steps cimport (CACHE_LINE, LEAST_ROWS, MOST_LANES, MOST_ROWS, NORM_CYCLES,
                                     NORM_VECTOR_CYCLES, Grid, Layer, Linear, Spans, from_column,
                                     grid_of, in_place, kernels, pack_columns, positions_of,
                                     read_positions, spans_for)

from sipblas._blocks._workspace import reused

cnp.import_array()

cdef extern from * nogil:
    void __builtin_prefetch(const void *, int write, int locality)

cdef enum:
    MOST_STAGES = 2
    MOST_PRODUCTS = 8

cdef dict ACTIVATIONS = {"": IDENTITY, "relu": RELU, "sigmoid": SIGMOID, "swiglu": SILU_GATE}

# A layer norm, and then a scale and a shift for each position, if those have data.
cdef struct Stage:
    float epsilon
    Grid scale, shift

cdef struct PackJob:
    Matrix to
    Grid x
    Stage stages[MOST_STAGES]
    int count

# The result is activation(value, gate) * factor * scale * mask. A part without data is left out.
cdef struct Terms:
    Matrix left
    Linear value, gate, factor
    int kind
    Grid scale
    const float *mask
    # It goes to one of these.
    Grid out
    Matrix packed

cdef struct ProductJob:
    Terms terms[MOST_PRODUCTS]
    Size chunk, chunks, tile, sums_bytes


cdef inline Size run_at(const Grid *grid, Size row, Size most) noexcept nogil:
    """So many positions from that one on are in one line."""
    return min(most, grid.length - row % grid.length)


cdef inline Rows rows_at(const Grid *grid, Size row) noexcept nogil:
    return positions_of(grid, row // grid.length % grid.lines, row % grid.length)


cdef inline Sums sums_at(const Grid *grid, Size row, Size column) noexcept nogil:
    return Sums(<float *>rows_at(grid, row).data + column, grid.stride // sizeof(float), NULL)


cdef inline Sums from_row(Sums sums, Size row) noexcept nogil:
    return Sums(sums.data + row * sums.pitch, sums.pitch, sums.bias)


cdef Grid grid_or_none(array, bint adds=False) except *:
    return Grid(NULL, 1, 1, 0, 0, 0, False) if array is None else grid_of(array, adds)


cdef void pack_panel(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const PackJob *job = <const PackJob *>shared
    cdef Size top = index * job.to.height, height = min(job.to.rows - top, job.to.height)
    cdef Size k = job.to.k, done = 0, row, count, i
    cdef Sums panel = Sums(<float *>scratch, round_up(k, MOST_LANES), NULL), rows
    cdef const Stage *stage
    while done < height:
        row, rows = top + done, from_row(panel, done)
        count = run_at(&job.x, row, height - done)
        source = rows_at(&job.x, row)
        for i in range(job.count):
            stage = &job.stages[i]
            read_positions(source, NULL, 0, count, k, stage.epsilon, rows.data, rows.pitch)
            source = in_place(rows)
            if stage.scale.data:
                kernels.activate(PRODUCT, rows, sums_at(&stage.scale, row, 0), count, k, NULL,
                                 source)
            if stage.shift.data:
                kernels.activate(IDENTITY + ADDS, sums_at(&stage.shift, row, 0), rows, count, k,
                                 NULL, source)
        done += count
    job.to.engine.pack_left(in_place(panel), height, k,
                            panels_at(job.to.panels, job.to.height, top, height))


def left_matrix(str name, Size rows, Size k, bint bfloat16):
    """An empty one, in the workspace under that name."""
    return Packed(rows, k, right=False, bfloat16=bfloat16, allocate=partial(reused, name))


def pack(str name, cnp.ndarray x, stages, bint bfloat16, int workers):
    """Each stage is a layer norm's epsilon, and then a scale and a shift in float32, or None."""
    cdef Packed packed = left_matrix(name, x.shape[0] * x.shape[1], x.shape[2], bfloat16)
    cdef PackJob job
    job.to, job.x, job.count = packed.packed, grid_of(x), len(stages)
    assert job.count <= MOST_STAGES
    for i, (epsilon, scale, shift) in enumerate(stages):
        job.stages[i] = Stage(epsilon, grid_or_none(scale), grid_or_none(shift))
    cdef double cycles = NORM_CYCLES + 2.0 * NORM_VECTOR_CYCLES * job.to.k / common.lanes
    run_tasks(pack_panel, &job, job.to.panels.count, workers,
              job.to.height * round_up(job.to.k, MOST_LANES) * sizeof(float),
              cycles * job.count * job.to.rows)
    return packed


cdef class Product:
    """One linear layer of a pass, with what follows it. `out` is an array or a `left_matrix`."""

    cdef Terms terms
    cdef tuple held
    cdef int layers

    def __init__(self, Packed left, Layer value, out, str activation="", *, Layer gate=None,
                 Layer factor=None, scale=None, cnp.ndarray mask=None, bint adds=False):
        self.held = left, value, out, gate, factor, scale, mask
        self.layers = 1 + (gate is not None) + (factor is not None)
        self.terms.left, self.terms.value = left.packed, value.linear
        self.terms.kind, self.terms.scale = ACTIVATIONS[activation], grid_or_none(scale)
        if gate is not None:
            self.terms.gate = gate.linear
        if factor is not None:
            self.terms.factor = factor.linear
        if mask is not None:
            self.terms.mask = <float *>mask.data
        if isinstance(out, Packed):
            self.terms.packed = (<Packed>out).packed
        else:
            self.terms.out = grid_of(out, adds)


cdef inline Sums apply(const Terms *terms, const Linear *layer, Size top, Size height, Size first,
                       Size width, char *scratch) noexcept nogil:
    cdef Sums sums = multiply(&terms.left, top, height, &layer.weights, first, width, scratch)
    sums.bias = layer.bias + first
    return sums


cdef void fetch(const Grid *grid, Size top, Size height, Size first, Size width) noexcept nogil:
    cdef Size row, i, size = width * element_bytes(grid.format)
    cdef char *data
    for row in range(top, top + height if grid.data else top):
        data = from_column(rows_at(grid, row), first).data
        for i in range(ceil_div(size, CACHE_LINE)):
            __builtin_prefetch(data + i * CACHE_LINE, 0, 2)


cdef void multiply_chunk(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const ProductJob *job = <const ProductJob *>shared
    cdef const Terms *terms = &job.terms[0]
    cdef Size top = index // job.chunks * job.tile, first = index % job.chunks * job.chunk
    while first >= terms.value.weights.rows:
        first -= round_up(terms.value.weights.rows, job.chunk)
        terms += 1
    cdef Size height = min(terms.left.rows - top, job.tile)
    cdef Size width = min(terms.value.weights.rows - first, job.chunk)
    # Rows of the result lie far apart, and its stores would wait for their lines one by one.
    fetch(&terms.out, top, height, first, width)
    fetch(&terms.scale, top, height, first, width)
    cdef Sums values = apply(terms, &terms.value, top, height, first, width, scratch)
    cdef Sums others = values
    cdef int kind = terms.kind
    scratch += job.sums_bytes
    if terms.gate.bias:
        others = apply(terms, &terms.gate, top, height, first, width, scratch)
    if terms.factor.bias:
        kernels.activate(kind, values, others, height, width, NULL, in_place(values))
        others = apply(terms, &terms.factor, top, height, first, width, scratch)
        kind = PRODUCT
        values.bias = NULL
    if terms.out.data:
        store(terms, kind, values, others, top, height, first, width)
    else:
        kernels.activate(kind, values, others, height, width, NULL, in_place(values))
        pack_columns(&terms.packed, values, top, height, first, width)


cdef void store(const Terms *terms, int kind, Sums values, Sums others, Size top, Size height,
                Size first, Size width) noexcept nogil:
    """A scale takes the place of an activation."""
    cdef const Grid *out = &terms.out
    cdef Size done = 0, row, count
    while done < height:
        row = top + done
        count = run_at(out, row, height - done)
        kernels.activate(
            (PRODUCT if terms.scale.data else kind) + ADDS * out.adds, from_row(values, done),
            sums_at(&terms.scale, row, first) if terms.scale.data else from_row(others, done),
            count, width, terms.mask + row if terms.mask else NULL,
            from_column(rows_at(out, row), first),
        )
        done += count


def run(products, int workers):
    """They have the same positions. A thread keeps some in its cache while the weights go by."""
    cdef ProductJob job
    cdef Product product = products[0]
    cdef const Engine *engine = product.terms.left.engine
    cdef Size rows = product.terms.left.rows, row_bytes = product.terms.left.panels.stride, i
    cdef double cycles = 0
    assert len(products) <= MOST_PRODUCTS
    job.chunk, job.chunks = lcm(engine.nr, engine.kr), 0
    for i, product in enumerate(products):
        job.terms[i] = product.terms
        job.chunks += ceil_div(product.terms.value.weights.rows, job.chunk)
        cycles += product.layers * product_cycles(
            <double>rows * product.terms.left.k * product.terms.value.weights.rows
        )
    cdef Size most = block_bytes(caches) * engine.mr // row_bytes
    most = min(max(most, <Size>LEAST_ROWS), <Size>MOST_ROWS)
    cdef Spans spans = spans_for(job.chunks, rows, engine.mr, workers, cycles)
    job.tile = min(round_up(ceil_div(rows, ceil_div(rows, most)), engine.mr), spans.length)
    job.sums_bytes = round_up(sums_bytes(engine, job.tile, job.chunk), CACHE_LINE)
    run_tasks(multiply_chunk, &job, ceil_div(rows, job.tile) * job.chunks, workers,
              2 * job.sums_bytes, cycles)

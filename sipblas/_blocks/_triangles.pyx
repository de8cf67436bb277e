"""The three passes of triangle multiplication.

The first writes both factors with the channel before the summed residue. The second multiplies them
for each channel, and leaves the product in the left factor's place. The third reads that back.
"""

cimport numpy as cnp

from sipblas._call._arrays cimport format_of
from sipblas._gemm._panels cimport (Matrix, lay_out, multiply, packed_bytes, panels_at,
                                    product_cycles, sums_bytes)
from sipblas._machine._threads cimport carry_on, run_tasks
from sipblas._machine._tiers cimport caches
from sipblas.kernels.common.types cimport Rows, Size, round_up
from sipblas.kernels.gemm.table cimport Engine, block_bytes
from sipblas.kernels.nn.table cimport IDENTITY, SIGMOID_GATE, Sums
from sipblas._blocks._steps cimport (CACHE_LINE, LEAST_PANELS, MOST_LANES, PACKED_BYTES, Grid,
                                     Layer, Linear, Spans, Tiling, Workspace, activate, chunk_width,
                                     from_column, grid_of, in_place, kernels, pack_positions,
                                     positions_of, span_at, spans_for, take, tiling_for,
                                     workspace_of, write_output)

from sipblas._blocks._workspace import reused

cnp.import_array()

cdef enum:
    LEFT, RIGHT, OUTPUT

cdef struct Job:
    Tiling tiling
    Spans spans  # of the pass at hand
    Grid x, summed, out  # `summed` is x with the summed residue along its lines
    const float *mask
    Linear layers[3]
    Linear gates[3]
    # Each has a line for each residue, and in it a position for each channel.
    Grid factors[2]
    Matrix left, right


cdef void project_span(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.x.length, line, start, end, count, first, width
    cdef Sums values
    cdef int side
    cdef Workspace space = workspace_of(&job.tiling, scratch)
    line, start, end = span_at(job.spans, index, n)
    while start < end:
        count = min(end - start, job.tiling.tile)
        pack_positions(&space, &space.input, positions_of(&job.summed, line, start), count)
        for side in range(2):
            first = 0
            while first < job.tiling.inner:
                width = chunk_width(&job.tiling, &job.gates[side], first)
                values = activate(&space, &job.layers[side], &job.gates[side], SIGMOID_GATE, count,
                                  first)
                kernels.write_projection(
                    values.data, values.pitch, count, width, NULL, job.mask + line * n + start,
                    from_column(positions_of(&job.factors[side], line, first), start),
                )
                first += width
        start += count


cdef inline Rows residues_of(const Grid *factor, Size channel, Size first) noexcept nogil:
    return Rows(positions_of(factor, first, channel).data, factor.line_stride, factor.format)


cdef void multiply_span(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Matrix left = job.left, right = job.right
    cdef Size n = job.x.length, channel, strip, end, first, top, height, width, count
    cdef Rows to
    cdef Sums sums
    left.panels.data = take(&scratch, packed_bytes(&left))
    right.panels.data = take(&scratch, packed_bytes(&right))
    channel, strip, end = span_at(job.spans, index, n)
    while strip < end:
        height, first = min(end - strip, left.rows), 0
        left.engine.pack_left(residues_of(&job.factors[LEFT], channel, strip), height, n,
                              panels_at(left.panels, left.height, 0, height))
        while first < n and carry_on():
            width, top = min(n - first, right.rows), 0
            left.engine.pack_right(residues_of(&job.factors[RIGHT], channel, first), width, n,
                                   panels_at(right.panels, right.height, 0, width))
            while top < height:
                count = min(height - top, job.tiling.tile)
                sums = multiply(&left, top, count, &right, 0, width, scratch)
                to = from_column(residues_of(&job.factors[LEFT], channel, strip + top), first)
                kernels.activate(IDENTITY, sums, sums, count, width, NULL, to)
                top += count
            first += width
        strip += height


cdef void finish_span(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size line, start, end, count
    line, start, end = span_at(job.spans, index, job.x.length)
    cdef Rows product = positions_of(&job.factors[LEFT], line, 0)
    cdef Workspace space = workspace_of(&job.tiling, scratch)
    cdef Sums rows = Sums(<float *>space.rest, job.tiling.inner, NULL)
    while start < end:
        count = min(end - start, job.tiling.tile)
        kernels.read_transposed(from_column(product, start), job.tiling.inner, count, rows.data,
                                rows.pitch)
        pack_positions(&space, &space.inner, in_place(rows), count)
        pack_positions(&space, &space.input, positions_of(&job.x, line, start), count)
        write_output(&space, &job.layers[OUTPUT], &job.gates[OUTPUT], count, NULL,
                     &job.out, line, start)
        start += count


def multiply_pairs(cnp.ndarray x, cnp.ndarray mask, bint outgoing, layers, float epsilon,
                   cnp.dtype storage, cnp.ndarray out, bint adds, int workers):
    """`mask` is contiguous float32, and has the summed residue last.

    `layers` are the left projection and its gate, the right ones, and the output and its gate.
    """
    cdef Layer left = layers[0]
    cdef Job job
    cdef int side
    cdef Size n = x.shape[0], inner = left.linear.weights.rows, item = storage.itemsize
    job.tiling, job.mask = tiling_for(left, inner, epsilon), <float *>mask.data
    job.x, job.out = grid_of(x), grid_of(out, adds)
    job.summed = grid_of(x if outgoing else x.swapaxes(0, 1))
    for side in range(3):
        job.layers[side] = (<Layer?>layers[2 * side]).linear
        job.gates[side] = (<Layer?>layers[2 * side + 1]).linear

    # Lines a power of two apart would share the sets of the caches.
    cdef Size pitch = round_up(n * item, CACHE_LINE), line = inner * pitch | CACHE_LINE
    cdef cnp.ndarray memory = reused("factors", (2, n, line // item), storage)
    for side in range(2):
        job.factors[side] = Grid(memory.data + side * n * line, n, inner, line, pitch,
                                 format_of(storage), False)

    # The first pass has four layers, and the last has two.
    cdef double cycles = 2 * product_cycles(<double>n * n * inner * job.tiling.channels)
    cdef Size scratch = <Size>workspace_of(&job.tiling, NULL).rest
    # Both passes cut the lines alike, so that a thread meets its own rows again.
    cdef Spans spans = spans_for(n, n, MOST_LANES, workers, cycles)
    job.spans = spans
    run_tasks(project_span, &job, n * spans.parts, workers, scratch, 2 * cycles)
    multiply_channels(&job, workers)
    job.spans = spans
    run_tasks(finish_span, &job, n * spans.parts, workers,
              scratch + job.tiling.tile * inner * sizeof(float), cycles)


cdef int multiply_channels(Job *job, int workers) except -1:
    cdef Size n = job.x.length, most = PACKED_BYTES // 4 // n + 1
    cdef Size width = min(block_bytes(caches) // 4 // job.tiling.tile, most)
    cdef const Engine *engine = job.tiling.engine
    cdef double cycles = product_cycles(<double>n * n * n * job.tiling.inner)
    job.spans = spans_for(job.tiling.inner, n, LEAST_PANELS * engine.mr, workers, cycles)
    job.left = lay_out(engine, min(n, most, job.spans.length), n, False)
    job.right = lay_out(engine, min(n, round_up(width, engine.nr)), n, True)
    cdef Size scratch = sums_bytes(engine, job.tiling.tile, job.right.rows)
    scratch += round_up(packed_bytes(&job.left), CACHE_LINE)
    scratch += round_up(packed_bytes(&job.right), CACHE_LINE)
    return run_tasks(multiply_span, job, job.tiling.inner * job.spans.parts, workers,
                     scratch, cycles)

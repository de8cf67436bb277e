"""The three passes of triangle multiplication.

The first writes both factors with the channel before the summed residue. The second multiplies them
for each channel, and leaves the product in the left factor's place. The third reads that back.

On several ranks, each has some rows (outgoing) or columns (incoming). Its lines of one factor are
all that it needs, and it gathers the other.
"""

cimport numpy as cnp

from sipblas._call._arrays cimport format_of
from sipblas._gemm._panels cimport (Matrix, lay_out, multiply, packed_bytes, panels_at,
                                    product_cycles, sums_bytes)
from sipblas._machine._threads cimport Task, carry_on, run_tasks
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
    Grid projected[2]  # the lines of them that this rank writes
    Matrix left, right


cdef void project_span(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.summed.length, line, start, end, count, first, width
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
                    from_column(positions_of(&job.projected[side], line, first), start),
                )
                first += width
        start += count


cdef inline Rows residues_of(const Grid *factor, Size channel, Size first) noexcept nogil:
    return Rows(positions_of(factor, first, channel).data, factor.line_stride, factor.format)


cdef void multiply_span(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Matrix left = job.left, right = job.right
    cdef Size n = job.summed.length, channel, strip, end, first, top, height, width, count
    cdef Rows to
    cdef Sums sums
    left.panels.data = take(&scratch, packed_bytes(&left))
    right.panels.data = take(&scratch, packed_bytes(&right))
    channel, strip, end = span_at(job.spans, index, job.x.lines)
    while strip < end:
        height, first = min(end - strip, left.rows), 0
        left.engine.pack_left(residues_of(&job.factors[LEFT], channel, strip), height, n,
                              panels_at(left.panels, left.height, 0, height))
        while first < job.x.length and carry_on():
            width, top = min(job.x.length - first, right.rows), 0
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


def multiply_pairs(cnp.ndarray x, cnp.ndarray mask, bint outgoing, float epsilon, cnp.ndarray out,
                   run):
    """`mask` is contiguous float32, and has the summed residue last.

    The layers are the left projection and its gate, the right ones, and the output and its gate.
    """
    cdef Layer left = run.layers[0]
    cdef Job job
    cdef int side, workers = run.workers
    job.tiling = tiling_for(left, left.linear.weights.rows, epsilon)
    job.x, job.out, job.mask = grid_of(x), grid_of(out, run.adds), <float *>mask.data
    job.summed = grid_of(x if outgoing else x.swapaxes(0, 1))
    for side in range(3):
        job.layers[side] = (<Layer?>run.layers[2 * side]).linear
        job.gates[side] = (<Layer?>run.layers[2 * side + 1]).linear

    cdef Size own = job.summed.lines, n = job.summed.length, inner = job.tiling.inner
    cdef Size item = run.storage.itemsize
    # Lines a power of two apart would share the sets of the caches.
    cdef Size pitch = round_up(n * item, CACHE_LINE), line = inner * pitch | CACHE_LINE
    cdef cnp.ndarray memory = reused("factors", (own + n, line // item), run.storage)
    cdef int gathered = RIGHT if outgoing else LEFT
    starts = run.ranks.starts(own)
    for side in range(2):
        job.factors[side] = job.projected[side] = Grid(
            memory.data + (0 if side == gathered else n * line), n if side == gathered else own,
            inner, line, pitch, format_of(run.storage), False,
        )
    job.projected[gathered].data += <Size>starts[run.ranks.rank] * line

    # The first pass has four layers, and the last has two.
    cdef double cycles = 2 * product_cycles(<double>own * n * inner * job.tiling.channels)
    cdef Size scratch = <Size>workspace_of(&job.tiling, NULL).rest
    # Both passes cut the lines alike, so that a thread meets its own rows again.
    run_spans(project_span, &job, &job.summed, workers, scratch, 2 * cycles, cycles)
    run.ranks.gather(memory[:n], starts)
    if own:
        multiply_channels(&job, workers)
    scratch += job.tiling.tile * inner * sizeof(float)
    run_spans(finish_span, &job, &job.x, workers, scratch, cycles, cycles)


cdef int run_spans(Task task, Job *job, const Grid *grid, int workers, Size scratch, double cycles,
                   double cut_for) except -1:
    if not (grid.lines and grid.length):
        return 0
    job.spans = spans_for(grid.lines, grid.length, MOST_LANES, workers, cut_for)
    return run_tasks(task, job, grid.lines * job.spans.parts, workers, scratch, cycles)


cdef int multiply_channels(Job *job, int workers) except -1:
    cdef Size rows = job.x.lines, columns = job.x.length, n = job.summed.length
    cdef Size most = PACKED_BYTES // 4 // n + 1
    cdef Size width = min(block_bytes(caches) // 4 // job.tiling.tile, most)
    cdef const Engine *engine = job.tiling.engine
    cdef double cycles = product_cycles(<double>rows * columns * n * job.tiling.inner)
    job.spans = spans_for(job.tiling.inner, rows, LEAST_PANELS * engine.mr, workers, cycles)
    job.left = lay_out(engine, min(rows, most, job.spans.length), n, False)
    job.right = lay_out(engine, min(columns, round_up(width, engine.nr)), n, True)
    cdef Size scratch = sums_bytes(engine, job.tiling.tile, job.right.rows)
    scratch += round_up(packed_bytes(&job.left), CACHE_LINE)
    scratch += round_up(packed_bytes(&job.right), CACHE_LINE)
    return run_tasks(multiply_span, job, job.tiling.inner * job.spans.parts, workers,
                     scratch, cycles)

"""The three passes of triangle multiplication.

The first writes both factors with the channel before the summed residue. The second multiplies them
for each channel, and leaves the product in the left factor's place. The third reads that back.
"""

cimport numpy as cnp

from sipblas._call._arrays cimport empty, format_of
from sipblas._gemm._panels cimport Matrix, lay_out, packed_bytes, panels_at
from sipblas._machine._threads cimport carry_on, run_tasks, thread_count
from sipblas._machine._tiers cimport caches, common
from sipblas.kernels.common.types cimport Rows, Size, round_up
from sipblas.kernels.gemm.table cimport block_bytes
from sipblas.kernels.nn.table cimport IDENTITY, SIGMOID_GATE, Sums
from sipblas._blocks._steps cimport (Desk, Grid, Layer, Linear, Plan, apply_layer, chunk_width,
                                     from_column, grid_of, in_place, kernels, multiply,
                                     pack_positions, plan_for, positions_of, set_desk, sums_bytes,
                                     take, write_output)

cnp.import_array()

cdef enum:
    LEFT, RIGHT

cdef enum:
    # Of each factor of one channel, packed at once.
    PACKED_BYTES = 6 << 20

cdef struct Job:
    Plan plan
    Grid x, summed, out  # `summed` is x with the summed residue along its lines
    const float *mask
    const Linear *projections[2]
    const Linear *gates[2]
    const Linear *output
    const Linear *output_gate
    # A line for each residue, and in it a position for each channel.
    Grid factors[2]
    Matrix left, right


cdef void project_line(const void *shared, Size line, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.x.length, start = 0, count, first, width
    cdef Sums values, gates
    cdef Desk desk
    cdef int side
    set_desk(&desk, &job.plan, scratch)
    while start < n:
        count = min(n - start, job.plan.tile)
        pack_positions(&desk, &desk.input, positions_of(&job.summed, line, start), count,
                       job.plan.epsilon)
        for side in range(2):
            first = 0
            while first < job.plan.inner:
                width = chunk_width(&job.plan, job.gates[side], first)
                values = apply_layer(&desk, job.projections[side], &desk.input, count, first,
                                     desk.values)
                gates = apply_layer(&desk, job.gates[side], &desk.input, count, first, desk.gates)
                kernels.activate(SIGMOID_GATE, values, gates, count, width, NULL, in_place(values))
                kernels.write_projection(
                    values.data, values.pitch, count, width, NULL, job.mask + line * n + start,
                    from_column(positions_of(&job.factors[side], line, first), start),
                )
                first += width
        start += count


cdef inline Rows residues_of(const Grid *factor, Size channel, Size first) noexcept nogil:
    return Rows(positions_of(factor, first, channel).data, factor.line_stride, factor.format)


cdef void multiply_channel(const void *shared, Size channel, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Matrix left = job.left, right = job.right
    cdef Size n = job.x.length, strip = 0, first, top, height, width, count
    cdef Rows to
    cdef Sums sums
    left.panels.data = take(&scratch, packed_bytes(&left))
    right.panels.data = take(&scratch, packed_bytes(&right))
    while strip < n:
        height, first = min(n - strip, left.rows), 0
        left.engine.pack_left(residues_of(&job.factors[LEFT], channel, strip), height, n,
                              panels_at(left.panels, left.height, 0, height))
        while first < n and carry_on():
            width, top = min(n - first, right.rows), 0
            left.engine.pack_right(residues_of(&job.factors[RIGHT], channel, first), width, n,
                                   panels_at(right.panels, right.height, 0, width))
            while top < height:
                count = min(height - top, job.plan.tile)
                sums = multiply(&left, top, count, &right, 0, width, scratch)
                to = from_column(residues_of(&job.factors[LEFT], channel, strip + top), first)
                kernels.activate(IDENTITY, sums, sums, count, width, NULL, to)
                top += count
            first += width
        strip += height


cdef void finish_line(const void *shared, Size line, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.x.length, start = 0, count
    cdef Rows product = positions_of(&job.factors[LEFT], line, 0)
    cdef Desk desk
    set_desk(&desk, &job.plan, scratch)
    cdef Sums rows = Sums(<float *>desk.rest, job.plan.inner, NULL)
    while start < n:
        count = min(n - start, job.plan.tile)
        kernels.read_transposed(from_column(product, start), job.plan.inner, count, rows.data,
                                rows.pitch)
        pack_positions(&desk, &desk.inner, in_place(rows), count, job.plan.epsilon)
        pack_positions(&desk, &desk.input, positions_of(&job.x, line, start), count,
                       job.plan.epsilon)
        write_output(&desk, job.output, job.output_gate, count, NULL,
                     positions_of(&job.out, line, start))
        start += count


def multiplicative_update(cnp.ndarray x, cnp.ndarray mask, bint outgoing, layers, float epsilon,
                          cnp.dtype storage, cnp.ndarray out, int workers):
    """`mask` is contiguous float32, and has the summed residue last.

    `layers` are the left projection and its gate, the right ones, and the output and its gate.
    """
    cdef Layer left, left_gate, right, right_gate, output, output_gate
    left, left_gate, right, right_gate, output, output_gate = layers
    cdef Job job
    cdef Desk desk
    cdef int side
    cdef Size n = x.shape[0], inner = left.linear.weights.rows, item = storage.itemsize
    job.plan, job.mask = plan_for(left, inner, epsilon), <float *>mask.data
    job.x, job.out = grid_of(x), grid_of(out)
    job.summed = grid_of(x if outgoing else x.swapaxes(0, 1))
    job.projections[LEFT], job.projections[RIGHT] = &left.linear, &right.linear
    job.gates[LEFT], job.gates[RIGHT] = &left_gate.linear, &right_gate.linear
    job.output, job.output_gate = &output.linear, &output_gate.linear

    # Lines a power of two apart would share the sets of the caches.
    cdef Size pitch = round_up(n * item, 64), line = inner * pitch | 64
    cdef cnp.ndarray memory = empty((2, n, line // item), storage)
    for side in range(2):
        job.factors[side] = Grid(memory.data + side * n * line, n, inner, line, pitch,
                                 format_of(storage))

    cdef double cycles = <double>n * n * inner * job.plan.channels / common.lanes
    set_desk(&desk, &job.plan, NULL)
    run_tasks(project_line, &job, n, thread_count(workers, 2 * cycles), <Size>desk.rest, 2 * cycles)
    multiply_channels(&job, workers)
    run_tasks(finish_line, &job, n, thread_count(workers, cycles),
              <Size>desk.rest + job.plan.tile * inner * sizeof(float), cycles)


cdef int multiply_channels(Job *job, int workers) except -1:
    cdef Size n = job.x.length, most = PACKED_BYTES // 4 // n + 1
    cdef Size width = min(block_bytes(caches) // 4 // job.plan.tile, most)
    job.left = lay_out(job.plan.engine, min(n, most), n, False)
    job.right = lay_out(job.plan.engine, min(n, round_up(width, job.plan.engine.nr)), n, True)
    cdef double cycles = 0.5 * n * n * n * job.plan.inner / common.lanes
    return run_tasks(
        multiply_channel, job, job.plan.inner, thread_count(workers, cycles),
        round_up(packed_bytes(&job.left), 64) + round_up(packed_bytes(&job.right), 64)
        + sums_bytes(job.plan.engine, job.plan.tile, job.right.rows), cycles,
    )

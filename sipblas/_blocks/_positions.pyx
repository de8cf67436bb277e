"""The loops that take each position by itself: layer norm and the transitions."""

cimport numpy as cnp

from sipblas._machine._threads cimport run_tasks, thread_count
from sipblas._machine._tiers cimport common
from sipblas.kernels.common.types cimport Size, ceil_div, round_up
from sipblas.kernels.nn.table cimport AFFINE, RELU, SILU_GATE, Sums
from sipblas._blocks._steps cimport (Desk, Grid, Layer, Linear, Plan, apply_layer, chunk_width,
                                     grid_of, in_place, kernels, pack_inner, pack_positions,
                                     plan_for, positions_of, read_positions, set_desk, write_output)

cnp.import_array()

cdef enum:
    # In one task of the layer norm: they stay in the L1 cache.
    NORM_ELEMENTS = 1 << 12

cdef struct NormJob:
    Grid x, out
    Size channels, tile
    float epsilon
    Sums affine

cdef struct TransitionJob:
    Plan plan
    Grid x, out
    const float *mask
    const Linear *hidden
    const Linear *gate
    const Linear *output


cdef void normalize_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const NormJob *job = <const NormJob *>shared
    cdef Sums rows = Sums(<float *>scratch, round_up(job.channels, 16), NULL)
    cdef Size start = index * job.tile, count = min(job.x.length - start, job.tile)
    read_positions(positions_of(&job.x, 0, start), NULL, 0, count, job.channels, job.epsilon,
                   rows.data, rows.pitch)
    kernels.activate(AFFINE, rows, job.affine, count, job.channels, NULL,
                     positions_of(&job.out, 0, start))


def layer_norm(cnp.ndarray x, cnp.ndarray scale, cnp.ndarray offset, float epsilon,
               cnp.ndarray out, int workers):
    """`x` and `out` are one line."""
    cdef Size channels = x.shape[2]
    cdef NormJob job = NormJob(grid_of(x), grid_of(out), channels,
                               ceil_div(NORM_ELEMENTS, channels), epsilon,
                               Sums(<float *>scale.data, 0, <float *>offset.data))
    cdef double cycles = job.x.length * (60 + 4.0 * channels / common.lanes)
    run_tasks(normalize_tile, &job, ceil_div(job.x.length, job.tile), thread_count(workers, cycles),
              job.tile * round_up(channels, 16) * sizeof(float), cycles)


cdef void transition_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const TransitionJob *job = <const TransitionJob *>shared
    cdef Size start = index * job.plan.tile, count = min(job.x.length - start, job.plan.tile)
    cdef Size first = 0, width
    cdef Sums values, gates
    cdef Desk desk
    set_desk(&desk, &job.plan, scratch)
    pack_positions(&desk, &desk.input, positions_of(&job.x, 0, start), count, job.plan.epsilon)
    while first < job.plan.inner:
        width = chunk_width(&job.plan, job.hidden, first)
        values = gates = apply_layer(&desk, job.hidden, &desk.input, count, first, desk.values)
        if job.gate:
            gates = apply_layer(&desk, job.gate, &desk.input, count, first, desk.gates)
        kernels.activate(SILU_GATE if job.gate else RELU, values, gates, count, width, NULL,
                         in_place(values))
        pack_inner(&desk, values, count, first, width)
        first += width
    write_output(&desk, job.output, NULL, count, job.mask + start if job.mask else NULL,
                 positions_of(&job.out, 0, start))


def transition(cnp.ndarray x, cnp.ndarray mask, Layer hidden, Layer gate, Layer output,
               float epsilon, cnp.ndarray out, int workers):
    """`x` and `out` are one line. Without a gate the activation is ReLU, and with one SwiGLU."""
    cdef TransitionJob job
    cdef Desk desk
    job.plan = plan_for(hidden, hidden.linear.weights.rows, epsilon)
    job.x, job.out = grid_of(x), grid_of(out)
    job.mask = <const float *>(mask.data if mask is not None else NULL)
    job.hidden, job.output = &hidden.linear, &output.linear
    job.gate = &gate.linear if gate is not None else NULL
    set_desk(&desk, &job.plan, NULL)
    cdef double cycles = 1.5 * job.x.length * job.plan.inner * job.plan.channels / common.lanes
    run_tasks(transition_tile, &job, ceil_div(job.x.length, job.plan.tile),
              thread_count(workers, cycles), <Size>desk.rest, cycles)

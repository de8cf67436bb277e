"""The loops that take each position by itself: layer norm and the transitions."""

cimport numpy as cnp

from sipblas._gemm._panels cimport product_cycles
from sipblas._machine._threads cimport run_tasks
from sipblas._machine._tiers cimport common
from sipblas.kernels.common.types cimport Size, ceil_div, round_up
from sipblas.kernels.nn.table cimport AFFINE, RELU, SILU_GATE, Sums
from sipblas._blocks._steps cimport (MOST_LANES, NORM_CYCLES, NORM_ELEMENTS, NORM_VECTOR_CYCLES,
                                     Grid, Layer, Linear, Spans, Tiling, Workspace, activate,
                                     grid_of, kernels, pack_inner, pack_positions, positions_of,
                                     read_positions, spans_for, tiling_for, workspace_of,
                                     write_output)

cnp.import_array()

cdef struct NormJob:
    Grid x, out
    Size channels, tile
    float epsilon
    Sums affine

cdef struct TransitionJob:
    Tiling tiling
    Grid x, out
    const float *mask
    const Linear *hidden
    const Linear *gate
    const Linear *output


cdef void normalize_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const NormJob *job = <const NormJob *>shared
    cdef Sums rows = Sums(<float *>scratch, round_up(job.channels, MOST_LANES), NULL)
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
    cdef double cycles = NORM_CYCLES + <double>NORM_VECTOR_CYCLES * channels / common.lanes
    cycles *= job.x.length
    run_tasks(normalize_tile, &job, ceil_div(job.x.length, job.tile), workers,
              job.tile * round_up(channels, MOST_LANES) * sizeof(float), cycles)


cdef void transition_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const TransitionJob *job = <const TransitionJob *>shared
    cdef Size start = index * job.tiling.tile, count = min(job.x.length - start, job.tiling.tile)
    cdef Size first = 0
    cdef int kind = SILU_GATE if job.gate else RELU
    cdef Workspace space = workspace_of(&job.tiling, scratch)
    pack_positions(&space, &space.input, positions_of(&job.x, 0, start), count)
    while first < job.tiling.inner:
        pack_inner(&space, activate(&space, job.hidden, job.gate, kind, count, first), count, first)
        first += job.tiling.chunk
    write_output(&space, job.output, NULL, count, job.mask + start if job.mask else NULL,
                 &job.out, 0, start)


def transition(cnp.ndarray x, cnp.ndarray mask, layers, float epsilon, cnp.ndarray out,
               bint adds, int workers):
    """`x` and `out` are one line. Without a gate the activation is ReLU, and with one SwiGLU."""
    cdef Layer hidden = layers[0], gate = layers[1], output = layers[2]
    cdef Tiling tiling = tiling_for(hidden, hidden.linear.weights.rows, epsilon)
    cdef TransitionJob job = TransitionJob(
        tiling, grid_of(x), grid_of(out, adds),
        <float *>(mask.data if mask is not None else NULL), &hidden.linear, NULL, &output.linear,
    )
    if gate is not None:
        job.gate = &gate.linear
    cdef double cycles = 3 * product_cycles(<double>job.x.length * tiling.inner * tiling.channels)
    cdef Spans spans = spans_for(1, job.x.length, tiling.engine.mr, workers, cycles)
    job.tiling.tile = min(tiling.tile, spans.length)
    run_tasks(transition_tile, &job, ceil_div(job.x.length, job.tiling.tile),
              workers, <Size>workspace_of(&tiling, NULL).rest, cycles)

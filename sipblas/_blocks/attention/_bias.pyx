"""Attention's bias, in the layout of `bias_at`."""

import numpy as np

cimport numpy as cnp

from sipblas._gemm._panels cimport product_cycles
from sipblas._machine._threads cimport run_tasks
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, ceil_div
from sipblas._blocks._steps cimport (BIAS_OUTPUTS, Grid, Layer, Linear, Tiling, Workspace, grid_of,
                                     pack_positions, positions_of, tiling_for, workspace_of)
from sipblas._blocks.attention._heads cimport bias_at, project_to_lanes, query_block

from sipblas._blocks._arrays import readable
from sipblas._call._overflow import noting_overflow

cnp.import_array()

cdef struct Job:
    Tiling tiling
    Linear layer
    Grid pair  # a line for each key, and in it a position for each query
    float *bias
    Size head_stride, block_stride


cdef cnp.ndarray zeros(Size heads, Size queries, Size keys):
    return np.zeros((heads, ceil_div(queries, query_block), keys, query_block), np.float32)


def blocked_bias(bias):
    """Rearrange a bias of shape (heads, queries, keys)."""
    blocked = zeros(bias.shape[0], bias.shape[1], bias.shape[2])
    with noting_overflow():
        for index, block in enumerate(blocked.swapaxes(0, 1)):
            queries = bias[:, index * query_block :][:, :query_block]
            block[..., : queries.shape[1]] = queries.mT
    return blocked


def pair_bias(pair, Layer layer, float epsilon, int workers):
    """Project a pair representation of shape (queries, keys, channels)."""
    cdef cnp.ndarray by_key = readable(pair).swapaxes(0, 1)
    cdef cnp.ndarray bias = zeros(layer.linear.weights.rows, by_key.shape[1], by_key.shape[0])
    cdef Job job = Job(tiling_for(layer, 1, epsilon, query_block), layer.linear, grid_of(by_key),
                       <float *>bias.data, bias.strides[0], bias.strides[1])
    cdef double cycles = product_cycles(<double>BIAS_OUTPUTS * cnp.PyArray_SIZE(by_key))
    run_tasks(project_key, &job, job.pair.lines, workers,
              <Size>workspace_of(&job.tiling, NULL).rest, cycles)
    return bias


cdef void project_key(const void *shared, Size key, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.pair.length, start = 0, count
    cdef Rows to = Rows(NULL, job.head_stride, FLOAT32)
    cdef Workspace space = workspace_of(&job.tiling, scratch)
    while start < n:
        count = min(n - start, job.tiling.tile)
        pack_positions(&space, &space.input, positions_of(&job.pair, key, start), count)
        to.data = <char *>(bias_at(job.bias, 0, start, n, job.pair.lines) + key * query_block)
        project_to_lanes(&space, &job.layer, count, to, job.block_stride)
        start += count

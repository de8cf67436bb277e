"""Attention's bias, in the layout of `bias_at`."""

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memset

from sipblas._call._arrays cimport dtype_of, empty
from sipblas._gemm._panels cimport product_cycles
from sipblas._machine._threads cimport run_tasks
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, ceil_div
from sipblas._blocks._steps cimport (BIAS_OUTPUTS, Grid, Layer, Linear, Tiling, Workspace, grid_of,
                                     kernels, pack_positions, positions_of, tiling_for,
                                     workspace_of)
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

cdef struct SoftmaxJob:
    float *bias
    const float *mask
    Size n, blocks
    float inf

# A weight takes about so many cycles, most of them for its mask.
cdef double WEIGHT_CYCLES = 4


cdef cnp.ndarray new_bias(Size heads, Size queries, Size keys):
    """An engine reads whole rows even for queries that begin within one, so a spare row follows."""
    cdef Size blocks = ceil_div(queries, query_block), rows = heads * blocks * keys
    memory = empty((rows + 1, query_block), dtype_of(FLOAT32))
    memory[rows] = 0
    return memory[:rows].reshape(heads, blocks, keys, query_block)


def blocked_bias(bias):
    """Rearrange a bias of shape (heads, queries, keys)."""
    blocked = new_bias(bias.shape[0], bias.shape[1], bias.shape[2])
    with noting_overflow():
        for index, block in enumerate(blocked.swapaxes(0, 1)):
            queries = bias[:, index * query_block :][:, :query_block]
            block[..., : queries.shape[1]] = queries.mT
            block[..., queries.shape[1] :] = 0
    return blocked


def pair_bias(pair, Layer layer, float epsilon, int workers):
    """Project a pair representation of shape (queries, keys, channels)."""
    cdef cnp.ndarray by_key = readable(pair).swapaxes(0, 1)
    cdef cnp.ndarray bias = new_bias(layer.linear.weights.rows, by_key.shape[1], by_key.shape[0])
    cdef Job job = Job(tiling_for(layer, 1, epsilon, query_block), layer.linear, grid_of(by_key),
                       <float *>bias.data, bias.strides[0], bias.strides[1])
    cdef double cycles = product_cycles(<double>BIAS_OUTPUTS * cnp.PyArray_SIZE(by_key))
    run_tasks(project_key, &job, job.pair.lines, workers,
              <Size>workspace_of(&job.tiling, NULL).rest, cycles)
    return bias


cdef void project_key(const void *shared, Size key, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.pair.length, start = 0, count, head
    cdef Rows to = Rows(NULL, job.head_stride, FLOAT32)
    cdef Workspace space = workspace_of(&job.tiling, scratch)
    for head in range(job.layer.weights.rows if n % query_block else 0):
        memset(bias_at(job.bias, head, n, n, job.pair.lines) + key * query_block, 0,
               (query_block - n % query_block) * sizeof(float))
    while start < n:
        count = min(n - start, job.tiling.tile)
        pack_positions(&space, &space.input, positions_of(&job.pair, key, start), count)
        to.data = <char *>(bias_at(job.bias, 0, start, n, job.pair.lines) + key * query_block)
        project_to_lanes(&space, &job.layer, count, to, job.block_stride)
        start += count


def to_weights(cnp.ndarray bias, cnp.ndarray mask, float inf, int workers):
    """Take the softmax over the keys, in place. `mask` is contiguous float32, (queries, keys)."""
    cdef SoftmaxJob job = SoftmaxJob(<float *>bias.data, <float *>mask.data, bias.shape[2],
                                     bias.shape[1], inf)
    run_tasks(weigh_block, &job, bias.shape[0] * job.blocks, workers, 0,
              WEIGHT_CYCLES * cnp.PyArray_SIZE(bias))


cdef void weigh_block(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const SoftmaxJob *job = <const SoftmaxJob *>shared
    cdef Size n = job.n, first = index % job.blocks * query_block, query, key, shown
    cdef float *logits = job.bias + index * n * query_block
    cdef const float *mask
    for query in range(min(n - first, query_block)):
        mask, shown = job.mask + (first + query) * n, 0
        while shown < n and mask[shown] == 0:
            shown += 1
        for key in range(n):
            if mask[key] == 0 and shown < n:
                logits[key * query_block + query] = -INFINITY
            elif mask[key] != 1:
                logits[key * query_block + query] += job.inf * (mask[key] - 1)
    kernels.softmax(logits, n, query_block)

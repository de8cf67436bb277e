"""Attention's bias, in the layout of `bias_at`."""

from math import prod

cimport numpy as cnp
from libc.math cimport INFINITY
from libc.string cimport memset

from sipblas._call._arrays cimport dtype_of
from sipblas._gemm._panels cimport product_cycles
from sipblas._machine._threads cimport run_tasks
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, ceil_div
from sipblas._blocks._steps cimport (BIAS_OUTPUTS, Grid, Layer, Linear, Tiling, Workspace, grid_of,
                                     kernels, pack_positions, positions_of, tiling_for,
                                     workspace_of)
from sipblas._blocks.attention._heads cimport bias_at, project_to_lanes, query_block

from sipblas._blocks._arrays import readable
from sipblas._call._arrays import empty
from sipblas._call._overflow import noting_overflow
from sipblas._machine._each import for_each

cnp.import_array()

cdef struct Job:
    Tiling tiling
    Linear layer
    Grid pair  # a line for each key, and in it a position for each query
    Size pair_stride  # to the next of a batch
    char *bias
    Size bias_stride, head_stride, block_stride

cdef struct SoftmaxJob:
    float *bias
    const float *mask
    Size n, blocks
    float inf

# A weight takes about so many cycles, most of them for its mask.
cdef double WEIGHT_CYCLES = 4
# NumPy copies so many elements in about half a millisecond, which pays for more threads.
cdef Size SHARED_ELEMENTS = 1 << 19


cdef cnp.ndarray new_bias(tuple matrices, Size queries, Size keys, allocate):
    """An engine reads whole rows even for queries that begin within one, so a spare row follows."""
    cdef Size blocks = ceil_div(queries, query_block), rows = prod(matrices) * blocks * keys
    memory = allocate((rows + 1, query_block), dtype_of(FLOAT32))
    memory[rows] = 0
    return memory[:rows].reshape(*matrices, blocks, keys, query_block)


def blocked_bias(bias, int workers, allocate=empty):
    """Rearrange a bias of shape (..., heads, queries, keys)."""
    blocked = new_bias(bias.shape[:-2], bias.shape[-2], bias.shape[-1], allocate)

    def fill(Size index):
        block = blocked[..., index, :, :]
        queries = bias[..., index * query_block : (index + 1) * query_block, :]
        with noting_overflow():
            block[..., : queries.shape[-2]] = queries.swapaxes(-1, -2)
        block[..., queries.shape[-2] :] = 0

    indices = range(ceil_div(bias.shape[-2], query_block))
    for_each(fill, indices, workers if bias.size > SHARED_ELEMENTS else 1)
    return blocked


def pair_bias(pair, Layer layer, float epsilon, int workers, allocate=empty):
    """Project a pair representation of shape (..., queries, keys, channels)."""
    *batch, queries, keys, channels = pair.shape
    result = new_bias((*batch, layer.linear.weights.rows), queries, keys, allocate)
    cdef cnp.ndarray bias = result.reshape(-1, *(<object>result).shape[-4:])
    cdef cnp.ndarray by_key = readable(pair).reshape(-1, queries, keys, channels).swapaxes(1, 2)
    cdef Job job = Job(tiling_for(layer, 1, epsilon, query_block), layer.linear, grid_of(by_key[0]),
                       by_key.strides[0], bias.data, bias.strides[0], bias.strides[1],
                       bias.strides[2])
    cdef double cycles = product_cycles(<double>BIAS_OUTPUTS * cnp.PyArray_SIZE(by_key))
    run_tasks(project_key, &job, len(bias) * keys, workers,
              <Size>workspace_of(&job.tiling, NULL).rest, cycles)
    return result


cdef void project_key(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Grid pair = job.pair
    cdef Size n = pair.length, key = index % pair.lines, start = 0, count, head
    cdef float *bias = <float *>(job.bias + index // pair.lines * job.bias_stride)
    cdef Rows to = Rows(NULL, job.head_stride, FLOAT32)
    cdef Workspace space = workspace_of(&job.tiling, scratch)
    pair.data += index // pair.lines * job.pair_stride
    for head in range(job.layer.weights.rows if n % query_block else 0):
        memset(bias_at(bias, head, n, n, pair.lines) + key * query_block, 0,
               (query_block - n % query_block) * sizeof(float))
    while start < n:
        count = min(n - start, job.tiling.tile)
        pack_positions(&space, &space.input, positions_of(&pair, key, start), count)
        to.data = <char *>(bias_at(bias, 0, start, n, pair.lines) + key * query_block)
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

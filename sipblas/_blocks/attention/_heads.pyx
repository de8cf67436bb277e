"""What every kind of attention needs for one head: the tier's kernels, keys and queries."""

from sipblas._machine._tiers cimport engine_table, family_table
from sipblas.kernels.attention.table cimport HEAD_STEP, Table
from sipblas.kernels.nn.table cimport Sums
from sipblas._blocks._steps cimport MOST_LANES, apply_layer, chunk_width, kernels, take

HEAD_MULTIPLE = HEAD_STEP
cdef const Table *on_vectors = <const Table *>family_table("attention")
cdef const Table *table = <const Table *>engine_table("attention")
query_block = table.query_block


def use_kernels(Size address):
    """Let a test use the table at this address, and return the address of the last."""
    global table, query_block
    before, table = <Size>table, <const Table *>address
    query_block = table.query_block
    return before


cdef const Kernels *kernels_for(bint bfloat16) noexcept:
    if bfloat16:
        return &table.bfloat16
    return &table.float32 if table.float32.attend else &on_vectors.float32


cdef Keys take_keys(char **scratch, const Kernels *chosen, Size length, Size heads,
                    Size width) noexcept nogil:
    cdef Keys keys
    keys.count, keys.width, keys.scratch = 0, width, take(scratch, chosen.scratch(width))
    keys.indices = <Size *>take(scratch, length * sizeof(Size))
    keys.offsets = <float *>take(scratch, length * sizeof(float))
    keys.keys = <float *>take(scratch, (length * heads * width + MOST_LANES) * sizeof(float))
    keys.values = <float *>take(scratch, (length * heads * width + MOST_LANES) * sizeof(float))
    return keys


cdef void choose_keys(Keys *keys, const float *mask, Size length, float inf) noexcept nogil:
    """Choose those that the mask keeps. If it keeps none, the models attend to all of them."""
    cdef Size i, first = 0
    while first < length and mask[first] == 0:
        first += 1
    for i in range(length):
        if mask[i] != 0 or first == length:
            keys.indices[keys.count] = i
            keys.offsets[keys.count] = 0 if mask[i] == 1 else inf * (mask[i] - 1)
            keys.count += 1


cdef void project_to_lanes(const Workspace *space, const Linear *layer, Size count, Rows to,
                           Size block_stride) noexcept nogil:
    """Apply a layer to a tile of queries, and store a row for each output and block of them."""
    cdef Size first = 0, block, query
    cdef Sums sums
    while first < layer.weights.rows:
        sums = apply_layer(space, layer, count, first, space.values)
        for block in range(ceil_div(count, query_block)):
            query = block * query_block
            kernels.write_projection(
                sums.data + query * sums.pitch, sums.pitch, min(count - query, query_block),
                chunk_width(space.tiling, layer, first), sums.bias, NULL,
                Rows(to.data + first * to.stride + block * block_stride, to.stride, to.format),
            )
        first += space.tiling.chunk

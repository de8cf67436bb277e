from sipblas.kernels.attention.table cimport Head, Kernels
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, ceil_div
from sipblas._blocks._steps cimport Linear, Workspace

# The keys of one line, with the fields that a Head takes from them.
cdef struct Keys:
    Size count, width
    Size *indices
    float *offsets
    # Each head has `width` floats for each key.
    float *keys
    float *values
    char *scratch

# The kernels take so many queries at once, one in each lane.
cdef Size query_block

cdef const Kernels *kernels_for(bint bfloat16) noexcept
cdef Keys take_keys(char **scratch, const Kernels *chosen, Size length, Size heads,
                    Size width) noexcept nogil
cdef void choose_keys(Keys *keys, const float *mask, Size length, float inf) noexcept nogil
cdef void project_to_lanes(const Workspace *space, const Linear *layer, Size count, Rows to,
                           Size block_stride) noexcept nogil


cdef inline Head head_of(const Keys *keys, Size head, float *out) noexcept nogil:
    cdef Size at = head * keys.count * keys.width
    return Head(NULL, 1, keys.keys + at, keys.values + at, NULL, keys.indices, keys.offsets, 0,
                keys.count, keys.width, out, keys.scratch, NULL)


cdef inline Rows in_lanes(float *data) noexcept nogil:
    """Each row has one float for each query of a block."""
    return Rows(<char *>data, query_block * sizeof(float), FLOAT32)


cdef inline float *bias_at(float *bias, Size head, Size query, Size queries,
                           Size keys) noexcept nogil:
    """A bias has the shape (heads, blocks of queries, keys, query_block), padded with zeros."""
    cdef Size block = head * ceil_div(queries, query_block) + query // query_block
    return bias + block * keys * query_block + query % query_block

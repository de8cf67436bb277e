"""Self-attention: each position is a query and a key. The mask has a row for each line."""

from libc.string cimport memset

from sipblas._machine._threads cimport carry_on
from sipblas.kernels.common.types cimport Size
from sipblas._blocks._steps cimport Layer, Linear
from sipblas._blocks.attention._heads cimport choose_keys, in_lanes, query_block
from sipblas._blocks.attention._lines cimport Line, LineLoop, project_heads, project_to_lanes


cdef class SelfAttention(LineLoop):
    cdef Linear query, key

    def __init__(self, dict layers, Size heads, float epsilon, float inf):
        super().__init__(layers, heads, epsilon, inf)
        self.query, self.key = (<Layer?>layers["q"]).linear, (<Layer?>layers["k"]).linear

    cdef void prepare_line(self, Line *line) noexcept nogil:
        cdef Size start = 0, count
        choose_keys(&line.keys, line.job.mask + line.index * line.length, line.length, self.inf)
        while start < line.keys.count and carry_on():
            count = self.project_values(line, start)
            project_heads(line, &self.key, start, count, line.keys.keys)
            start += count

    cdef void attend_tile(self, Line *line, Size start, Size count) noexcept nogil:
        cdef Size block_stride = query_block * self.tiling.inner * sizeof(float)
        # Stale bytes in the last block's spare lanes could be slow, or overflow.
        if count % query_block:
            memset(<char *>line.queries + count // query_block * block_stride, 0, block_stride)
        project_to_lanes(&line.space, &self.query, count, in_lanes(line.queries), block_stride)
        self.run_heads(self.kernels.attend, line, start, count)

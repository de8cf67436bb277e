"""Pooled attention: a line's mean gives each head one query, and all positions share the result."""

from libc.string cimport memset

from sipblas._machine._threads cimport carry_on
from sipblas.kernels.attention.table cimport Head
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.nn.table cimport Sums
from sipblas._blocks._steps cimport Layer, Linear, apply_layer, chunk_width, kernels
from sipblas._blocks.attention._heads cimport choose_keys, head_of, in_lanes, query_block
from sipblas._blocks.attention._lines cimport Line, LineLoop, project_heads


cdef class PooledAttention(LineLoop):
    cdef Linear query, key
    cdef float count_epsilon

    def __init__(self, *shared, float count_epsilon):
        super().__init__(*shared)
        self.query, self.key = (<Layer?>self.layers["q"]).linear, (<Layer?>self.layers["k"]).linear
        self.count_epsilon = count_epsilon

    cdef Size keys_met(self, Size length) noexcept:
        return 0

    cdef void prepare_line(self, Line *line) noexcept nogil:
        """The first row of `attended` holds the queries, and then the result for all positions."""
        cdef const float *mask = line.job.mask + line.index * line.length
        cdef Size start = 0, count, i
        cdef float total = 0
        choose_keys(&line.keys, mask, line.length, self.inf)
        memset(line.attended.data, 0, self.tiling.inner * sizeof(float))
        while start < line.keys.count:
            if not carry_on():
                return
            count = self.project_values(line, start)
            project_heads(line, &self.key, start, count, line.keys.keys)
            self.add_queries(line, mask, start, count)
            start += count
        for i in range(line.length):
            total += mask[i]
        for i in range(self.tiling.inner):
            line.attended.data[i] /= total + self.count_epsilon
        self.attend_once(line)
        line.attended.pitch = 0

    cdef void add_queries(self, const Line *line, const float *mask, Size start,
                          Size count) noexcept nogil:
        cdef Size first = 0, i, j
        cdef Sums sums
        cdef float weight
        while first < self.tiling.inner:
            sums = apply_layer(&line.space, &self.query, count, first, line.space.values)
            for i in range(count):
                weight = mask[line.keys.indices[start + i]]
                for j in range(chunk_width(&self.tiling, &self.query, first) if weight else 0):
                    line.attended.data[first + j] += weight * (sums.data[i * sums.pitch + j]
                                                               + sums.bias[j])
            first += self.tiling.chunk

    cdef void attend_once(self, const Line *line) noexcept nogil:
        """The heads share their keys, so the kernel takes them as the queries of one head."""
        cdef Head head = head_of(&line.keys, 0, line.head)
        cdef Size first = 0, width = self.width
        cdef float *row = line.attended.data
        head.queries = <float *>memset(line.queries, 0, width * query_block * sizeof(float))
        while first < self.heads:
            head.query_count = min(self.heads - first, query_block)
            kernels.write_projection(row + first * width, width, head.query_count, width, NULL,
                                     NULL, in_lanes(head.queries))
            self.kernels.attend(&head)
            kernels.read_transposed(in_lanes(head.out), width, head.query_count,
                                    row + first * width, width)
            first += query_block

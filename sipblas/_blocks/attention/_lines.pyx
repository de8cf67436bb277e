"""The loop of gated attention along lines of positions, which its kinds share."""

cimport numpy as cnp

from sipblas._gemm._panels cimport engine_for, product_cycles
from sipblas._machine._threads cimport carry_on, run_tasks, thread_count
from sipblas.kernels.attention.table cimport Head
from sipblas.kernels.common.types cimport ceil_div
from sipblas.kernels.nn.table cimport IDENTITY, SIGMOID_GATE
from sipblas._blocks._steps cimport (Layer, apply_layer, chunk_width, grid_of, in_place, kernels,
                                     pack_inner, pack_positions, positions_of, take, tiling_for,
                                     workspace_of, write_output)
from sipblas._blocks.attention._heads cimport (bias_at, head_of, in_lanes, kernels_for, query_block,
                                               take_keys)

from sipblas._blocks._arrays import dense, readable, writable

cnp.import_array()


cdef class LineLoop:
    """A block's packed layers, by their names, and the loop that applies them. It never changes."""

    def __init__(self, dict layers, Size heads, float epsilon, float inf):
        cdef Layer value = layers["v"], gate = layers["gate"], output = layers["out"]
        self.value, self.gate, self.output = value.linear, gate.linear, output.linear
        self.layers, self.heads, self.inf = layers, heads, inf
        self.tiling = tiling_for(gate, self.gate.weights.rows, epsilon, query_block)
        self.kernels = kernels_for(self.tiling.engine == engine_for(True))
        self.width = self.tiling.inner // heads
        self.key_heads = self.value.weights.rows // self.width

    def run(self, x, mask, cnp.ndarray bias, update, int workers):
        """Attend along the second axis of `x` and `update`, and the last of `mask`."""
        cdef cnp.ndarray source = readable(x), kept = dense(mask)
        cdef Job job
        job.loop, job.x, job.mask = <void *>self, grid_of(source), <float *>kept.data
        job.bias = <float *>(bias.data if bias is not None else NULL)
        # A position passes five layers, and two products with each key that it meets.
        cdef double depth = 5 * self.tiling.channels + 2 * self.keys_met(job.x.length)
        cdef double cycles = product_cycles(depth * self.tiling.inner * job.x.lines * job.x.length)
        cdef int threads = thread_count(workers, cycles)
        # Threads that share a line each project all its keys.
        job.parts = min(ceil_div(threads, job.x.lines), ceil_div(job.x.length, self.tiling.tile))
        with writable(update) as out:
            job.out = grid_of(out)
            run_tasks(attend_line, &job, job.x.lines * job.parts, threads,
                      <Size>self.line_of(&job, 0, NULL).end, cycles)

    cdef void prepare_line(self, Line *line) noexcept nogil:
        """Choose and project the line's keys."""

    cdef void attend_tile(self, Line *line, Size start, Size count) noexcept nogil:
        """Fill `line.attended` for the positions of the input tile."""

    cdef Size keys_met(self, Size length) noexcept:
        return length

    cdef Line line_of(self, const Job *job, Size index, char *scratch) noexcept nogil:
        cdef Size tile_bytes = self.tiling.tile * self.tiling.inner * sizeof(float)
        cdef Line line
        line.job, line.index, line.length = job, index, job.x.length
        line.space = workspace_of(&self.tiling, scratch)
        line.end = line.space.rest
        line.keys = take_keys(&line.end, self.kernels, line.length, self.key_heads, self.width)
        line.queries = <float *>take(&line.end, tile_bytes)
        line.head = <float *>take(&line.end, self.width * query_block * sizeof(float))
        line.attended = Sums(<float *>take(&line.end, tile_bytes), self.tiling.inner, NULL)
        return line

    cdef Size project_values(self, const Line *line, Size start) noexcept nogil:
        """Make the keys from `start` on the input tile, and return how many of them it holds."""
        cdef Size count = min(line.keys.count - start, self.tiling.tile)
        pack_positions(&line.space, &line.space.input, positions_of(&line.job.x, line.index, 0),
                       count, line.keys.indices + start)
        project_heads(line, &self.value, start, count, line.keys.values)
        return count

    cdef void run_heads(self, HeadKernel kernel, const Line *line, Size start,
                        Size count) noexcept nogil:
        cdef Size inner = self.tiling.inner, index, query
        cdef Head head
        for index in range(self.heads):
            head, query = head_of(&line.keys, index, line.head), 0
            while query < count:
                head.query_count = min(count - query, query_block)
                head.queries = line.queries + query * inner + index * self.width * query_block
                if line.job.bias:
                    head.bias = bias_at(line.job.bias, index, start + query, line.length,
                                        line.length)
                kernel(&head)
                kernels.read_transposed(in_lanes(line.head), self.width, head.query_count,
                                        line.attended.data + query * inner + index * self.width,
                                        inner)
                query += query_block

    cdef void run_task(self, const Job *job, Size index, char *scratch) noexcept nogil:
        cdef Line line = self.line_of(job, index // job.parts, scratch)
        cdef const Workspace *space = &line.space
        cdef Size start = index % job.parts * self.tiling.tile, count
        self.prepare_line(&line)
        while start < line.length and carry_on():
            count = min(line.length - start, self.tiling.tile)
            pack_positions(space, &space.input, positions_of(&job.x, line.index, start), count)
            self.attend_tile(&line, start, count)
            gate_tile(space, &self.gate, line.attended, count)
            write_output(space, &self.output, NULL, count, NULL,
                         positions_of(&job.out, line.index, start))
            start += job.parts * self.tiling.tile


cdef void attend_line(const void *job, Size index, char *scratch) noexcept nogil:
    (<LineLoop>(<const Job *>job).loop).run_task(<const Job *>job, index, scratch)


cdef void gate_tile(const Workspace *space, const Linear *gate, Sums attended,
                    Size count) noexcept nogil:
    cdef Size first = 0, width
    cdef Sums gates
    while first < gate.weights.rows:
        width = chunk_width(space.tiling, gate, first)
        gates = apply_layer(space, gate, count, first, space.gates)
        kernels.activate(SIGMOID_GATE, attended, gates, count, width, NULL, in_place(gates))
        pack_inner(space, gates, count, first)
        attended.data, first = attended.data + width, first + width


cdef void project_heads(const Line *line, const Linear *layer, Size start, Size count,
                        float *to) noexcept nogil:
    """Apply a layer to a tile of keys, and store each head's channels apart."""
    cdef Size channel = 0, width = line.keys.width, end, taken
    cdef Sums sums
    cdef float *row
    while channel < layer.weights.rows:
        sums = apply_layer(&line.space, layer, count, channel, line.space.values)
        end = channel + chunk_width(line.space.tiling, layer, channel)
        while channel < end:
            taken = min(width - channel % width, end - channel)
            row = to + (channel // width * line.keys.count + start) * width
            kernels.activate(IDENTITY, sums, sums, count, taken, NULL,
                             in_place(Sums(row + channel % width, width, NULL)))
            sums.data, sums.bias, channel = sums.data + taken, sums.bias + taken, channel + taken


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

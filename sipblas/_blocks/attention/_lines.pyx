"""The loop of gated attention along lines of positions, and its three kinds."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.string cimport memset

from sipblas._gemm._panels cimport engine_for, product_cycles
from sipblas._machine._threads cimport carry_on, run_tasks, thread_count
from sipblas.kernels.attention.table cimport Head, HeadKernel, Kernels
from sipblas.kernels.common.types cimport Size, ceil_div
from sipblas.kernels.nn.table cimport IDENTITY, SIGMOID_GATE, Sums
from sipblas._blocks._steps cimport (Grid, Layer, Linear, Tiling, Workspace, apply_layer,
                                     chunk_width, grid_of, in_place, kernels, pack_inner,
                                     pack_positions, positions_of, take, tiling_for, workspace_of,
                                     write_output)
from sipblas._blocks.attention._heads cimport (Keys, bias_at, choose_keys, head_of, in_lanes,
                                               kernels_for, project_to_lanes, query_block,
                                               take_keys)

from sipblas._blocks._arrays import dense, readable, writable

cnp.import_array()

cdef struct Job:
    void *loop  # a LineLoop
    Grid x, out
    const float *mask
    float *bias
    Size parts  # the tasks that share a line

# One task's line, and how it divides its scratch.
cdef struct Line:
    const Job *job
    Size index, length
    Workspace space
    Keys keys
    float *queries  # for each block of a tile, a row for each channel
    float *head  # one head's results for one block
    Sums attended
    char *end


cdef class LineLoop:
    """A block's packed layers, by their names, and the loop that applies them. It never changes."""

    cdef readonly dict layers
    cdef const Kernels *kernels
    cdef Tiling tiling
    cdef Linear query, key, value, gate, output
    cdef Size heads, key_heads, width
    cdef float inf, count_epsilon

    def __init__(self, dict layers, Size heads, float epsilon, float inf, float count_epsilon):
        cdef Layer value = layers["v"], gate = layers["gate"], output = layers["out"]
        self.value, self.gate, self.output = value.linear, gate.linear, output.linear
        if "q" in layers:
            self.query, self.key = (<Layer?>layers["q"]).linear, (<Layer?>layers["k"]).linear
        self.layers, self.heads, self.inf, self.count_epsilon = layers, heads, inf, count_epsilon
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
            run_tasks(attend_line, &job, job.x.lines * job.parts, workers,
                      <Size>self.line_of(&job, 0, NULL).end, cycles)

    # Each kind of attention has its own form of the next three.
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


cdef class SelfAttention(LineLoop):
    """Each position is a query and a key. The mask has a row for each line."""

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


cdef class Averaging(LineLoop):
    """The bias holds finished weights, and the mask's one row is 0 for the hidden keys."""

    cdef void prepare_line(self, Line *line) noexcept nogil:
        cdef Size start = 0, i, head
        cdef float *values
        line.keys.count = line.length
        for i in range(line.length):
            line.keys.indices[i] = i
        while start < line.length and carry_on():
            start += self.project_values(line, start)
        # A weight of 0 would not hide a NaN. The layer norm has spread any to all channels.
        for i in range(start):
            for head in range(self.heads if line.job.mask[i] == 0 else 0):
                values = line.keys.values + (head * line.length + i) * self.width
                if not isfinite(values[0]):
                    memset(values, 0, self.width * sizeof(float))

    cdef void attend_tile(self, Line *line, Size start, Size count) noexcept nogil:
        self.run_heads(self.kernels.average, line, start, count)


cdef class PooledAttention(LineLoop):
    """A line's mean gives each head one query, and all positions share the result."""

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

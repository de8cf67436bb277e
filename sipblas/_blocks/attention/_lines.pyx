"""The loop of gated attention along lines of positions, and its three kinds."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.string cimport memset

from sipblas._call._arrays cimport dtype_of
from sipblas._gemm._panels cimport engine_for, product_cycles
from sipblas._machine._threads cimport carry_on, run_tasks, thread_count
from sipblas._machine._tiers cimport common
from sipblas.kernels.attention.table cimport Head, HeadKernel, Kernels
from sipblas.kernels.common.types cimport FLOAT32, Size, ceil_div, round_up
from sipblas.kernels.nn.table cimport IDENTITY, SIGMOID_GATE, Sums
from sipblas._blocks._steps cimport (MOST_LANES, SPANS_PER_THREAD, Grid, Layer, Linear, Spans,
                                     Tiling, Workspace, apply_layer, chunk_width, grid_of, in_place,
                                     kernels, pack_inner, pack_positions, positions_of, span_at,
                                     spans_for, take, tiling_for, workspace_of, write_output)
from sipblas._blocks.attention._heads cimport (Keys, bias_at, choose_keys, head_of, in_lanes,
                                               kernels_for, project_to_lanes, query_block,
                                               take_keys)

from sipblas._blocks._arrays import dense, readable, writable
from sipblas._blocks._workspace import reused

cnp.import_array()

cdef struct Job:
    void *loop  # a LineLoop
    Grid x, out
    const float *mask
    float *bias
    # The loop at hand takes the lines from `first` on, and does one of two things or both.
    Size first
    Spans spans
    bint projects, attends
    # Lines that threads share have their keys here and then their values, each in so many floats.
    float *shared
    Size shared_floats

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

    def run(self, x, mask, cnp.ndarray bias, update, bint adds, int workers):
        """Attend along the second axis of `x` and `update`, and the last of `mask`."""
        if not x.size:
            return
        cdef cnp.ndarray source = readable(x), kept = dense(mask)
        cdef Job job
        job.loop, job.x, job.mask = <void *>self, grid_of(source), <float *>kept.data
        job.bias = <float *>(bias.data if bias is not None else NULL)
        # A position passes five layers, and two products with each key that it meets.
        cdef double depth = 5 * self.tiling.channels + 2 * self.keys_met(job.x.length)
        cdef double cycles = product_cycles(depth * self.tiling.inner * job.x.lines * job.x.length)
        cdef Size threads = thread_count(workers, cycles), lines = job.x.lines, whole = lines
        # A last round of whole lines would leave threads idle.
        if lines < SPANS_PER_THREAD * threads and job.x.length > common.lanes and self.can_share():
            whole -= lines % threads
        job.first, job.spans = 0, Spans(job.x.length, 1)
        job.shared = NULL
        job.projects = job.attends = True
        with writable(update) as out:
            job.out = grid_of(out, adds)
            self.run_loop(&job, whole, workers, cycles * whole / lines)
            if whole < lines:
                job.first = whole
                self.share_lines(&job, lines - whole, workers, cycles * (lines - whole) / lines)

    cdef int run_loop(self, const Job *job, Size lines, int workers, double cycles) except -1:
        return run_tasks(run_span, job, lines * job.spans.parts, workers,
                         <Size>self.line_of(job, job.first, NULL).end, cycles)

    cdef int share_lines(self, Job *job, Size lines, int workers, double cycles) except -1:
        """The threads project all the keys, and only then attend to them."""
        cdef Size length = job.x.length
        job.shared_floats = round_up(length * self.key_heads * self.width, MOST_LANES) + MOST_LANES
        cdef cnp.ndarray shared = reused("keys", (lines, 2, job.shared_floats), dtype_of(FLOAT32))
        job.shared, job.projects, job.attends = <float *>shared.data, True, False
        job.spans = spans_for(lines, length, self.tiling.engine.mr, workers, cycles)
        self.run_loop(job, lines, workers, cycles)
        job.projects, job.attends = False, True
        job.spans = spans_for(lines, length, query_block, workers, cycles)
        # One vector of queries is slower than a block of them, but not than an idle thread.
        if lines * job.spans.parts < thread_count(workers, cycles):
            job.spans = Spans(common.lanes, ceil_div(length, common.lanes))
        return self.run_loop(job, lines, workers, cycles)

    # Each kind of attention has its own form of the next six.
    cdef void choose(self, Line *line) noexcept nogil:
        choose_keys(&line.keys, line.job.mask + line.index * line.length, line.length, self.inf)

    cdef void project_tile(self, Line *line, Size start, Size count) noexcept nogil:
        """The input tile holds so many keys, from `start` on."""
        project_heads(line, &self.value, start, count, line.keys.values)
        project_heads(line, &self.key, start, count, line.keys.keys)

    cdef void finish_keys(self, Line *line) noexcept nogil:
        pass

    cdef bint can_share(self) noexcept:
        return True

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
        line.keys = take_keys(&line.end, self.kernels, line.length,
                              0 if job.shared else self.key_heads, self.width)
        if job.shared:
            line.keys.keys = job.shared + 2 * (index - job.first) * job.shared_floats
            line.keys.values = line.keys.keys + job.shared_floats
        line.queries = <float *>take(&line.end, tile_bytes)
        line.head = <float *>take(&line.end, self.width * query_block * sizeof(float))
        line.attended = Sums(<float *>take(&line.end, tile_bytes), self.tiling.inner, NULL)
        return line

    cdef void project_span(self, Line *line, Size start, Size end) noexcept nogil:
        cdef Size count
        while start < end and carry_on():
            count = min(end - start, self.tiling.tile)
            pack_positions(&line.space, &line.space.input, positions_of(&line.job.x, line.index, 0),
                           count, line.keys.indices + start)
            self.project_tile(line, start, count)
            start += count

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

    cdef void attend_span(self, Line *line, Size start, Size end) noexcept nogil:
        cdef const Workspace *space = &line.space
        cdef Size count
        while start < end and carry_on():
            count = min(end - start, self.tiling.tile)
            pack_positions(space, &space.input, positions_of(&line.job.x, line.index, start), count)
            self.attend_tile(line, start, count)
            gate_tile(space, &self.gate, line.attended, count)
            write_output(space, &self.output, NULL, count, NULL, &line.job.out, line.index, start)
            start += count

    cdef void run_task(self, const Job *job, Size task, char *scratch) noexcept nogil:
        cdef Size index, start, end
        index, start, end = span_at(job.spans, task, job.x.length)
        cdef Line line = self.line_of(job, job.first + index, scratch)
        self.choose(&line)
        if job.projects:
            self.project_span(&line, start, min(end, line.keys.count))
        if job.attends and carry_on():
            self.finish_keys(&line)
            self.attend_span(&line, start, end)


cdef void run_span(const void *job, Size index, char *scratch) noexcept nogil:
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

    cdef void attend_tile(self, Line *line, Size start, Size count) noexcept nogil:
        cdef Size block_stride = query_block * self.tiling.inner * sizeof(float)
        # Stale bytes in the last block's spare lanes could be slow, or overflow.
        if count % query_block:
            memset(<char *>line.queries + count // query_block * block_stride, 0, block_stride)
        project_to_lanes(&line.space, &self.query, count, in_lanes(line.queries), block_stride)
        self.run_heads(self.kernels.attend, line, start, count)


cdef class Averaging(LineLoop):
    """The bias holds finished weights, and the mask's one row is 0 for the hidden keys."""

    cdef void choose(self, Line *line) noexcept nogil:
        cdef Size i
        line.keys.count = line.length
        for i in range(line.length):
            line.keys.indices[i] = i

    cdef void project_tile(self, Line *line, Size start, Size count) noexcept nogil:
        cdef Size i, head
        cdef float *values
        project_heads(line, &self.value, start, count, line.keys.values)
        # A weight of 0 would not hide a NaN. The layer norm has spread any to all channels.
        for i in range(start, start + count):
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

    cdef bint can_share(self) noexcept:
        """The mean is summed in one order, whatever the threads."""
        return False

    cdef void choose(self, Line *line) noexcept nogil:
        """The first row of `attended` holds the queries, and then the result for all positions."""
        LineLoop.choose(self, line)
        memset(line.attended.data, 0, self.tiling.inner * sizeof(float))

    cdef void project_tile(self, Line *line, Size start, Size count) noexcept nogil:
        LineLoop.project_tile(self, line, start, count)
        self.add_queries(line, line.job.mask + line.index * line.length, start, count)

    cdef void finish_keys(self, Line *line) noexcept nogil:
        cdef const float *mask = line.job.mask + line.index * line.length
        cdef Size i
        cdef float total = 0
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

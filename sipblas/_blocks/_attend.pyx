"""The loops of attention along lines of positions.

A bias is float32 of shape (heads, blocks of queries, keys, queries in a block), and is zero past
the last query. A mask is contiguous float32, with a row for each line.
"""

cimport numpy as cnp
from libc.math cimport isfinite, logf
from libc.string cimport memset

from sipblas._gemm._panels cimport engine_for, engines
from sipblas._machine._threads cimport carry_on, run_tasks, thread_count
from sipblas._machine._tiers cimport common
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, ceil_div, round_up
from sipblas.kernels.gemm.table cimport HEAD_STEP, Engine, Head
from sipblas.kernels.nn.table cimport IDENTITY, NO_NORM, SIGMOID_GATE, Sums
from sipblas._blocks._steps cimport (Desk, Grid, Layer, Linear, Plan, apply_layer, chunk_width,
                                     grid_of, in_place, kernels, pack_inner, pack_positions,
                                     plan_for, positions_of, read_positions, set_desk, take,
                                     write_output)

cnp.import_array()

cdef struct Keys:
    Size count
    Size *places
    float *offsets
    # For each head, `width` floats for each key.
    float *keys
    float *values
    char *scratch  # the engine's

cdef struct Job:
    Plan plan
    Grid x, out
    Size heads, key_heads, width, parts
    const float *mask
    float *bias
    float inf, count_epsilon
    bint pools  # one query for each head and line, from the mean of the positions
    # Without a query, the bias holds the finished weights.
    const Linear *query
    const Linear *key
    const Linear *value
    const Linear *gate
    const Linear *output

cdef struct Room:
    Desk desk
    Keys keys
    float *queries  # for each block of a tile, a row for each channel
    float *head  # one head's results for one block
    Sums attended
    char *end

cdef struct CoreJob:
    const Engine *engine
    Grid q, k, v, out  # of the first line, with a line for each head
    Size q_stride, k_stride, v_stride, out_stride, channels
    const float *mask
    const float *bias
    float scale, inf
    # If not NULL, for each query: the logarithm of the softmax's sum, and its largest logit.
    float *log_sums
    float *largest


cdef inline Size block() noexcept nogil:
    return engines.query_block


cdef void take_keys(Keys *keys, char **scratch, Size length, Size heads, Size width,
                    const Engine *engine) noexcept nogil:
    keys.scratch = take(scratch, engine.head_scratch(width))
    keys.places = <Size *>take(scratch, length * sizeof(Size))
    keys.offsets = <float *>take(scratch, length * sizeof(float))
    # A row is read as whole vectors.
    keys.keys = <float *>take(scratch, (length * heads * width + 16) * sizeof(float))
    keys.values = <float *>take(scratch, (length * heads * width + 16) * sizeof(float))


cdef void choose_keys(Keys *keys, const float *mask, Size length, float inf,
                      bint all) noexcept nogil:
    """Those that the mask keeps. If it keeps none, the models attend to all of them."""
    cdef Size i
    keys.count = 0
    for i in range(length):
        if all or mask[i] != 0:
            keys.places[keys.count] = i
            keys.offsets[keys.count] = 0 if mask[i] == 1 else inf * (mask[i] - 1)
            keys.count += 1
    if keys.count == 0 and not all:
        choose_keys(keys, mask, length, inf, True)


cdef inline Head head_of(const Keys *keys, Size head, Size width, float *out) noexcept nogil:
    cdef Size at = head * keys.count * width
    return Head(NULL, 1, keys.keys + at, keys.values + at, NULL, keys.places, keys.offsets, 0,
                keys.count, width, out, keys.scratch, NULL)


cdef inline Rows block_rows(float *data) noexcept nogil:
    return Rows(<char *>data, block() * sizeof(float), FLOAT32)


cdef inline float *bias_at(const float *bias, Size head, Size query, Size queries,
                           Size keys) noexcept nogil:
    return <float *>bias + (head * ceil_div(queries, block()) + query // block()) * keys * block()


# The bias from a pair representation.

cdef void project_bias(const void *shared, Size key, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.x.length, start = 0, count, first, query
    cdef Rows to = Rows(NULL, round_up(n, block()) * job.x.lines * sizeof(float), FLOAT32)
    cdef Sums sums
    cdef Desk desk
    set_desk(&desk, &job.plan, scratch)
    while start < n:
        count, first = min(n - start, job.plan.tile), 0
        pack_positions(&desk, &desk.input, positions_of(&job.x, key, start), count,
                       job.plan.epsilon)
        while first < job.output.weights.rows:
            sums, query = apply_layer(&desk, job.output, &desk.input, count, first, desk.values), 0
            while query < count:
                to.data = <char *>(bias_at(job.bias, first, start + query, n, job.x.lines)
                                   + key * block())
                kernels.write_projection(
                    sums.data + query * sums.pitch, sums.pitch, min(count - query, block()),
                    chunk_width(&job.plan, job.output, first), sums.bias, NULL, to,
                )
                query += block()
            first += job.plan.chunk
        start += count


def pair_bias(cnp.ndarray pair, Layer layer, float epsilon, cnp.ndarray bias, int workers):
    """`pair` has a line for each key, and in it a position for each query."""
    cdef Job job
    cdef Desk desk
    job.plan, job.x = plan_for(layer, 1, epsilon, block()), grid_of(pair)
    job.output, job.bias = &layer.linear, <float *>bias.data
    set_desk(&desk, &job.plan, NULL)
    cdef double cycles = 32.0 * cnp.PyArray_SIZE(pair) / common.lanes
    run_tasks(project_bias, &job, job.x.lines, thread_count(workers, cycles), <Size>desk.rest,
              cycles)


# Whole blocks.

cdef void set_room(Room *room, const Job *job, char *scratch) noexcept nogil:
    cdef Size tile_bytes = job.plan.tile * job.plan.inner * sizeof(float)
    set_desk(&room.desk, &job.plan, scratch)
    scratch = room.desk.rest
    take_keys(&room.keys, &scratch, job.x.length, job.key_heads, job.width, job.plan.engine)
    room.queries = <float *>take(&scratch, tile_bytes)
    room.head = <float *>take(&scratch, job.width * block() * sizeof(float))
    room.attended = Sums(<float *>take(&scratch, tile_bytes), job.plan.inner, NULL)
    room.end = scratch


cdef void project_heads(const Job *job, const Room *room, const Linear *layer, Size start,
                        Size count, float *to) noexcept nogil:
    """Apply a layer to a tile of keys, and store each head's channels apart."""
    cdef Size first = 0, channel, end, width
    cdef Sums sums
    cdef float *place
    while first < layer.weights.rows:
        sums = apply_layer(&room.desk, layer, &room.desk.input, count, first, room.desk.values)
        channel, end = first, first + chunk_width(&job.plan, layer, first)
        while channel < end:
            width = min(job.width - channel % job.width, end - channel)
            place = to + (channel // job.width * room.keys.count + start) * job.width
            kernels.activate(IDENTITY, sums, sums, count, width, NULL,
                             in_place(Sums(place + channel % job.width, job.width, NULL)))
            sums.data, sums.bias, channel = sums.data + width, sums.bias + width, channel + width
        first = end


cdef void add_queries(const Job *job, const Room *room, const float *mask, Size start,
                      Size count) noexcept nogil:
    """Add up a tile's masked queries, in the first row of `attended`."""
    cdef Size first = 0, i, j
    cdef Sums sums
    cdef float weight
    while first < job.plan.inner:
        sums = apply_layer(&room.desk, job.query, &room.desk.input, count, first, room.desk.values)
        for i in range(count):
            weight = mask[room.keys.places[start + i]]
            for j in range(chunk_width(&job.plan, job.query, first) if weight else 0):
                room.attended.data[first + j] += weight * (sums.data[i * sums.pitch + j]
                                                           + sums.bias[j])
        first += job.plan.chunk


cdef void project_keys(const Job *job, Room *room, Size line, const float *mask) noexcept nogil:
    cdef Keys *keys = &room.keys
    cdef Size start = 0, count
    choose_keys(keys, mask, job.x.length, job.inf, not job.query)
    memset(room.attended.data, 0, job.plan.inner * sizeof(float))
    while start < keys.count and carry_on():
        count = min(keys.count - start, job.plan.tile)
        pack_positions(&room.desk, &room.desk.input, positions_of(&job.x, line, 0), count,
                       job.plan.epsilon, keys.places + start)
        project_heads(job, room, job.value, start, count, keys.values)
        if job.query:
            project_heads(job, room, job.key, start, count, keys.keys)
        if job.pools:
            add_queries(job, room, mask, start, count)
        start += count


cdef void clear_hidden_values(const Job *job, const Keys *keys, const float *mask) noexcept nogil:
    """A weight of 0 would not hide a NaN. The layer norm has spread any to all channels."""
    cdef Size i, head
    cdef float *values
    for i in range(keys.count):
        for head in range(job.heads if mask[i] == 0 else 0):
            values = keys.values + (head * keys.count + i) * job.width
            if not isfinite(values[0]):
                memset(values, 0, job.width * sizeof(float))


cdef void attend_pooled(const Job *job, Room *room, const float *mask) noexcept nogil:
    """The heads share their keys, so each is a query. All positions get the one result."""
    cdef Head head = head_of(&room.keys, 0, job.width, room.head)
    cdef Size i, first = 0
    cdef float total = 0
    cdef float *row = room.attended.data
    for i in range(job.x.length):
        total += mask[i]
    for i in range(job.plan.inner):
        row[i] /= total + job.count_epsilon
    memset(room.queries, 0, job.width * block() * sizeof(float))
    while first < job.heads:
        head.queries, head.query_count = room.queries, min(job.heads - first, block())
        kernels.write_projection(row + first * job.width, job.width, head.query_count, job.width,
                                 NULL, NULL, block_rows(room.queries))
        job.plan.engine.attend(head)
        kernels.read_transposed(block_rows(room.head), job.width, head.query_count,
                                row + first * job.width, job.width)
        first += block()
    room.attended.pitch = 0


cdef void project_queries(const Job *job, const Room *room, Size count) noexcept nogil:
    cdef Size inner = job.plan.inner, first = 0, query
    cdef Sums sums
    if count % block():
        memset(
            room.queries + count // block() * block() * inner, 0, block() * inner * sizeof(float)
        )
    while first < inner:
        sums = apply_layer(&room.desk, job.query, &room.desk.input, count, first, room.desk.values)
        query = 0
        while query < count:
            kernels.write_projection(
                sums.data + query * sums.pitch, sums.pitch, min(count - query, block()),
                chunk_width(&job.plan, job.query, first), sums.bias, NULL,
                block_rows(room.queries + query * inner + first * block()),
            )
            query += block()
        first += job.plan.chunk


cdef void attend_tile(const Job *job, const Room *room, Size start, Size count) noexcept nogil:
    cdef Size inner = job.plan.inner, n = job.x.length, index, query
    cdef Head head
    if job.query:
        project_queries(job, room, count)
    for index in range(job.heads):
        head, query = head_of(&room.keys, index, job.width, room.head), 0
        while query < count:
            head.query_count = min(count - query, block())
            if job.query:
                head.queries = room.queries + query * inner + index * job.width * block()
            if job.bias:
                head.bias = bias_at(job.bias, index, start + query, n, n)
            job.plan.engine.attend(head)
            kernels.read_transposed(block_rows(room.head), job.width, head.query_count,
                                    room.attended.data + query * inner + index * job.width, inner)
            query += block()


cdef void gate_tile(const Job *job, const Room *room, Size count) noexcept nogil:
    cdef Size first = 0, width
    cdef Sums gates, attended = room.attended
    while first < job.plan.inner:
        width = chunk_width(&job.plan, job.gate, first)
        gates = apply_layer(&room.desk, job.gate, &room.desk.input, count, first, room.desk.gates)
        kernels.activate(SIGMOID_GATE, attended, gates, count, width, NULL, in_place(gates))
        pack_inner(&room.desk, gates, count, first, width)
        attended.data += width
        first += width


cdef void attend_line(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n = job.x.length, line = index // job.parts, count
    cdef Size start = index % job.parts * job.plan.tile
    cdef const float *mask = job.mask + (line * n if job.query else 0)
    cdef Room room
    set_room(&room, job, scratch)
    project_keys(job, &room, line, mask)
    if not carry_on():
        return
    if job.pools:
        attend_pooled(job, &room, mask)
    elif not job.query:
        clear_hidden_values(job, &room.keys, mask)
    while start < n and carry_on():
        count = min(n - start, job.plan.tile)
        pack_positions(&room.desk, &room.desk.input, positions_of(&job.x, line, start), count,
                       job.plan.epsilon)
        if not job.pools:
            attend_tile(job, &room, start, count)
        gate_tile(job, &room, count)
        write_output(&room.desk, job.output, NULL, count, NULL, positions_of(&job.out, line, start))
        start += job.parts * job.plan.tile


cdef inline const Linear *linear_of(Layer layer) noexcept:
    return &layer.linear if layer is not None else NULL


def gated_attention(cnp.ndarray x, cnp.ndarray mask, cnp.ndarray bias, layers, Size heads,
                    float epsilon, float inf, count_epsilon, cnp.ndarray out, int workers):
    """`layers` are the query, key, value, gate and output.

    With a `count_epsilon` it is global attention. Without a query and key, the bias holds the
    finished weights, and the mask has one row, which is 0 for the keys that are hidden.
    """
    cdef Layer query, key, value, gate, output
    query, key, value, gate, output = layers
    cdef Job job
    cdef Room room
    cdef Size inner = gate.linear.weights.rows
    job.plan, job.x, job.out = plan_for(gate, inner, epsilon, block()), grid_of(x), grid_of(out)
    job.pools, job.count_epsilon = count_epsilon is not None, count_epsilon or 0
    job.heads, job.key_heads, job.width = heads, 1 if job.pools else heads, inner // heads
    job.mask, job.inf = <float *>mask.data, inf
    job.bias = <float *>(bias.data if bias is not None else NULL)
    job.query, job.key, job.value = linear_of(query), linear_of(key), linear_of(value)
    job.gate, job.output = linear_of(gate), linear_of(output)
    cdef double cycles = (2.5 * job.plan.channels + job.x.length * (not job.pools)) * inner
    cycles *= <double>job.x.lines * job.x.length / common.lanes
    cdef int threads = thread_count(workers, cycles)
    # Threads that share a line each project all its keys.
    job.parts = min(ceil_div(threads, job.x.lines), ceil_div(job.x.length, job.plan.tile))
    set_room(&room, &job, NULL)
    run_tasks(attend_line, &job, job.x.lines * job.parts, threads, <Size>room.end, cycles)


# The core alone.

cdef void attend_head(const void *shared, Size task, char *scratch) noexcept nogil:
    cdef const CoreJob *job = <const CoreJob *>shared
    cdef Size line = task // job.q.lines, index = task % job.q.lines, query = 0, i
    cdef Size width = round_up(job.channels, HEAD_STEP)
    cdef Size size = (width * block() + 16) * sizeof(float)
    cdef Grid q = job.q, k = job.k, v = job.v, out = job.out
    q.data, k.data = q.data + line * job.q_stride, k.data + line * job.k_stride
    v.data, out.data = v.data + line * job.v_stride, out.data + line * job.out_stride
    cdef Keys keys
    take_keys(&keys, &scratch, k.length, 1, width, job.engine)
    cdef Sums rows = Sums(<float *>take(&scratch, size), width, NULL)
    cdef float *queries = <float *>take(&scratch, size)
    cdef float *softmax = <float *>take(&scratch, 2 * block() * sizeof(float))
    choose_keys(&keys, job.mask + line * k.length, k.length, job.inf, False)
    read_positions(positions_of(&k, index, 0), keys.places, 0, keys.count, job.channels, NO_NORM,
                   keys.keys, width)
    read_positions(positions_of(&v, index, 0), keys.places, 0, keys.count, job.channels, NO_NORM,
                   keys.values, width)
    cdef Head head = head_of(&keys, 0, width, <float *>scratch)
    head.queries = <float *>memset(queries, 0, size)
    head.scale, head.softmax = job.scale, softmax
    while query < q.length and carry_on():
        head.query_count = min(q.length - query, block())
        head.bias = bias_at(job.bias, index, query, q.length, k.length)
        read_positions(positions_of(&q, index, query), NULL, 0, head.query_count, job.channels,
                       NO_NORM, rows.data, width)
        kernels.write_projection(rows.data, width, head.query_count, width, NULL, NULL,
                                 block_rows(queries))
        job.engine.attend(head)
        for i in range(head.query_count if job.largest else 0):
            job.largest[task * q.length + query + i] = softmax[i]
            job.log_sums[task * q.length + query + i] = softmax[i] + logf(softmax[block() + i])
        kernels.read_transposed(block_rows(head.out), width, head.query_count, rows.data, width)
        kernels.activate(IDENTITY, rows, rows, head.query_count, job.channels, NULL,
                         positions_of(&out, index, query))
        query += block()


def attention(cnp.ndarray q, cnp.ndarray k, cnp.ndarray v, cnp.ndarray bias, cnp.ndarray mask,
              float scale, float inf, bint bfloat16, cnp.ndarray out, int workers,
              cnp.ndarray log_sums=None, cnp.ndarray largest=None):
    """`q`, `k`, `v` and `out` are (lines, heads, positions, contiguous channels).

    The last two are contiguous float32 without the channels.
    """
    cdef CoreJob job = CoreJob(
        engine_for(bfloat16), grid_of(q[0]), grid_of(k[0]), grid_of(v[0]), grid_of(out[0]),
        q.strides[0], k.strides[0], v.strides[0], out.strides[0], q.shape[3], <float *>mask.data,
        <float *>bias.data, scale, inf, NULL, NULL,
    )
    if largest is not None:
        job.log_sums, job.largest = <float *>log_sums.data, <float *>largest.data
    cdef Size width = round_up(job.channels, HEAD_STEP)
    cdef char *scratch = NULL
    cdef Keys keys
    take_keys(&keys, &scratch, job.k.length, 1, width, job.engine)
    cdef double cycles = <double>cnp.PyArray_SIZE(q) * job.k.length / common.lanes
    run_tasks(attend_head, &job, q.shape[0] * q.shape[1], thread_count(workers, cycles),
              <Size>scratch + 4 * (width * block() + 32) * sizeof(float), cycles)

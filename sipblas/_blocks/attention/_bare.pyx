"""Bare attention: the queries, keys and values are given, and no layer comes before or after."""

cimport numpy as cnp
from libc.math cimport logf
from libc.string cimport memset

from sipblas._gemm._panels cimport product_cycles
from sipblas._machine._threads cimport carry_on, run_tasks
from sipblas.kernels.attention.table cimport HEAD_STEP, Head, Kernels
from sipblas.kernels.common.types cimport Size, round_up
from sipblas.kernels.nn.table cimport IDENTITY, NO_NORM, Sums
from sipblas._blocks._steps cimport (MOST_LANES, Grid, Spans, grid_of, kernels, positions_of,
                                     read_positions, span_at, spans_for, take)
from sipblas._blocks.attention._heads cimport (Keys, bias_at, choose_keys, head_of, in_lanes,
                                               kernels_for, query_block, take_keys)

from sipblas._blocks._arrays import dense, pieces, readable, writable
from sipblas._blocks.attention._bias import blocked_bias

cnp.import_array()

# Adding this to a logit rounds the logit away, and so replaces it.
cdef float REPLACING_INF = 1e30

cdef enum:
    QUERIES, KEYS, VALUES, OUT, BIAS, MASK, OPERANDS

# An operand's first line, and how its lines lie along their two axes.
cdef struct Lines:
    char *data
    Size strides[2]

cdef struct Job:
    const Kernels *kernels
    Lines lines[OPERANDS]
    Grid grids[BIAS]  # with a line for each head
    Size across, channels
    Spans spans
    Size block_bytes  # of each buffer for a block of queries
    float scale, inf
    # Each query may also give the logarithm of its softmax's sum, and its largest logit.
    float *log_sums
    float *largest


cdef inline char *line_of(const Job *job, int operand, Size line) noexcept nogil:
    cdef const Lines *lines = &job.lines[operand]
    return lines.data + line // job.across * lines.strides[0] + line % job.across * lines.strides[1]


cdef void attend_head(const void *shared, Size task, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Grid q = job.grids[QUERIES], k = job.grids[KEYS], v = job.grids[VALUES]
    cdef Grid out = job.grids[OUT]
    cdef Size width = round_up(job.channels, HEAD_STEP), number, query, end, i, at
    number, query, end = span_at(job.spans, task, q.length)
    cdef Size line = number // q.lines, index = number % q.lines
    q.data, k.data = line_of(job, QUERIES, line), line_of(job, KEYS, line)
    v.data, out.data = line_of(job, VALUES, line), line_of(job, OUT, line)
    cdef Keys keys = take_keys(&scratch, job.kernels, k.length, 1, width)
    choose_keys(&keys, <float *>line_of(job, MASK, line), k.length, job.inf)
    read_positions(positions_of(&k, index, 0), keys.indices, 0, keys.count, job.channels, NO_NORM,
                   keys.keys, width)
    read_positions(positions_of(&v, index, 0), keys.indices, 0, keys.count, job.channels, NO_NORM,
                   keys.values, width)
    cdef Sums rows = Sums(<float *>take(&scratch, job.block_bytes), width, NULL)
    cdef Head head = head_of(&keys, 0, <float *>take(&scratch, job.block_bytes))
    head.queries = <float *>memset(take(&scratch, job.block_bytes), 0, job.block_bytes)
    head.scale, head.softmax = job.scale, <float *>scratch
    while query < end and carry_on():
        head.query_count = min(end - query, query_block)
        head.bias = bias_at(<float *>line_of(job, BIAS, line), index, query, q.length, k.length)
        read_positions(positions_of(&q, index, query), NULL, 0, head.query_count, job.channels,
                       NO_NORM, rows.data, width)
        kernels.write_projection(rows.data, width, head.query_count, width, NULL, NULL,
                                 in_lanes(head.queries))
        job.kernels.attend(&head)
        for i in range(head.query_count if job.largest else 0):
            at = number * q.length + query + i
            job.largest[at] = head.softmax[i]
            job.log_sums[at] = head.softmax[i] + logf(head.softmax[query_block + i])
        kernels.read_transposed(in_lanes(head.out), width, head.query_count, rows.data, width)
        kernels.activate(IDENTITY, rows, rows, head.query_count, job.channels, NULL,
                         positions_of(&out, index, query))
        query += query_block


def attend(inputs, results, float scale, bint bfloat16, int workers):
    """The queries, keys, values and first result are (lines, heads, positions, channels).

    The bias has a matrix for each head, and the mask a row for each line. Any further results are
    contiguous float32.
    """
    q, k, v, bias, mask = inputs
    bias, mask = blocked_bias(bias, workers), dense(mask)
    for index in pieces(2, q, k, v, results[0]):
        logits = [each[index] for each in results[1:]]
        with writable(results[0][index]) as out:
            attend_lines([*[readable(each[index])[None] for each in (q, k, v)], out[None],
                          bias[None, None, index[1]], mask[None, index[0]]],
                         scale, REPLACING_INF, bfloat16, workers, *logits)


def attend_lines(operands, float scale, float inf, bint bfloat16, int workers,
                 cnp.ndarray log_sums=None, cnp.ndarray largest=None):
    """Take queries, keys, values, the result, a blocked bias and a float32 mask as they lie.

    Each starts with two axes of lines, where a length of 1 is broadcast.
    """
    cdef cnp.ndarray q = operands[QUERIES], array
    cdef Size width = round_up(q.shape[4], HEAD_STEP), heads = q.shape[0] * q.shape[1] * q.shape[2]
    cdef Job job
    cdef int i, axis
    for i in range(OPERANDS):
        array = operands[i]
        job.lines[i].data = array.data
        for axis in range(2):
            job.lines[i].strides[axis] = array.strides[axis] if array.shape[axis] > 1 else 0
        if i < BIAS:
            job.grids[i] = grid_of(array[0, 0])
    job.kernels, job.across, job.channels = kernels_for(bfloat16), q.shape[1], q.shape[4]
    job.block_bytes = (width * query_block + MOST_LANES) * sizeof(float)
    job.scale, job.inf = scale, inf
    job.log_sums = job.largest = NULL
    if largest is not None:
        job.log_sums, job.largest = <float *>log_sums.data, <float *>largest.data
    cdef Size keys = job.grids[KEYS].length
    cdef char *scratch = NULL
    take_keys(&scratch, job.kernels, keys, 1, width)
    cdef double cycles = 2 * product_cycles(<double>cnp.PyArray_SIZE(q) * keys)
    job.spans = spans_for(heads, q.shape[3], query_block, workers, cycles)
    run_tasks(attend_head, &job, heads * job.spans.parts, workers,
              <Size>scratch + 4 * job.block_bytes, cycles)

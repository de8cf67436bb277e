"""Bare attention: the queries, keys and values are given, and no layer comes before or after."""

cimport numpy as cnp
from libc.math cimport logf
from libc.string cimport memset

from sipblas._gemm._panels cimport product_cycles
from sipblas._machine._threads cimport carry_on, run_tasks
from sipblas.kernels.attention.table cimport HEAD_STEP, Head, Kernels
from sipblas.kernels.common.types cimport Size, round_up
from sipblas.kernels.nn.table cimport IDENTITY, NO_NORM, Sums
from sipblas._blocks._steps cimport (MOST_LANES, Grid, grid_of, kernels, positions_of,
                                     read_positions, take)
from sipblas._blocks.attention._heads cimport (Keys, bias_at, choose_keys, head_of, in_lanes,
                                               kernels_for, query_block, take_keys)

from sipblas._blocks._arrays import dense, pieces, readable, writable
from sipblas._blocks.attention._bias import blocked_bias

cnp.import_array()

# Adding this to a logit rounds the logit away, and so replaces it.
cdef float REPLACING_INF = 1e30

cdef struct Job:
    const Kernels *kernels
    Grid q, k, v, out  # of the first line, with a line for each head
    Size q_stride, k_stride, v_stride, out_stride, channels
    Size block_bytes  # of each buffer for a block of queries
    const float *mask
    float *bias
    float scale
    # Each query may also give the logarithm of its softmax's sum, and its largest logit.
    float *log_sums
    float *largest


cdef void attend_head(const void *shared, Size task, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size line = task // job.q.lines, index = task % job.q.lines, query = 0, i, at
    cdef Size width = round_up(job.channels, HEAD_STEP)
    cdef Grid q = job.q, k = job.k, v = job.v, out = job.out
    q.data, k.data = q.data + line * job.q_stride, k.data + line * job.k_stride
    v.data, out.data = v.data + line * job.v_stride, out.data + line * job.out_stride
    cdef Keys keys = take_keys(&scratch, job.kernels, k.length, 1, width)
    choose_keys(&keys, job.mask + line * k.length, k.length, REPLACING_INF)
    read_positions(positions_of(&k, index, 0), keys.indices, 0, keys.count, job.channels, NO_NORM,
                   keys.keys, width)
    read_positions(positions_of(&v, index, 0), keys.indices, 0, keys.count, job.channels, NO_NORM,
                   keys.values, width)
    cdef Sums rows = Sums(<float *>take(&scratch, job.block_bytes), width, NULL)
    cdef Head head = head_of(&keys, 0, <float *>take(&scratch, job.block_bytes))
    head.queries = <float *>memset(take(&scratch, job.block_bytes), 0, job.block_bytes)
    head.scale, head.softmax = job.scale, <float *>scratch
    while query < q.length and carry_on():
        head.query_count = min(q.length - query, query_block)
        head.bias = bias_at(job.bias, index, query, q.length, k.length)
        read_positions(positions_of(&q, index, query), NULL, 0, head.query_count, job.channels,
                       NO_NORM, rows.data, width)
        kernels.write_projection(rows.data, width, head.query_count, width, NULL, NULL,
                                 in_lanes(head.queries))
        job.kernels.attend(&head)
        for i in range(head.query_count if job.largest else 0):
            at = task * q.length + query + i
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
    bias, mask = blocked_bias(bias), dense(mask)
    for index in pieces(2, q, k, v, results[0]):
        logits = [each[index] for each in results[1:]] or [None, None]
        with writable(results[0][index]) as out:
            attend_piece(readable(q[index]), readable(k[index]), readable(v[index]), bias[index[1]],
                         mask[index[0]], scale, bfloat16, out, workers, logits[0], logits[1])


cdef attend_piece(cnp.ndarray q, cnp.ndarray k, cnp.ndarray v, cnp.ndarray bias, cnp.ndarray mask,
                  float scale, bint bfloat16, cnp.ndarray out, int workers, cnp.ndarray log_sums,
                  cnp.ndarray largest):
    cdef Size width = round_up(q.shape[3], HEAD_STEP)
    cdef Job job = Job(
        kernels_for(bfloat16), grid_of(q[0]), grid_of(k[0]), grid_of(v[0]), grid_of(out[0]),
        q.strides[0], k.strides[0], v.strides[0], out.strides[0], q.shape[3],
        (width * query_block + MOST_LANES) * sizeof(float), <float *>mask.data, <float *>bias.data,
        scale, NULL, NULL,
    )
    if largest is not None:
        job.log_sums, job.largest = <float *>log_sums.data, <float *>largest.data
    cdef char *scratch = NULL
    take_keys(&scratch, job.kernels, job.k.length, 1, width)
    cdef double cycles = 2 * product_cycles(<double>cnp.PyArray_SIZE(q) * job.k.length)
    run_tasks(attend_head, &job, q.shape[0] * q.shape[1], workers,
              <Size>scratch + 4 * job.block_bytes, cycles)

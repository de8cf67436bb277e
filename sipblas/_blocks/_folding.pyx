"""Packs a linear layer with the layer norm before it folded in, and makes no other copy of it."""

import numpy as np

cimport numpy as cnp

from sipblas._gemm._panels cimport Matrix, Packed, panels_at
from sipblas._machine._threads cimport run_tasks
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.nn.table cimport PRODUCT, Sums
from sipblas._blocks._steps cimport Layer, in_place, kernels

cnp.import_array()

# A weight takes about so many cycles, most of them for the page faults of its new place.
cdef double WEIGHT_CYCLES = 3

cdef struct Job:
    Matrix to
    Sums matrix, scale
    const float *offset
    float *bias
    double factor


cdef double dot(const float *a, const float *b, Size n) noexcept nogil:
    cdef double first = 0, second = 0, third = 0, fourth = 0
    cdef Size i
    for i in range(0, n - 3, 4):
        first += <double>a[i] * b[i]
        second += <double>a[i + 1] * b[i + 1]
        third += <double>a[i + 2] * b[i + 2]
        fourth += <double>a[i + 3] * b[i + 3]
    for i in range(n - n % 4, n):
        first += <double>a[i] * b[i]
    return first + second + third + fourth


cdef void fold_panel(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size first = index * job.to.height, count = min(job.to.rows - first, job.to.height), i
    cdef Size k = job.to.k
    cdef Sums rows = Sums(job.matrix.data + first * k, k, NULL)
    cdef Sums scaled = Sums(<float *>scratch, k, NULL)
    cdef double offset
    kernels.activate(PRODUCT, rows, job.scale, count, k, NULL, in_place(scaled))
    job.to.engine.pack_right(in_place(scaled), count, k,
                             panels_at(job.to.panels, job.to.height, first, count))
    for i in range(count):
        offset = dot(rows.data + i * k, job.offset, k) if job.offset else 0
        job.bias[first + i] = job.factor * (job.bias[first + i] + offset)


def folded(cnp.ndarray matrix, bias, scale, cnp.ndarray offset, double factor, bint bfloat16,
           int workers):
    """The layer factor * (matrix @ (scale * x + offset) + bias), from contiguous float32.

    Each of the vectors may be None.
    """
    cdef Size rows = matrix.shape[0], k = matrix.shape[1]
    cdef Packed weights = Packed(rows, k, right=True, bfloat16=bfloat16)
    cdef cnp.ndarray biases = np.zeros(rows, np.float32) if bias is None else bias.copy()
    cdef cnp.ndarray scales = np.full(k, factor, np.float32)
    if scale is not None:
        scales *= scale
    cdef Job job = Job(weights.packed, Sums(<float *>matrix.data, k, NULL),
                       Sums(<float *>scales.data, 0, NULL),
                       <float *>(offset.data if offset is not None else NULL),
                       <float *>biases.data, factor)
    run_tasks(fold_panel, &job, job.to.panels.count, workers, job.to.height * k * sizeof(float),
              WEIGHT_CYCLES * rows * k)
    return Layer(weights, biases)

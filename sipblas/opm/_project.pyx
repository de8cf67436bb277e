"""Layer norm, both projections, bias, mask and transposition, in one pass over the activations."""

cimport numpy as cnp

from sipblas._arrays cimport format_of
from sipblas._kernels cimport FLOAT32, Rows, Size, ceil_div, round_up
from sipblas._threads cimport run_tasks, thread_count
from sipblas._tiers cimport kernels
from sipblas.opm._panels cimport Operand, Packed, lay_out, multiply, packed_bytes, row_range

cnp.import_array()


cdef extern from * nogil:
    void __builtin_prefetch(const void *, int write, int locality)

cdef enum:
    # Sequences in a block: a multiple of every tier's panel and vector.
    BLOCK = 48
    # Neighbouring residues are adjacent in the usual layout, so one task takes several.
    MAX_RESIDUES = 8
    MAX_TARGETS = 4

cdef struct Target:
    Rows rows  # the channels of residue 0
    Size residue_stride, itemsize, first_channel
    bint masked

cdef struct Job:
    const char *act
    Size sequence_stride, residue_stride, row_bytes
    int format
    const Size *sequences
    const Size *residues
    Size n_seq, n_res, c_i, residues_per_task
    const float *mask
    const float *bias
    Operand weights, block
    bint normalize, all_masked
    Target targets[MAX_TARGETS]
    int target_count
    Size row_pitch, sum_pitch


cdef bint any_nonzero(const float *values, Size n) noexcept nogil:
    cdef Size i
    for i in range(n):
        if values[i] != 0:
            return True
    return False


cdef void pack_activations(const Job *job, Size residue, Size first, Operand *block,
                           float *rows) noexcept nogil:
    cdef const char *column = job.act + job.residues[residue] * job.residue_stride
    cdef Size ahead = (job.residues[min(residue + 1, job.n_res - 1)] - job.residues[residue])
    cdef const char *row
    cdef Operand panel
    cdef Size index, i, line
    for index in range(block.panels.count):
        panel = row_range(block, index * block.height, block.height)
        for i in range(panel.rows):
            row = column + job.sequences[first + index * block.height + i] * job.sequence_stride
            kernels.read_activations(row, job.format, block.k, job.normalize,
                                     rows + i * job.row_pitch)
            # Sequences lie pages apart, where no hardware prefetcher follows.
            for line in range(0, job.row_bytes, 64):
                __builtin_prefetch(row + ahead * job.residue_stride + line, 0, 2)
        block.gemm.pack_left(Rows(<char *>rows, job.row_pitch * sizeof(float), FLOAT32),
                             panel.rows, block.k, panel.panels)


cdef void project_block(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size blocks = ceil_div(job.n_seq, BLOCK)
    cdef Size first = index % blocks * BLOCK, start = index // blocks * job.residues_per_task
    cdef Operand block = row_range(&job.block, 0, job.n_seq - first)
    block.panels.data = scratch
    cdef float *sums = <float *>(scratch + round_up(packed_bytes(&job.block), 64))
    cdef const float *mask
    cdef const Target *target
    cdef Rows rows
    cdef Size residue, i
    for residue in range(start, min(start + job.residues_per_task, job.n_res)):
        mask = job.mask + residue * job.n_seq + first
        # Under a mask of zeros the stale sums are never looked at.
        if not job.all_masked or any_nonzero(mask, block.rows):
            pack_activations(job, residue, first, &block, sums + BLOCK * job.sum_pitch)
            multiply(&block, &job.weights, sums, job.sum_pitch)
        for i in range(job.target_count):
            target = &job.targets[i]
            rows = target.rows
            rows.data += residue * target.residue_stride + first * target.itemsize
            kernels.write_projection(sums + target.first_channel, job.sum_pitch, block.rows,
                                     job.c_i, job.bias + target.first_channel,
                                     mask if target.masked else NULL, rows)


def project(cnp.ndarray act, cnp.ndarray sequences, cnp.ndarray residues, cnp.ndarray mask,
            Packed weights, cnp.ndarray bias, bint normalize, list targets, workers):
    """Project the listed sequences and residues of `act`, whose channels are contiguous.

    `mask` is contiguous float32, (residues, sequences). `targets` holds the masked left and right
    projections, then optionally the unmasked; each is (residues, c_i, contiguous sequences).
    """
    cdef Job job
    job.act, job.format = act.data, format_of(act)
    job.sequence_stride, job.residue_stride = act.strides[0], act.strides[1]
    job.row_bytes = act.shape[2] * cnp.PyArray_ITEMSIZE(act)
    job.sequences, job.n_seq = <Size *>sequences.data, sequences.shape[0]
    job.residues, job.n_res = <Size *>residues.data, residues.shape[0]
    job.mask, job.bias = <float *>mask.data, <float *>bias.data
    job.weights, job.normalize = weights.operand, normalize
    job.c_i = job.weights.rows // 2
    job.block = lay_out(job.weights.gemm, BLOCK, job.weights.k, False)
    job.row_pitch = round_up(job.weights.k, 16)
    job.sum_pitch = job.weights.panels.count * job.weights.height

    cdef cnp.ndarray array
    cdef int i
    job.target_count, job.all_masked = len(targets), len(targets) == 2
    for i in range(job.target_count):
        array = targets[i]
        job.targets[i] = Target(Rows(array.data, array.strides[1], format_of(array)),
                                array.strides[0], cnp.PyArray_ITEMSIZE(array), i % 2 * job.c_i,
                                i < 2)

    cdef Size blocks = ceil_div(job.n_seq, BLOCK)
    cdef int threads = thread_count(
        workers, <double>job.n_seq * job.n_res * job.row_pitch * job.sum_pitch / kernels.lanes
    )
    job.residues_per_task = max(min(blocks * job.n_res // (8 * threads), MAX_RESIDUES), 1)
    cdef Size floats = BLOCK * job.sum_pitch + job.block.height * job.row_pitch
    run_tasks(project_block, &job, blocks * ceil_div(job.n_res, job.residues_per_task), threads,
              round_up(packed_bytes(&job.block), 64) + floats * sizeof(float))

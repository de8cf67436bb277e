"""Layer norm, both projections, bias, mask and transposition, in one pass over the activations."""

cimport numpy as cnp
from libc.string cimport memset

from sipblas._arrays cimport format_of
from sipblas._kernels cimport FLOAT32, Rows, Size, ceil_div, round_up
from sipblas._machine._threads cimport run_tasks, thread_count
from sipblas._machine._tiers cimport kernels
from sipblas.opm._panels cimport Operand, Packed, lay_out, multiply, packed_bytes, row_range

cnp.import_array()


cdef extern from * nogil:
    void __builtin_prefetch(const void *, int write, int locality)

cdef enum:
    # Positions that are multiplied together: a multiple of every tier's panel.
    BLOCK = 48
    # A task's patch is long enough both ways to read and to write whole runs of memory.
    PATCH_SEQUENCES = 64
    PATCH_RESIDUES = 9
    # In positions. Sequences lie pages apart, where no hardware prefetcher follows.
    PREFETCH_DISTANCE = 8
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


cdef struct Patch:
    # The positions of one task, numbered with the residue running fastest.
    Size first_sequence, sequences, first_residue, residues


cdef const char *position(const Job *job, const Patch *patch, Size index) noexcept nogil:
    """The channels of a position, or NULL if it is past the end or its mask hides it."""
    cdef Size sequence = patch.first_sequence + <int>index // <int>patch.residues
    cdef Size residue = patch.first_residue + <int>index % <int>patch.residues
    if sequence >= job.n_seq or (job.all_masked and job.mask[residue * job.n_seq + sequence] == 0):
        return NULL
    return (job.act + job.sequences[sequence] * job.sequence_stride
            + job.residues[residue] * job.residue_stride)


cdef bint pack_positions(const Job *job, const Patch *patch, Size first, const Operand *block,
                         float *rows) noexcept nogil:
    """Pack a block of positions, and return whether any of them counts.

    A hidden position keeps zeros, or an earlier position: its sums are never looked at.
    """
    cdef const char *row
    cdef Operand panel
    cdef Size index, i, line
    cdef bint counts = False
    for index in range(block.panels.count):
        panel = row_range(block, index * block.height, block.height)
        for i in range(panel.rows):
            row = position(job, patch, first + index * block.height + i + PREFETCH_DISTANCE)
            if row:
                for line in range(0, job.row_bytes, 64):
                    __builtin_prefetch(row + line, 0, 2)
            row = position(job, patch, first + index * block.height + i)
            if row:
                counts = True
                kernels.read_activations(row, job.format, block.k, job.normalize,
                                         rows + i * job.row_pitch)
        block.gemm.pack_left(Rows(<char *>rows, job.row_pitch * sizeof(float), FLOAT32),
                             panel.rows, block.k, panel.panels)
    return counts


cdef void project_patch(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size down = ceil_div(job.n_seq, PATCH_SEQUENCES)
    cdef Patch patch
    patch.first_sequence = index % down * PATCH_SEQUENCES
    patch.first_residue = index // down * job.residues_per_task
    patch.sequences = min(job.n_seq - patch.first_sequence, PATCH_SEQUENCES)
    patch.residues = min(job.n_res - patch.first_residue, job.residues_per_task)

    cdef float *rows = <float *>(scratch + round_up(packed_bytes(&job.block), 64))
    cdef float *sums = rows + job.block.height * job.row_pitch
    cdef Size first, residue, i, positions = patch.sequences * patch.residues
    cdef Operand block
    memset(rows, 0, job.block.height * job.row_pitch * sizeof(float))
    for i in range(ceil_div(positions, BLOCK)):
        first = i * BLOCK
        block = row_range(&job.block, 0, positions - first)
        block.panels.data = scratch
        if pack_positions(job, &patch, first, &block, rows):
            multiply(&block, &job.weights, sums + first * job.sum_pitch, job.sum_pitch)

    cdef const Target *target
    cdef Rows channels
    for residue in range(patch.first_residue, patch.first_residue + patch.residues):
        for i in range(job.target_count):
            target = &job.targets[i]
            channels = target.rows
            channels.data += residue * target.residue_stride
            channels.data += patch.first_sequence * target.itemsize
            kernels.write_projection(
                sums + target.first_channel, patch.residues * job.sum_pitch, patch.sequences,
                job.c_i, job.bias + target.first_channel,
                job.mask + residue * job.n_seq + patch.first_sequence if target.masked else NULL,
                channels,
            )
        sums += job.sum_pitch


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

    cdef Size down = ceil_div(job.n_seq, PATCH_SEQUENCES)
    cdef int threads = thread_count(
        workers, <double>job.n_seq * job.n_res * job.row_pitch * job.sum_pitch / kernels.lanes
    )
    job.residues_per_task = max(min(down * job.n_res // (8 * threads), PATCH_RESIDUES), 1)
    cdef Size floats = (round_up(PATCH_SEQUENCES * job.residues_per_task, BLOCK) * job.sum_pitch
                        + job.block.height * job.row_pitch)
    run_tasks(project_patch, &job, down * ceil_div(job.n_res, job.residues_per_task), threads,
              round_up(packed_bytes(&job.block), 64) + floats * sizeof(float))

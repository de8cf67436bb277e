"""Layer norm, both projections, bias, mask and transposition, in one pass over the activations."""

import numpy as np

cimport numpy as cnp
from libc.string cimport memset
from libcpp cimport bool as cpp_bool

from sipblas._blocks._steps cimport Grid, Layer, from_column, grid_of, kernels, positions_of
from sipblas._gemm._panels cimport Matrix, gemm_of, panels_at, rows_of, unpacked
from sipblas._machine._threads cimport run_tasks, thread_count
from sipblas._machine._tiers cimport caches, common
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, ceil_div, round_up
from sipblas.kernels.gemm.table cimport Gemm, Panels, Sources, block_bytes
from sipblas.kernels.nn.table cimport NO_NORM, ROWS_AT_ONCE

from sipblas._blocks._arrays import dense, is_plain
from sipblas._blocks.outer_product import _tuning
from sipblas._call._slices import blocks

cnp.import_array()

cdef Size PATCH_SEQUENCES = _tuning.PATCH_SEQUENCES, NEXT_SEQUENCES = _tuning.NEXT_SEQUENCES
cdef Size PATCHES_PER_THREAD = _tuning.PATCHES_PER_THREAD

cdef enum:
    MAX_TARGETS = 4

cdef struct Job:
    Grid act  # It has a line for each sequence.
    Size row_bytes
    const Size *sequences
    const Size *residues
    Size n_seq, n_res, c_i, residues_per_task
    const float *mask
    const float *bias
    Matrix weights
    float epsilon
    bint all_masked
    Grid targets[MAX_TARGETS]
    int target_count
    Size row_pitch


# The positions of one task, numbered with the residue running fastest.
cdef struct Patch:
    const Job *job
    Size first_sequence, sequences, first_residue, residues
    const char *zeros
    float *rows  # These hold one panel before it is packed.
    const char **channels  # A position's pointer is NULL if its mask hides it.


cdef Size list_positions(Patch *patch) noexcept nogil:
    """Fill `channels`, and return their number."""
    cdef const Job *job = patch.job
    cdef Size sequence, residue, count = 0, first = patch.first_sequence
    for sequence in range(first, min(first + PATCH_SEQUENCES + NEXT_SEQUENCES, job.n_seq)):
        for residue in range(patch.first_residue, patch.first_residue + patch.residues):
            patch.channels[count] = NULL
            if not job.all_masked or job.mask[residue * job.n_seq + sequence] != 0:
                patch.channels[count] = positions_of(&job.act, job.sequences[sequence],
                                                     job.residues[residue]).data
            count += 1
    return count


cdef cpp_bool pack_positions(void *context, Size first, Size count, Panels to) noexcept nogil:
    """Pack some positions after their layer norm, and return whether any of them counts.

    A hidden position is read as zeros, and its sums are never looked at.
    """
    cdef const Patch *patch = <const Patch *>context
    cdef const Job *job = patch.job
    cdef const char *row
    cdef Size mr = job.weights.engine.mr, k = job.weights.k, panel, rows, i, last
    cdef const char *sources[ROWS_AT_ONCE]
    cdef bint counts = False
    for panel in range(to.count):
        rows = min(count - panel * mr, mr)
        for i in range(rows):
            row = patch.channels[first + panel * mr + i]
            counts |= row != NULL
            last = i % ROWS_AT_ONCE
            sources[last] = row if row else patch.zeros
            if last == ROWS_AT_ONCE - 1 or i == rows - 1:
                kernels.read_activations(sources, last + 1, job.act.format, k, job.epsilon,
                                         patch.rows + (i - last) * job.row_pitch, job.row_pitch)
        job.weights.engine.pack_left(
            Rows(<char *>patch.rows, job.row_pitch * sizeof(float), FLOAT32), rows, k,
            panels_at(to, mr, panel * mr, rows),
        )
    return counts


cdef void store_projections(void *context, float *sums, Size pitch) noexcept nogil:
    cdef const Patch *patch = <const Patch *>context
    cdef const Job *job = patch.job
    cdef const float *mask
    cdef Size residue, i, channel
    for residue in range(patch.first_residue, patch.first_residue + patch.residues):
        mask = job.mask + residue * job.n_seq + patch.first_sequence
        for i in range(job.target_count):
            channel = i % 2 * job.c_i
            kernels.write_projection(
                sums + channel, patch.residues * pitch, patch.sequences, job.c_i,
                job.bias + channel, mask if i < 2 else NULL,
                from_column(positions_of(&job.targets[i], residue, 0), patch.first_sequence),
            )
        sums += pitch


cdef inline Gemm projection(const Job *job, Size positions, Patch *patch) noexcept nogil:
    cdef Gemm gemm = gemm_of(unpacked(positions), rows_of(&job.weights, 0, job.weights.rows),
                             job.weights.k, store_projections, patch, caches)
    gemm.pack, gemm.pack_unit = pack_positions, job.weights.engine.mr
    return gemm


cdef inline Size panel_bytes(const Job *job) noexcept nogil:
    """The panel has a row of zeros before it."""
    return (1 + job.weights.engine.mr) * job.row_pitch * sizeof(float)


cdef inline Size patch_bytes(const Job *job) noexcept nogil:
    cdef Size listed = (PATCH_SEQUENCES + NEXT_SEQUENCES) * job.residues_per_task
    return panel_bytes(job) + round_up(listed * sizeof(char *), 64)


cdef void project_patch(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size down = ceil_div(job.n_seq, PATCH_SEQUENCES)
    cdef Size sequence = index % down * PATCH_SEQUENCES
    cdef Size residue = index // down * job.residues_per_task
    cdef Patch patch = Patch(job, sequence, min(job.n_seq - sequence, PATCH_SEQUENCES), residue,
                             min(job.n_res - residue, job.residues_per_task), scratch,
                             <float *>scratch + job.row_pitch,
                             <const char **>(scratch + panel_bytes(job)))
    cdef Gemm gemm = projection(job, patch.sequences * patch.residues, &patch)
    gemm.sources = Sources(patch.channels, list_positions(&patch), job.row_bytes)
    memset(scratch, 0, job.row_bytes)
    job.weights.engine.multiply(&gemm, scratch + patch_bytes(job))


def project(act, sequences, residues, mask, Layer layer, bint normalize, list targets, int workers):
    """Project the listed sequences and residues of `act`.

    `mask` is contiguous float32, (residues, sequences). `targets` holds the masked left and right
    projections, then optionally the unmasked; each is (residues, c_i, contiguous sequences).
    """
    if is_plain(act):
        return project_plain(act, sequences, residues, mask, layer, normalize, targets, workers)
    for across, down in blocks(mask.shape, _tuning.PIECE_ELEMENTS // act.shape[2]):
        piece = dense(act[np.ix_(sequences[down], residues[across])])
        project_plain(piece, np.arange(piece.shape[0]), np.arange(piece.shape[1]),
                      dense(mask[across, down]), layer, normalize,
                      [target[across, :, down] for target in targets], workers)


cdef project_plain(cnp.ndarray act, cnp.ndarray sequences, cnp.ndarray residues, cnp.ndarray mask,
                   Layer layer, bint normalize, list targets, int workers):
    cdef Job job
    job.act, job.row_bytes = grid_of(act), act.shape[2] * cnp.PyArray_ITEMSIZE(act)
    job.sequences, job.n_seq = <Size *>sequences.data, sequences.shape[0]
    job.residues, job.n_res = <Size *>residues.data, residues.shape[0]
    job.mask, job.bias = <float *>mask.data, layer.linear.bias
    job.weights, job.epsilon = layer.linear.weights, 1e-5 if normalize else NO_NORM
    job.c_i = job.weights.rows // 2
    job.row_pitch = round_up(job.weights.k, 16)

    cdef int i
    job.target_count, job.all_masked = len(targets), len(targets) == 2
    for i in range(job.target_count):
        job.targets[i] = grid_of(targets[i])

    cdef Size down = ceil_div(job.n_seq, PATCH_SEQUENCES)
    cdef Size channels = job.weights.panels.count * job.weights.height
    cdef double cycles = <double>job.n_seq * job.n_res * job.row_pitch * channels / common.lanes
    cdef int threads = thread_count(workers, cycles)
    # The sums take half a block. An even count would put them in few sets of the L1 cache.
    cdef Size most = block_bytes(caches) // 2 // (PATCH_SEQUENCES * channels * sizeof(float))
    job.residues_per_task = min(down * job.n_res // (PATCHES_PER_THREAD * threads), most) | 1
    cdef Gemm largest = projection(&job, PATCH_SEQUENCES * job.residues_per_task, NULL)
    run_tasks(project_patch, &job, down * ceil_div(job.n_res, job.residues_per_task), workers,
              patch_bytes(&job) + job.weights.engine.scratch(&largest), cycles)

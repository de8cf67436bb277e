"""The sum over sequences and the output layer, tile by tile, in either order."""

from math import gcd

cimport numpy as cnp

from sipblas._arrays cimport format_of
from sipblas._kernels cimport FLOAT32, Rows, Size, ceil_div, round_up
from sipblas._machine._threads cimport run_long_tasks
from sipblas._machine._tiers cimport kernels
from sipblas.opm._panels cimport (Operand, Packed, covering, from_step, lay_out, multiply,
                                  packed_bytes, row_range)

from sipblas._dtypes import native

cnp.import_array()

cdef enum:
    # Right residues in a direct tile: the pairs of one left residue fill every tier's panels.
    TILE_RIGHT = 12
    # Rows of the left projection in a direct tile, whose outer products then fit an L2 cache.
    TILE_ROWS = 192

cdef struct Output:
    char *data
    Size stride[3]
    int format
    Size itemsize, c_z, n_left, n_right
    bint swapped, boltz
    const Size *rows
    const Size *cols
    const float *norm
    const float *bias

cdef struct DirectJob:
    Output output
    Operand left, right, weights, pairs
    Size first, c_i, tile_left, pitch, sum_pitch, outer_floats

cdef struct FoldedJob:
    Output output
    Operand left, right, weights, folded
    Size n_seq, tile_left, tile_right, pitch, sum_pitch


cdef class Pairs:
    """Where finished pairs go: pair (i, j) has norm[i, j], and is stored at out[rows[i], cols[j]].

    The arrays other than `out` are contiguous.
    """

    cdef Output output
    cdef tuple arrays

    def __init__(self, cnp.ndarray out, cnp.ndarray rows, cnp.ndarray cols, cnp.ndarray norm,
                 cnp.ndarray bias, bint boltz):
        cdef Output *o = &self.output
        self.arrays = out, rows, cols, norm, bias
        o.data, o.format = out.data, format_of(out.view(native(out.descr)))
        o.stride[0], o.stride[1], o.stride[2] = out.strides[0], out.strides[1], out.strides[2]
        o.itemsize, o.swapped = out.descr.itemsize, not out.descr.isnative
        o.rows, o.n_left = <Size *>rows.data, rows.shape[0]
        o.cols, o.n_right = <Size *>cols.data, cols.shape[0]
        o.norm, o.bias = <float *>norm.data, <float *>bias.data
        o.c_z, o.boltz = out.shape[2], boltz


cpdef (float, float) scales(float norm, bint boltz) noexcept nogil:
    """The factors of a pair's sum and of the bias."""
    cdef float one = 1, epsilon = 1e-3
    if boltz:
        return one / (one if norm < one else norm), one
    return one / (norm + epsilon), one / (norm + epsilon)


cdef void store_pair(const Output *o, Size i, Size j, float *sums) noexcept nogil:
    cdef char *to = o.data + o.rows[i] * o.stride[0] + o.cols[j] * o.stride[1]
    cdef char *finished = to if o.stride[2] == o.itemsize and not o.swapped else <char *>sums
    cdef (float, float) scale = scales(o.norm[i * o.n_right + j], o.boltz)
    cdef Size z, byte, mirror = o.itemsize - 1 if o.swapped else 0
    kernels.write_pair(sums, scale[0], o.bias, scale[1], o.c_z, finished, o.format)
    if finished != to:
        for z in range(o.c_z):
            for byte in range(o.itemsize):
                to[z * o.stride[2] + (byte ^ mirror)] = finished[z * o.itemsize + byte]


cdef void direct_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const DirectJob *job = <const DirectJob *>shared
    cdef Size c_i = job.c_i, down = ceil_div(job.output.n_left, job.tile_left)
    cdef Size top = index % down * job.tile_left, start = index // down * TILE_RIGHT
    cdef Size height = min(job.output.n_left - top, job.tile_left)
    cdef Size width = min(job.output.n_right - start, TILE_RIGHT)
    cdef Size row = (job.first + top) * c_i, col = start * c_i
    cdef Operand left = covering(&job.left, row, height * c_i)
    cdef Operand right = covering(&job.right, col, width * c_i)
    cdef float *outer = <float *>(scratch + round_up(packed_bytes(&job.pairs), 64))
    cdef float *sums = outer + job.outer_floats
    multiply(&left, &right, outer, job.pitch)

    # Each pair's c_i x c_i outer product becomes one row for the output layer.
    cdef Operand pairs = row_range(&job.pairs, 0, height * TILE_RIGHT), strip
    cdef Size i, j, _, step = pairs.panels.stride // c_i
    pairs.panels.data = scratch
    outer += row % left.height * job.pitch + col % right.height
    for i in range(height):
        strip = row_range(&pairs, i * TILE_RIGHT, TILE_RIGHT)
        for _ in range(c_i):
            pairs.gemm.pack_left(Rows(<char *>outer, c_i * sizeof(float), FLOAT32), width, c_i,
                                 strip.panels)
            strip.panels.data += step
            outer += job.pitch
    multiply(&pairs, &job.weights, sums, job.sum_pitch)
    for i in range(height):
        for j in range(width):
            store_pair(&job.output, top + i, start + j, sums + (i * TILE_RIGHT + j) * job.sum_pitch)


def direct(Packed left, Size first, Packed right, Packed weights, Size c_i, Pairs pairs, workers):
    """Sum over sequences, then apply the output layer, for left residues from `first` on.

    Both projections have a row for each residue and channel.
    """
    cdef DirectJob job
    job.output, job.first, job.c_i = pairs.output, first, c_i
    job.left, job.right, job.weights = left.operand, right.operand, weights.operand
    job.tile_left = max(TILE_ROWS // max(c_i, 8), 1)
    job.pairs = lay_out(job.left.gemm, job.tile_left * TILE_RIGHT, job.weights.k, False)
    job.pitch = round_up(TILE_RIGHT * c_i, job.right.height) + job.right.height
    job.outer_floats = (job.tile_left * c_i + 2 * job.left.height) * job.pitch
    job.sum_pitch = job.weights.panels.count * job.weights.height
    cdef Size floats = job.outer_floats + job.pairs.rows * job.sum_pitch
    cdef double each = (<double>job.left.k * c_i * c_i + job.weights.k * job.sum_pitch)
    run_long_tasks(
        direct_tile, &job,
        ceil_div(job.output.n_left, job.tile_left) * ceil_div(job.output.n_right, TILE_RIGHT),
        workers, round_up(packed_bytes(&job.pairs), 64) + floats * sizeof(float),
        each * job.output.n_left * job.output.n_right / kernels.lanes,
    )


cdef void folded_columns(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const FoldedJob *job = <const FoldedJob *>shared
    cdef Size c_i = job.right.k, c_z = job.output.c_z, start = index * job.tile_right
    cdef Size width = min(job.output.n_right - start, job.tile_right)
    cdef Operand right = covering(&job.right, start * job.n_seq, width * job.n_seq)
    cdef float *sums = <float *>(scratch + round_up(packed_bytes(&job.folded), 64))
    multiply(&right, &job.weights, sums, job.pitch)

    # Each right residue gives a row for each z, in which each sequence starts a block.
    cdef Operand folded = row_range(&job.folded, 0, width * job.sum_pitch), part
    cdef float *row = sums + start * job.n_seq % right.height * job.pitch
    cdef Size i, j, s, top = 0
    folded.panels.data = scratch
    for j in range(width):
        part = row_range(&folded, j * job.sum_pitch, c_z)
        for s in range(job.n_seq):
            folded.gemm.pack_right(Rows(<char *>row, c_i * sizeof(float), FLOAT32), c_z, c_i,
                                   from_step(&part, s * (folded.k // job.n_seq)))
            row += job.pitch
    while top < job.output.n_left:
        part = row_range(&job.left, top, job.tile_left)
        multiply(&part, &folded, sums, folded.rows)
        for i in range(part.rows):
            for j in range(width):
                store_pair(&job.output, top + i, start + j, sums + (i * width + j) * job.sum_pitch)
        top += job.tile_left


def folded(Packed left, Packed right, Packed weights, Pairs pairs, workers):
    """Apply the output layer to the right projection, then sum over sequences and left channels.

    `left` has a row for each residue, and `right` one for each residue and sequence.
    """
    cdef FoldedJob job
    job.output = pairs.output
    job.left, job.right, job.weights = left.operand, right.operand, weights.operand
    job.n_seq = job.right.rows // job.output.n_right
    # Enough right residues that their sequences fill whole panels, if that takes few.
    job.tile_right = TILE_RIGHT // gcd(TILE_RIGHT, job.n_seq)
    if job.tile_right * job.n_seq > 4 * TILE_RIGHT:
        job.tile_right = ceil_div(2 * TILE_RIGHT, job.n_seq)
    job.tile_left = 96 if job.tile_right <= 4 else 48
    job.pitch = job.weights.panels.count * job.weights.height + 16
    job.sum_pitch = round_up(job.output.c_z, job.weights.height)
    job.folded = lay_out(job.left.gemm, job.tile_right * job.sum_pitch, job.left.k, True)
    cdef Size floats = max((job.tile_right * job.n_seq + 2 * job.right.height) * job.pitch,
                           job.tile_left * job.folded.rows)
    cdef double each = (job.output.n_left + job.right.k) * (job.left.k + 64.0) * job.sum_pitch
    run_long_tasks(folded_columns, &job, ceil_div(job.output.n_right, job.tile_right), workers,
                   round_up(packed_bytes(&job.folded), 64) + floats * sizeof(float),
                   each * job.output.n_right / kernels.lanes)

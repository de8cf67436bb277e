"""The sum over sequences and the output layer, tile by tile, in either order."""

from math import gcd, isqrt

cimport numpy as cnp
from libcpp cimport bool as cpp_bool

from sipblas._blocks._steps cimport Spans, kernels, spans_for
from sipblas._call._arrays cimport format_of
from sipblas._gemm._panels cimport (Matrix, Packed, gemm_of, lay_out, packed_bytes, panels_at,
                                    rows_of, unpacked)
from sipblas._machine._threads cimport run_tasks
from sipblas._machine._tiers cimport caches, common
from sipblas.kernels.common.types cimport FLOAT32, Rows, Size, ceil_div, round_up
from sipblas.kernels.gemm.table cimport Engine, Gemm, Panels, block_bytes

from sipblas._blocks.outer_product import _tuning
from sipblas._call._dtypes import native

cnp.import_array()

cdef Size LEAST_PAIR_FLOATS = _tuning.LEAST_PAIR_FLOATS, LEAST_TILE_ROWS = _tuning.LEAST_TILE_ROWS
cdef Size MOST_FOLDED_PANELS = _tuning.MOST_FOLDED_PANELS
cdef double STORE_COST = _tuning.STORE_COST

cdef struct Output:
    char *data
    Size stride[3]
    int format
    Size itemsize, c_z, n_left, n_right
    bint swapped, boltz, adds
    const Size *rows
    const Size *cols
    const float *norm
    const float *bias

cdef struct Job:
    Output output
    const Engine *engine
    Matrix left, right, weights
    # A tile has this many residues.
    Size tile_left, tile_right
    # A tile's second use of its scratch starts here.
    Size offset
    # In the direct order, the slab starts at this left residue.
    Size first, c_i
    # In the folded order, this is the right projection after the output layer.
    Matrix folded

# The pairs of `height` left residues from `top` on and `width` right ones from `start` on.
cdef struct Tile:
    const Job *job
    Size top, height, start, width
    char *scratch
    # In the direct order, these are the sums over sequences.
    float *outer
    Size pitch


cdef class Pairs:
    """Where finished pairs go: pair (i, j) has norm[i, j], and is stored at out[rows[i], cols[j]].

    The arrays other than `out` are contiguous, and so is that if the pairs are added to it.
    """

    cdef Output output
    cdef tuple arrays

    def __init__(self, cnp.ndarray out, cnp.ndarray rows, cnp.ndarray cols, cnp.ndarray norm,
                 cnp.ndarray bias, bint boltz, bint adds):
        cdef Output *o = &self.output
        self.arrays = out, rows, cols, norm, bias
        o.data, o.format = out.data, format_of(native(out.descr))
        o.stride[0], o.stride[1], o.stride[2] = out.strides[0], out.strides[1], out.strides[2]
        o.itemsize, o.swapped = out.descr.itemsize, not out.descr.isnative
        o.rows, o.n_left = <Size *>rows.data, rows.shape[0]
        o.cols, o.n_right = <Size *>cols.data, cols.shape[0]
        o.norm, o.bias = <float *>norm.data, <float *>bias.data
        o.c_z, o.boltz, o.adds = out.shape[2], boltz, adds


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
    kernels.write_pair(sums, scale[0], o.bias, scale[1], o.c_z, finished, o.format, o.adds)
    if finished != to:
        for z in range(o.c_z):
            for byte in range(o.itemsize):
                to[z * o.stride[2] + (byte ^ mirror)] = finished[z * o.itemsize + byte]


cdef void store_pairs(const Tile *tile, float *sums, Size down, Size across) noexcept nogil:
    cdef Size i, j
    for i in range(tile.height):
        for j in range(tile.width):
            store_pair(&tile.job.output, tile.top + i, tile.start + j, sums + i * down + j * across)


cdef Job job_of(Packed left, Packed right, Packed weights, Pairs pairs):
    cdef Job job
    job.output, job.engine = pairs.output, left.packed.engine
    job.left, job.right, job.weights = left.packed, right.packed, weights.packed
    return job


# The direct order.

cdef void direct_tile(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size c_i = job.c_i, down = ceil_div(job.output.n_left, job.tile_left)
    cdef Size top = index % down * job.tile_left, start = index // down * job.tile_right
    cdef Tile tile = Tile(job, top, min(job.output.n_left - top, job.tile_left), start,
                          min(job.output.n_right - start, job.tile_right), scratch, NULL, 0)
    cdef Gemm gemm = gemm_of(rows_of(&job.left, (job.first + top) * c_i, tile.height * c_i),
                             rows_of(&job.right, start * c_i, tile.width * c_i), job.left.k,
                             apply_output_layer, &tile, caches)
    job.engine.multiply(&gemm, scratch)


cdef inline Gemm output_layer(const Job *job, Size height, Tile *tile) noexcept nogil:
    cdef Gemm gemm = gemm_of(unpacked(height * job.tile_right),
                             rows_of(&job.weights, 0, job.weights.rows), job.weights.k,
                             store_direct, tile, caches)
    gemm.pack, gemm.pack_unit = pack_pairs, job.tile_right
    return gemm


cdef void apply_output_layer(void *context, float *outer, Size pitch) noexcept nogil:
    cdef Tile *tile = <Tile *>context
    cdef Gemm gemm = output_layer(tile.job, tile.height, tile)
    tile.outer, tile.pitch = outer, pitch
    tile.job.engine.multiply(&gemm, tile.scratch + tile.job.offset)


cdef cpp_bool pack_pairs(void *context, Size first, Size rows, Panels to) noexcept nogil:
    """Each pair's c_i x c_i outer product becomes one row, in which each of its rows is a block."""
    cdef const Tile *tile = <const Tile *>context
    cdef const Job *job = tile.job
    cdef float *outer = tile.outer + first // job.tile_right * job.c_i * tile.pitch
    cdef Panels panels
    cdef Size i, _channel
    for i in range(rows // job.tile_right):
        panels = panels_at(to, job.engine.mr, i * job.tile_right, job.tile_right)
        for _channel in range(job.c_i):
            job.engine.pack_left(Rows(<char *>outer, job.c_i * sizeof(float), FLOAT32), tile.width,
                                 job.c_i, panels)
            panels.data += to.stride // job.c_i
            outer += tile.pitch
    return True


cdef void store_direct(void *context, float *sums, Size pitch) noexcept nogil:
    cdef const Tile *tile = <const Tile *>context
    store_pairs(tile, sums, tile.job.tile_right * pitch, pitch)


def direct_tile_shape(Packed left, Size c_i, Size c_z):
    """Left and right residues whose outer products fill a block. The latter fill whole panels."""
    cdef Size mr = left.packed.height
    # The output layer's sums take at most a quarter of the block.
    cdef Size floats = max(c_i * c_i, 4 * c_z, LEAST_PAIR_FLOATS)
    cdef Size pairs = block_bytes(caches) // sizeof(float) // floats
    cdef Size width = max(isqrt(2 * pairs) // mr, 1) * mr
    return max(pairs // width, 1), width


def direct(Packed left, Size first, Packed right, Packed weights, Size c_i, Pairs pairs,
           int workers):
    """Sum over sequences, then apply the output layer, for left residues from `first` on.

    Both projections have a row for each residue and channel.
    """
    cdef Job job = job_of(left, right, weights, pairs)
    cdef Size n_left = job.output.n_left, n_right = job.output.n_right, c_z = job.output.c_z
    job.first, job.c_i = first, c_i
    job.tile_left, job.tile_right = direct_tile_shape(left, c_i, c_z)
    job.tile_right = min(job.tile_right, round_up(n_right, job.engine.mr))
    cdef double cycles = <double>job.left.k * c_i * c_i + job.weights.k * c_z
    cycles *= <double>n_left * n_right / common.lanes
    cdef Spans spans = spans_for(ceil_div(n_right, job.tile_right), n_left, 1, workers, cycles)
    job.tile_left = min(job.tile_left, max(spans.length, LEAST_TILE_ROWS))
    cdef Gemm outer = gemm_of(unpacked(job.tile_left * c_i), unpacked(job.tile_right * c_i),
                              job.left.k, NULL, NULL, caches)
    cdef Gemm layer = output_layer(&job, job.tile_left, NULL)
    job.offset = job.engine.scratch(&outer)
    run_tasks(direct_tile, &job,
              ceil_div(n_left, job.tile_left) * ceil_div(n_right, job.tile_right),
              workers, job.offset + job.engine.scratch(&layer), cycles, True)


# The folded order.

cdef void folded_columns(const void *shared, Size index, char *scratch) noexcept nogil:
    cdef const Job *job = <const Job *>shared
    cdef Size n_seq = job.right.rows // job.output.n_right, start = index * job.tile_right
    cdef Tile tile = Tile(job, 0, 0, start, min(job.output.n_right - start, job.tile_right),
                          scratch, NULL, 0)
    cdef Gemm gemm = gemm_of(rows_of(&job.right, start * n_seq, tile.width * n_seq),
                             rows_of(&job.weights, 0, job.weights.rows), job.right.k, pack_folded,
                             &tile, caches)
    job.engine.multiply(&gemm, scratch + job.offset)

    gemm.right = rows_of(&job.folded, 0, tile.width * (job.folded.rows // job.tile_right))
    gemm.right.panels.data, gemm.k, gemm.epilogue = scratch, job.left.k, store_folded
    while tile.top < job.output.n_left:
        gemm.left = rows_of(&job.left, tile.top, job.tile_left)
        tile.height = gemm.left.count
        job.engine.multiply(&gemm, scratch + job.offset)
        tile.top += job.tile_left


cdef void pack_folded(void *context, float *sums, Size pitch) noexcept nogil:
    """Each right residue gives a row for each z, in which each sequence starts a block."""
    cdef const Tile *tile = <const Tile *>context
    cdef const Job *job = tile.job
    cdef Size n_seq = job.right.rows // job.output.n_right, c_z = job.output.c_z, j, _sequence
    cdef Panels panels, folded = Panels(tile.scratch, job.folded.panels.stride, 0)
    for j in range(tile.width):
        panels = panels_at(folded, job.engine.nr, j * round_up(c_z, job.engine.nr), c_z)
        for _sequence in range(n_seq):
            job.engine.pack_right(Rows(<char *>sums, job.c_i * sizeof(float), FLOAT32), c_z,
                                  job.c_i, panels)
            panels.data += panels.stride // n_seq
            sums += pitch


cdef void store_folded(void *context, float *sums, Size pitch) noexcept nogil:
    cdef const Tile *tile = <const Tile *>context
    store_pairs(tile, sums, pitch, tile.job.folded.rows // tile.job.tile_right)


def folded(Packed left, Packed right, Packed weights, Pairs pairs, int workers):
    """Apply the output layer to the right projection, then sum over sequences and left channels.

    `left` has a row for each residue, and `right` one for each residue and sequence.
    """
    cdef Job job = job_of(left, right, weights, pairs)
    cdef Size mr = job.engine.mr, c_z = round_up(job.output.c_z, job.engine.nr)
    cdef Size n_right = job.output.n_right, n_seq = job.right.rows // n_right
    job.c_i = job.right.k
    # A tile has enough right residues that their sequences fill whole panels, if that takes few.
    job.tile_right = mr // gcd(mr, n_seq)
    if job.tile_right * n_seq > MOST_FOLDED_PANELS * mr:
        job.tile_right = ceil_div(MOST_FOLDED_PANELS // 2 * mr, n_seq)
    job.folded = lay_out(job.engine, job.tile_right * c_z, job.left.k, True)
    # The folded rows take the other half of a block.
    cdef Size floats = block_bytes(caches) // 2 // sizeof(float)
    job.tile_left = max(floats // job.folded.rows // mr, 1) * mr
    job.offset = round_up(packed_bytes(&job.folded), 64)
    cdef Gemm layer = gemm_of(unpacked(job.tile_right * n_seq), unpacked(job.weights.rows), job.c_i,
                              NULL, NULL, caches)
    cdef Gemm outer = gemm_of(unpacked(job.tile_left), unpacked(job.folded.rows), job.left.k, NULL,
                              NULL, caches)
    cdef double cycles = (job.output.n_left + job.c_i) * (job.left.k + STORE_COST) * c_z * n_right
    cycles /= common.lanes
    run_tasks(folded_columns, &job, ceil_div(n_right, job.tile_right),
              workers,
              job.offset + max(job.engine.scratch(&layer), job.engine.scratch(&outer)), cycles,
              True)

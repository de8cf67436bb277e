# The products' tuning. These are estimates, from the sizes of caches and counts of instructions.

from sipblas._machine._tiers cimport common
from sipblas.kernels.common.types cimport Size
from sipblas.kernels.products.table cimport LONGEST_SUM

cdef enum:
    # BLAS wins once every side is longer than the first, or the second if the sum is in pieces.
    LONGEST_SIDE = 256
    LONGEST_SIDE_IN_PIECES = 32
    # As complex64, one operand of a tile fills half of a small L2 cache.
    TILE_ELEMENTS = 32768
    # A tile's columns leave it space for so many rows, and come in multiples of the second.
    TILE_ROWS = 128
    COL_MULTIPLE = 32
    # A tile whose b is streamed has so many columns: as complex64 a row of them fills a page.
    STREAMED_COLS = 512
    # Results up to this size may have one matrix in each lane, so a tile takes whole groups.
    LANE_ELEMENTS = 256
    # A batch is cut into so many tiles for each thread, and a matrix into half as many.
    TILES_PER_THREAD = 4
    # The triangle of a Hermitian product is computed in strips of columns between these widths.
    NARROWEST_STRIP = 16
    WIDEST_STRIP = 64
    # A call of BLAS takes so many cycles, and a copy as long as so many elements, however small.
    BLAS_CALL_CYCLES = 300
    COST_OF_STAGING = 200
    # A product with a shorter side than this waits for memory.
    THIN_SIDE = 32
    # A long dot product adds up so many terms in a cycle.
    TERMS_PER_CYCLE = 2


cdef inline bint suits_kernels(Size m, Size n, Size k) noexcept:
    return min(m, n, k) <= (LONGEST_SIDE if k <= LONGEST_SUM else LONGEST_SIDE_IN_PIECES)


cdef inline bint suits_triangle(Size n, Size k) noexcept:
    """Whether half of a Hermitian product and its mirror beat the whole. Measured on a Zen 3."""
    return n >= 48 and k >= 32


cdef inline Size triangle_strip(Size n, bint reads_a_in_place) noexcept:
    """A narrow strip wastes little above the diagonal, but each strip prepares a again."""
    return NARROWEST_STRIP if reads_a_in_place else min(n // 8, <Size>WIDEST_STRIP)


cdef inline bint suits_dots(Size m, Size n, Size k) noexcept:
    """Compare their cycles with those of a tile so thin that each step waits for the last."""
    return m * n <= 8 and k >= 48 and m * n * (40 + 3 * k // common.lanes) < 4 * k


cdef inline double element_cycles(Size m, Size n, Size k) noexcept:
    """An element of the result pays for its store, its sums, and its share of reading a and b."""
    return 1 + k * (2.0 / common.lanes + 1.0 / m + 1.0 / n)

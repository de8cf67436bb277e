from sipblas._call._operands cimport Operands

cdef enum:
    OUT, X, Y, Z, OPERANDS

# The tuning of the element-wise loops and the sums. These are estimates, but for the one measured.
cdef enum:
    # A tile has so many elements if it is read in place, or if it passes through scratch.
    DIRECT_TILE = 8192
    STAGED_TILE = 4096
    STAGING_BYTES = 8 * STAGED_TILE
    # Tiles are cut at whole vectors of any tier.
    MOST_LANES = 16
    # A shorter row costs more in its own kernel call than gathered with its neighbours.
    SHORTEST_DIRECT_ROW = 64
    # `mul_rows` takes rows up to this length. On a Zen 3 it made rows of 3 take 49 us for 182.
    LONGEST_SHORT_ROW = 16
    # `mul_tile` takes rows between these lengths. A longer one is fetched ahead along itself.
    SHORTEST_TILE_ROW = 8
    LONG_ROW = 512
    # A tile takes so many steps along an input that lies across the result.
    CROSSING = 128
    # A larger result would leave the caches before anyone read it.
    STREAM_BYTES = 16 << 20
    # Each streamed row of a tile ends in a fence, which waits for memory.
    STREAM_ROW = 1024
    STREAM_TILE = 1 << 17
    # With so many tiles, a thread that is done early finds some left.
    TILES_PER_THREAD = 8
    # NumPy takes so many elements in one call, which is one task.
    NUMPY_PIECE = 1 << 17
    # So many elements stay in the L1 cache between two kernels.
    RELAY = 2048
    # One call of the sums' kernel takes so many elements, in multiples of so many terms.
    SUM_TILE = 1 << 16
    TERM_MULTIPLE = 64
    # An element takes one cycle if it is read in place. These are the other costs.
    STAGED_CYCLES = 2
    SUM_CYCLES = 8
    TERMS_PER_CYCLE = 2

cdef enum Kind:
    MULTIPLY  # x * y
    MULTIPLY_THREE  # x * (y * z)
    SQUARE  # |x|^2
    ANGLE  # of x
    SCALE  # alpha * x
    SCALE_AND_ADD  # alpha * x + y
    CENTRE  # alpha * (x - offset)
    QUANTIZE  # x / alpha + offset, rounded and saturated

cdef struct Operation:
    Kind kind
    double complex alpha, offset

cdef int apply(Operands *o, Operation operation) except -1
cdef int from_pairs(Operands *o, double complex scale, double complex offset) except -1
cdef int to_pairs(Operands *o, double complex scale, double complex offset) except -1

"""The sizes of the pieces in which the outer product mean works.

Each follows from the reason beside it, and none was fitted by a sweep. Together they were timed
by the protein rows of `make bench`, on two cores of a Zen 5 EPYC.
"""

# Masks and inputs are converted this many elements at a time, which is 1 MiB of float32.
PIECE_ELEMENTS = 1 << 18
# A band is the rows whose normalisers are held at once, in 2 MiB.
BAND_PAIRS = 1 << 19

# A task of the projections takes this many sequences, so that it writes whole runs of memory.
PATCH_SEQUENCES = 64
# No hardware prefetcher follows sequences that lie pages apart, so a task fetches some of the next.
NEXT_SEQUENCES = 16
# With this many tasks each, the threads finish at about the same time.
PATCHES_PER_THREAD = 8

# A slab is the rows of one parallel loop. With this many pairs, and a multiple of this many tiles
# in its height, threads seldom wait for its end.
SLAB_PAIRS_PER_THREAD, SLAB_TILES = 8192, 4
# A pair is counted as at least this many floats, so that few channels still give many tiles.
LEAST_PAIR_FLOATS = 256
# Many threads get lower tiles, down to so many left residues: each tile reads the output layer.
LEAST_TILE_ROWS = 2

# Folding holds the output layer times each sequence, and these keep that within 4 MiB a thread.
MOST_FOLDED_SEQUENCES, MOST_FOLDED_FLOATS = 64, 1 << 20
# A folded tile has at most this many panels of sequences.
MOST_FOLDED_PANELS = 4
# Each slab folds anew, at the cost of c_i rows. So its rows are between these multiples of c_i,
# as the band allows, and no fewer than the last number.
FOLDED_SLAB_RATIOS, LEAST_FOLDED_SLAB_ROWS = (8, 18), 256
# Storing a folded sum is counted as this many multiply-adds when the threads are chosen.
STORE_COST = 64.0

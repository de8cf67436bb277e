"""The filters' tuning. These are estimates, but where a comment says what was measured."""

# A piece has so many samples, or outputs. For 8 taps in float64, pieces of 2**15 took 7.2 ms and
# those of 2**18 took 3.1, on a machine that was not recorded.
PIECE = 1 << 17
# A piece is this many times what it shares with its neighbours, or needs to lay out its taps.
TIMES_OVERLAP = 8
# A filter that is longer than its signal by this much changes roles with it.
SURPLUS_TAPS = 512
# Direct sums fill their lanes with signals, or with stretches of one. With fewer outputs than this
# in all, dot products of at least so many taps are quicker.
FEW_OUTPUTS, LONG_DOT = 64, 1024
# From this many terms in a signal's sums, a call of NumPy's for each signal is quicker than SciPy.
NUMPY_TERMS = 1 << 13
# A vector of direct sums takes these cycles for each real or complex tap, and for its moves.
REAL_TAP_CYCLES, COMPLEX_TAP_CYCLES, OUTPUT_CYCLES = 0.75, 1.75, 16
# Overlap-save takes these for its set-up in Python, and as many again for so many points of the
# taps' spectrum. The last are for each sample that is searched for bursts.
SET_UP_CYCLES, SET_UP_POINTS, SEARCH_CYCLES = 200_000, 6700, 0.6
# In the polyphase kernel a real tap takes so many cycles for all lanes, and a move so many taps.
TAP_CYCLES, MOVE_TAPS = 2, 8
# Lanes that lie far apart are slower by this factor, as they are too many runs to fetch ahead.
SCATTER_FACTOR = 1.3
# Interpolation takes these for each position, and for each vector of its taps.
POSITION_CYCLES, WEIGHT_CYCLES = 16, 4
# A section takes so many cycles for one sample in all lanes, on a Zen 3.
SECTION_CYCLES = 5
# Signals that fill fewer vectors than this are cut into stretches, which are then filtered twice.
LEAST_VECTORS = 2
# There are so many stretches for each delay, and each has so many samples for each. Joining them,
# which takes a power of the delays, is then a small part of the work.
STRETCH_PER_DELAY = 16
# A stream joins a block of at most so many samples to its history, to filter both in one call.
JOINED_SAMPLES = 1 << 15
# This takes the place of SET_UP_CYCLES for a stream, which keeps the spectrum of its taps.
STREAM_SET_UP_CYCLES = 15_000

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
# Overlap-save takes these for its set-up in Python, for each point of the taps' spectrum, and for
# each sample that is searched for bursts.
SET_UP_CYCLES, SPECTRUM_CYCLES, SEARCH_CYCLES = 200_000, 30, 0.6
# In the polyphase kernel a real tap takes so many cycles for all lanes, and a move so many taps.
TAP_CYCLES, MOVE_TAPS = 2, 8
# Lanes that lie far apart are slower by this factor, as they are too many runs to fetch ahead.
SCATTER_FACTOR = 1.3
# Interpolation takes these for each position, and for each vector of its taps.
POSITION_CYCLES, WEIGHT_CYCLES = 16, 4

"""The drop-in's thresholds. Each follows from the reason beside it; none was fitted by a sweep."""

# A trial allows each element this error, relative to its size plus the median size: the first in
# float32 or better, and the second after rounding to half types. The stock modules of every model
# that is tested pass with them.
TOLERANCE, HALF_TOLERANCE = 2e-5, 0.25
# The kernels drop a masked key. That is the same only if its weight underflows and stays finite.
LEAST_INF, MOST_INF = 1e4, 3e38
# In a stack, a linear layer with so many weights runs here too. Smaller ones take no time.
WIDE_LAYER = 2**16
# The programs of this many calls of stacks are kept.
KEPT_PROGRAMS = 64
# A formula takes this many lines at once, as its logits or outer products would fill the memory.
FORMULA_LINES = 16
# The verdicts on this many descriptions of a module and its call are kept.
KEPT_CASES = 1024
# Open lengths stay open through this many branches on them. The stock modules have at most one,
# and a loop over chunks has no end of them.
MOST_QUESTIONS = 3
# A trial of code that works in larger chunks first tries whether chunks of this size do as well.
TRIAL_CHUNK = 4

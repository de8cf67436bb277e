"""Where our kernels beat PyTorch's. Measured on two cores of a Zen 3, where PyTorch calls MKL.

There the way through Python takes 60 us, so a call must be worth more than twice that.
"""

# No call whose operands have fewer elements is worth a closer look.
LEAST_ELEMENTS = 512
LEAST_MATRICES, LEAST_PRODUCTS, LONGEST_SIDE = 8, 2048, 64
# PyTorch calls its library for each matrix, which costs as much as so many elements do.
ELEMENTS_PER_CALL = 16
# A solver needs so many elements, counted so, and an iteration the second number.
LEAST_SOLVED, LEAST_ITERATED = 40_000, 2000
# With more unknowns than this for each right side, MKL reads a triangle as fast as memory allows.
MOST_ROWS_PER_COLUMN = 16
# MKL is ahead on shorter transforms, and on fewer points in all.
SHORTEST_TRANSFORM, LEAST_TRANSFORMED = 128, 1 << 20

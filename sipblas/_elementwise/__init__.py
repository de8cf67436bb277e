"""Operators that take one element at a time, with their loops in `sipblas._core`, and sums."""

from sipblas._elementwise._arithmetic import abs2, add, angle, colwise_mul, mul
from sipblas._elementwise._conversions import cast, from_iq, to_iq
from sipblas._elementwise._reductions import mean, sum, vector_norm

__all__ = [
    "abs2",
    "add",
    "angle",
    "cast",
    "colwise_mul",
    "from_iq",
    "mean",
    "mul",
    "sum",
    "to_iq",
    "vector_norm",
]

"""Operators that take one element at a time. Their loops are in `sipblas._core`."""

from sipblas._elementwise._arithmetic import abs2, colwise_mul, mul
from sipblas._elementwise._conversions import cast, from_iq

__all__ = ["abs2", "cast", "colwise_mul", "from_iq", "mul"]

"""Operators that take one element at a time, with their loops in `sipblas._core`, and sums."""

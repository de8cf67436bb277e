"""Pickles of format 1 may name `Weights` by this module."""

from sipblas._blocks.outer_product._weights import Weights

__all__ = ["Weights"]

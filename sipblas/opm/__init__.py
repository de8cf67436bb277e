"""AlphaFold's outer product mean."""

from sipblas._blocks.outer_product._layer import contract, outer_product_mean
from sipblas._blocks.outer_product._projections import (
    LeftAndRightMul,
    Projections,
    calc_left_and_right_mul,
    projections,
)
from sipblas._blocks.outer_product._weights import Weights
from sipblas.opm import torch as torch  # not in __all__, where it would shadow PyTorch

__all__ = [
    "LeftAndRightMul",
    "Projections",
    "Weights",
    "calc_left_and_right_mul",
    "contract",
    "outer_product_mean",
    "projections",
]

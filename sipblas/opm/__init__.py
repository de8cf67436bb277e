"""AlphaFold's outer product mean."""

# The layer is a chain of real matrix products, which share one micro-kernel. `_panels` packs
# operands for it, `_project` runs the projections, and `_contract` the rest. `_layer` drops what
# the mask hides and drives both, through `_contraction`, on one process or on the ranks of
# `_ranks`.

from sipblas.opm import torch as torch  # not in __all__, where it would shadow PyTorch
from sipblas.opm._layer import contract, outer_product_mean
from sipblas.opm._projections import (
    LeftAndRightMul,
    Projections,
    calc_left_and_right_mul,
    projections,
)
from sipblas.opm._weights import Weights

__all__ = [
    "LeftAndRightMul",
    "Projections",
    "Weights",
    "calc_left_and_right_mul",
    "contract",
    "outer_product_mean",
    "projections",
]

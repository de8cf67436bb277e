"""AlphaFold's outer product mean.

The layer is a chain of real matrix products, which share one micro-kernel. `_panels` packs
operands for it, and `_project` runs the projections; the Python modules check and arrange.
"""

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
    "projections",
]

"""The blocks of AlphaFold's Evoformer and of the Pairformer, beside `sipblas.opm`."""

# Every block is a chain of the real GEMM's products on one tile of positions. `_steps` has the
# steps of such a chain; `_positions`, `_triangles` and `_attend` the loops; `_block` what the
# public classes share.

from sipblas.trunk._attention import (
    ColumnAttention,
    GlobalAttention,
    PairBiasAttention,
    PairWeightedAveraging,
    RowAttention,
    TriangleAttention,
)
from sipblas.trunk._functions import layer_norm, triangle_attention, triangle_multiplicative_update
from sipblas.trunk._haiku import accelerate_haiku
from sipblas.trunk._multiplication import TriangleMultiplication
from sipblas.trunk._torch import accelerate, explain
from sipblas.trunk._transition import Transition

__all__ = [
    "ColumnAttention",
    "GlobalAttention",
    "PairBiasAttention",
    "PairWeightedAveraging",
    "RowAttention",
    "Transition",
    "TriangleAttention",
    "TriangleMultiplication",
    "accelerate",
    "accelerate_haiku",
    "explain",
    "layer_norm",
    "triangle_attention",
    "triangle_multiplicative_update",
]

# Pickles name a class by its module, and only this one is here to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__

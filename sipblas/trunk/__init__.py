"""The blocks of AlphaFold's Evoformer and of the Pairformer, beside `sipblas.opm`."""

from sipblas._blocks._functions import (
    layer_norm,
    triangle_attention,
    triangle_multiplicative_update,
)
from sipblas._blocks._multiplication import TriangleMultiplication
from sipblas._blocks._transition import Transition
from sipblas._blocks.attention._classes import (
    ColumnAttention,
    GlobalAttention,
    PairBiasAttention,
    PairWeightedAveraging,
    RowAttention,
    TriangleAttention,
)
from sipblas._blocks.sharded._session import distributed
from sipblas._dropin.jax._intercept import accelerate_haiku
from sipblas.trunk._torch import accelerate, explain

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
    "distributed",
    "explain",
    "layer_norm",
    "triangle_attention",
    "triangle_multiplicative_update",
]

# Pickles name a class by its module, and only this one is here to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__

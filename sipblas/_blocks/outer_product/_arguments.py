"""Checks that the layer's functions share."""

from typing import Any

import numpy as np

from sipblas._blocks.outer_product._weights import Weights
from sipblas._call import _dtypes
from sipblas._call._arguments import as_index, as_real_array
from sipblas._call._dtypes import BFLOAT16, FLOAT32, Array, DType
from sipblas._call._overflow import noting_overflow


def check_weights(weights: object) -> None:
    if not isinstance(weights, Weights):
        raise TypeError(f"weights must be a sipblas.opm.Weights, got {type(weights).__name__}")


def output_channels(weights: Weights) -> int:
    check_weights(weights)
    if weights.c_z is None:
        raise ValueError("weights must have an outer_w for this function, got outer_w=None")
    return weights.c_z


def activations(name: str, value: Any, weights: Weights, axes: str) -> Array:
    """The activations, with the two axes named and then c_m; "..." first allows more."""
    check_weights(weights)
    act = as_real_array(name, value)
    if act.ndim < 3 or (act.ndim > 3 and "..." not in axes) or act.shape[-1] != weights.c_m:
        raise ValueError(
            f"{name} must have shape ({axes}, c_m) with the weights' c_m of {weights.c_m}, "
            f"got {act.shape}"
        )
    return act


def offset(name: str, value: Any) -> int:
    number = as_index(name, value)
    if number < 0:
        raise ValueError(f"{name} must not be negative, got {number}")
    return number


def may_round_factors(source: DType, result: DType) -> bool:
    """Whether bfloat16 instructions are accurate enough."""
    return _dtypes.native(source) == _dtypes.native(result) == BFLOAT16


def as_float32(array: Array) -> Array:
    """Contiguous and aligned."""
    with noting_overflow():
        return np.require(array, FLOAT32, ["C", "A"])

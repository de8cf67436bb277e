"""Checks that the layer's functions share."""

import operator
from typing import Any

import numpy as np

from sipblas import _dtypes
from sipblas._dtypes import BFLOAT16, FLOAT32, REAL_TYPES, Array, DType, Shape
from sipblas._operands import Result, as_real_array
from sipblas.opm._weights import Weights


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
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, got {value!r}") from None
    if number < 0:
        raise ValueError(f"{name} must not be negative, got {number}")
    return number


def real_result(shape: Shape, source: DType, first: Any, dtype: Any, out: Any = None) -> Result:
    """A result of type `source` by default, and a tensor if the argument `first` is one."""
    return Result(shape, out, dtype, _dtypes.native(source), REAL_TYPES, first)


def may_round_factors(source: DType, result: DType) -> bool:
    """Whether bfloat16 instructions are accurate enough."""
    return _dtypes.native(source) == _dtypes.native(result) == BFLOAT16


def as_float32(array: Array) -> Array:
    """Contiguous and aligned."""
    with np.errstate(all="ignore"):
        return np.require(array, FLOAT32, ["C", "A"])

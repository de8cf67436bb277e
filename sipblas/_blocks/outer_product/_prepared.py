"""Weights in the forms that the loops read, each made on first use and kept with its Weights."""

import zlib
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from sipblas._blocks.outer_product._weights import Weights
from sipblas._call._dtypes import FLOAT32, Array
from sipblas._gemm._panels import Packed, padded

Form = TypeVar("Form")


def _kept(make: Callable[..., Form]) -> Callable[..., Form]:
    made: WeakKeyDictionary[Weights, dict[tuple[bool, ...], Form]] = WeakKeyDictionary()

    @wraps(make)
    def get(weights: Weights, *options: bool) -> Form:
        forms = made.setdefault(weights, {})
        if options not in forms:
            forms[options] = make(weights, *options)
        return forms[options]

    return get


@_kept
def projection(weights: Weights, normalize: bool, bfloat16: bool) -> tuple[Packed, Array]:
    """Both projections as one matrix and bias, with the layer norm's folded in."""
    matrix = np.concatenate([weights.left_w, weights.right_w], dtype=np.float64)
    biases = [np.zeros(weights.c_i) if b is None else b for b in (weights.left_b, weights.right_b)]
    bias = np.concatenate(biases, dtype=np.float64)
    if normalize and weights.norm_offset is not None:
        bias += (matrix * weights.norm_offset).sum(axis=1)
    if normalize and weights.norm_scale is not None:
        matrix *= weights.norm_scale
    matrix = np.ascontiguousarray(matrix, FLOAT32)
    return Packed.of(matrix, right=True, bfloat16=bfloat16), bias.astype(FLOAT32)


@_kept
def output_layer(weights: Weights, bfloat16: bool) -> Packed:
    """A row for each z, in which each left channel starts a block."""
    assert weights.outer_w is not None
    spare = padded(weights.c_i, bfloat16) - weights.c_i
    matrix = np.pad(weights.outer_w, [(0, 0), (0, 0), (0, spare)])
    return Packed.of(matrix.reshape(len(matrix), -1), right=True, bfloat16=bfloat16)


@_kept
def folding_layer(weights: Weights, bfloat16: bool) -> Packed:
    """A row for each z and left channel."""
    assert weights.outer_w is not None
    return Packed.of(weights.outer_w.reshape(-1, weights.c_i), right=True, bfloat16=bfloat16)


@_kept
def fingerprint(weights: Weights) -> list[Any]:
    values = (getattr(weights, field.name) for field in fields(weights))
    return [zlib.crc32(v.data) if isinstance(v, np.ndarray) else v for v in values]

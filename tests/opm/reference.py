"""The layer in float64, straight from its definition."""

import numpy as np

from sipblas.opm import Weights
from tests.support import random

TOLERANCE = {"float32": 1e-5, "float16": 1e-2, "bfloat16": 1e-2}


def random_weights(rng, c_m, c_i, c_z=3, *, norm=True, bias=True, variant="alphafold"):
    shapes = {"left_w": (c_i, c_m), "right_w": (c_i, c_m), "outer_w": (c_z, c_i, c_i)}
    shapes |= {"left_b": c_i, "right_b": c_i, "outer_b": c_z} if bias else {}
    shapes |= {"norm_scale": c_m, "norm_offset": c_m} if norm else {}
    arrays = {name: random(rng, shape, np.float32) for name, shape in shapes.items()}
    for name in ("left_w", "right_w"):
        arrays[name] /= np.sqrt(c_m)
    return Weights(**arrays, variant=variant)


def given_or(value, default):
    return default if value is None else value.astype(float)


def project(act, mask, weights, normalize=True):
    """left and right, each (n_res, c_i, n_seq)."""
    mask = np.asarray(mask).astype(float)[..., None]
    x = np.where(mask == 0, 0, act.astype(float))
    if normalize and (weights.norm_scale is not None or weights.norm_offset is not None):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        x = x * given_or(weights.norm_scale, 1) + given_or(weights.norm_offset, 0)
    sides = (weights.left_w, weights.left_b), (weights.right_w, weights.right_b)
    return [(mask * (x @ w.T.astype(float) + given_or(b, 0))).transpose(1, 2, 0) for w, b in sides]

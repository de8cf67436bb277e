"""The layer in float64, straight from its definition, and comparisons with it."""

import numpy as np

from sipblas.opm import Weights
from tests.support import random, relative_error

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


def contract(left, right, norm, weights):
    left, right, norm = (np.asarray(array).astype(float) for array in (left, right, norm))
    outer = np.tensordot(left, right, (2, 2))
    total = np.tensordot(outer, weights.outer_w.astype(float), ((1, 3), (1, 2)))
    bias, norm = given_or(weights.outer_b, 0), norm[..., None]
    if weights.variant == "boltz":
        return total / np.maximum(norm, 1) + bias
    return (total + bias) / (norm + 1e-3)


def layer(act, mask, weights):
    mask = np.ones(act.shape[:2]) if mask is None else np.asarray(mask).astype(float)
    return contract(*project(act, mask, weights), mask.T @ mask, weights)


def ragged_mask(rng, n_seq, n_res):
    """With gaps, and with wholly masked sequences and residues in the middle and at the end."""
    mask = rng.random((n_seq, n_res)) < 0.8
    mask[0] = True
    mask[2::5] = mask[:, 3::4] = False
    return mask


def assert_layer(result, exact, mask):
    """Pairs with no sequence in common can be 1000 times larger, so they are judged apart."""
    shared = np.asarray(mask).astype(float)
    shared = (shared.T @ shared)[: len(exact)] != 0
    assert result.shape == exact.shape
    for pairs in (shared, ~shared):
        assert relative_error(result[pairs], exact[pairs]) <= TOLERANCE[result.dtype.name]


def assert_close(results, expected, dtype):
    for result, exact in zip(results, expected, strict=True):
        assert result.dtype == dtype
        assert relative_error(result, exact) <= TOLERANCE[str(np.dtype(dtype))]

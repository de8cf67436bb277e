"""The error is bounded by the size of the terms, which the result's size is not if they cancel."""

import numpy as np
import pytest

from sipblas import bfloat16, opm
from tests.support import every_real, random, relative_error
from tests.support.opm import contract, layer, project, random_weights

# Nine roundings of 2**-8 in bfloat16, and three of 2**-11 in float16.
BOUND = {"bfloat16": 4e-2, "float16": 2e-3, "float32": 1e-5}


def magnitude(act, mask, weights):
    """The layer with every term made positive."""
    x = act.astype(float)
    if weights.layer_norm:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        x = abs(x * weights.norm_scale) + abs(weights.norm_offset)
    names = ["left_w", "right_w", "outer_w", "left_b", "right_b", "outer_b"]
    positive = {k: abs(v) for k in names if (v := getattr(weights, k)) is not None}
    return layer(abs(x), mask, opm.Weights(**positive, variant=weights.variant))


def both_ways(act, mask, weights):
    halves = opm.contract(*opm.projections(act, mask, weights), weights)
    return halves, opm.outer_product_mean(act, mask, weights)


def assert_within_bound(act, mask, weights):
    exact, room = layer(act, mask, weights), BOUND[act.dtype.name] * magnitude(act, mask, weights)
    for result in both_ways(act, mask, weights):
        # Subnormals have an absolute error.
        floor = 2.0**-24 if act.dtype == np.float16 else 0
        assert (abs(result.astype(float) - exact) <= room + floor).all()


def test_one_channel_can_cancel():
    rng = np.random.default_rng(20)
    weights, act = random_weights(rng, 1, 8, 1), random(rng, (20, 6, 1), bfloat16)
    mask = np.ones((20, 6))
    exact = layer(act, mask, weights)
    # A layer norm over one channel leaves only its offset, so every pair is the same sum.
    assert np.ptp(exact) < 1e-12
    assert (magnitude(act, mask, weights) > 100 * abs(exact)).all()
    assert relative_error(both_ways(act, mask, weights)[0], exact) > 1e-2
    assert_within_bound(act, mask, weights)

    # No arithmetic could mend it: the best bfloat16 projections do as badly in float64.
    best = [side.astype(bfloat16) for side in project(act, mask, weights)]
    assert relative_error(contract(*best, mask.T @ mask, weights), exact) > 1e-2
    wide = opm.projections(act, mask, weights, dtype=np.float32)
    assert relative_error(opm.contract(*wide, weights, dtype=bfloat16), exact) < 2**-8


@every_real
@pytest.mark.parametrize("variant", ["alphafold", "boltz"])
def test_every_element_is_within_the_bound(rng, dtype, variant):
    for _ in range(40):
        c_m, c_i, c_z = rng.choice([1, 1, 2, 8, 32], 3)
        norm, bias = rng.random(2) < 0.6
        weights = random_weights(rng, c_m, c_i, c_z, norm=norm, bias=bias, variant=variant)
        act = random(rng, (rng.choice([1, 3, 20, 100]), rng.integers(1, 9), c_m), dtype)
        assert_within_bound(act, rng.random(act.shape[:2]) < 0.8, weights)

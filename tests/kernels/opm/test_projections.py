import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas.opm import Weights, calc_left_and_right_mul, projections
from tests.support import (
    REAL,
    bits,
    every_layout,
    every_real,
    every_side,
    generators,
    guarded,
    layouts,
    random,
    relative_error,
)
from tests.support.opm import assert_close, project, random_weights


def all_bits(results):
    return [bits(result) for result in results]


@every_real
@pytest.mark.parametrize("norm", [False, True])
@pytest.mark.parametrize("shape", [(100, 9, 256, 32), (49, 3, 64, 32), (7, 2, 700, 70)])
def test_against_float64(rng, dtype, norm, shape):
    act, mask = random(rng, shape[:3], dtype), rng.random(shape[:2]) < 0.8
    weights = random_weights(rng, *shape[2:], norm=norm)
    result = projections(act, mask, weights)
    assert_close(result[:2], project(act, mask, weights), dtype)
    assert result.norm.dtype == np.float32
    np.testing.assert_array_equal(result.norm, mask.T.astype(int) @ mask)


@every_real
@every_side
def test_every_tail_stays_inside_its_buffers(rng, dtype, side):
    for n in range(1, 67):
        act = guarded(random(rng, (n, 2, 69 - n), dtype), side)
        mask = guarded(rng.random((2, n), np.float32), side).T
        weights = random_weights(rng, 69 - n, 1 + 7 * n % 35)
        assert_close(projections(act, mask, weights)[:2], project(act, mask, weights), dtype)


@given(
    generators,
    st.tuples(st.integers(0, 60), st.integers(0, 11), st.integers(4, 40), st.integers(4, 20)),
    st.tuples(st.sampled_from(REAL), st.sampled_from(REAL)),
    st.sampled_from([bool, np.uint8, np.int64, sipblas.bfloat16, np.float64]),
    st.tuples(layouts, layouts),
    st.tuples(st.booleans(), st.booleans()),
)
def test_any_shapes_types_and_layouts(rng, shape, types, mask_type, layout, options):
    act, mask = random(rng, shape[:3], types[0]), random(rng, shape[:2], mask_type)
    weights = random_weights(rng, *shape[2:], norm=options[0], bias=options[1])
    result = projections(layout[0](act), layout[1](mask), weights, dtype=types[1])
    assert_close(result[:2], project(act, mask, weights), types[1])
    assert relative_error(result.norm, mask.T.astype(float) @ mask.astype(float)) < 1e-6
    assert all_bits(result) == all_bits(projections(act, mask, weights, dtype=types[1]))


@every_layout
def test_layouts_too_large_for_one_block(rng, layout):
    act, mask = random(rng, (70, 40, 128), np.float32), rng.random((70, 40)) < 0.5
    weights = random_weights(rng, 128, 4)
    clean = projections(act, mask, weights)
    assert all_bits(projections(layout(act), mask, weights)) == all_bits(clean)


@every_real
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_masked_positions_are_exactly_zero(rng, dtype, poison):
    act, mask = random(rng, (110, 5, 20), dtype), rng.random((110, 5)) < 0.6
    mask[40:100] = mask[:, 3] = False
    weights = random_weights(rng, 20, 6)
    clean = projections(act, mask, weights)
    act[~mask] = poison
    assert all_bits(projections(act, mask, weights)) == all_bits(clean)
    assert not clean.left.transpose(2, 0, 1)[~mask].astype(float).any()


@pytest.mark.parametrize(("scale", "mean"), [(1, 1e5), (1e30, 0), (7e37, 0), (1e-30, 0), (0, 3)])
def test_layer_norm_at_any_scale(rng, scale, mean):
    act = (scale * rng.standard_normal((20, 3, 50)) + mean).astype(np.float32)
    weights = random_weights(rng, 50, 8)
    expected = project(act, np.ones((20, 3)), weights)
    assert_close(projections(act, None, weights)[:2], expected, np.float32)


def test_shards_are_rows_of_the_whole(rng):
    act, mask = random(rng, (21, 150, 16), np.float32), rng.random((21, 150))
    weights = random_weights(rng, 16, 5)
    whole = projections(act, mask, weights)
    for start, stop in [(0, 7), (7, 7), (7, 140), (140, 150)]:
        shard = projections(act[:, start:stop], mask, weights, res_offset=start)
        assert all_bits(shard) == [bits(part[start:stop]) for part in whole]


@every_real
def test_workers_do_not_change_a_bit(rng, dtype):
    act, mask = random(rng, (100, 30, 64), dtype), rng.random((100, 30))
    weights = random_weights(rng, 64, 32)
    serial = all_bits(projections(act, mask, weights, workers=1))
    for workers in (2, 5, 61):
        assert all_bits(projections(act, mask, weights, workers=workers)) == serial


@every_real
def test_kutacc_layouts(rng, dtype):
    act, mask = random(rng, (4, 53, 24), dtype), rng.random((9, 53)) < 0.7
    mask[3] = False
    weights = random_weights(rng, 24, 7)
    result = calc_left_and_right_mul(act, mask, weights, mask_bias=2 * 53)
    unmasked = project(act.swapaxes(0, 1), np.ones((53, 4)), weights, normalize=False)
    assert_close([result.left_proj, result.right_proj], [p.swapaxes(0, 1) for p in unmasked], dtype)
    masked = [p * mask[2:6, None] for p in unmasked]
    assert_close([result.left_proj_, result.right_proj_], masked, dtype)
    np.testing.assert_array_equal(result.norm, mask[2:6].astype(int) @ mask.T)
    assert all(part.flags.c_contiguous for part in result)


def test_the_normaliser_counts_past_bfloat16():
    act = np.ones((1001, 1, 1), sipblas.bfloat16)
    assert projections(act, None, Weights([[1]], [[1]])).norm == 1001

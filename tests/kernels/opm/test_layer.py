import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import opm
from sipblas._blocks.outer_product import _tuning
from sipblas._blocks.outer_product._contraction import Contraction
from tests.support import (
    EMULATED,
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
from tests.support import opm as reference
from tests.support.opm import assert_layer, ragged_mask, random_weights

every_variant = pytest.mark.parametrize("variant", ["alphafold", "boltz"])


@pytest.fixture(params=["direct", "folded"])
def path(request, monkeypatch):
    monkeypatch.setattr(Contraction, "_folding_is_cheaper", lambda _: request.param == "folded")


@every_real
@every_variant
@pytest.mark.parametrize(
    ("n_seq", "n_res", "c_i", "c_z"),
    [(1, 1, 1, 1), (8, 19, 32, 16), (37, 17, 5, 33), (7, 35, 9, 130), (300, 5, 33, 2)],
)
def test_matches_double_precision(rng, path, dtype, variant, n_seq, n_res, c_i, c_z):
    weights = random_weights(rng, 20, c_i, c_z, variant=variant)
    act, mask = random(rng, (n_seq, n_res, 20), dtype), ragged_mask(rng, n_seq, n_res)
    result = opm.outer_product_mean(act, mask, weights)
    assert result.dtype == dtype
    assert result.flags.c_contiguous
    assert_layer(result, reference.layer(act, mask, weights), mask)


@given(generators, st.tuples(*[st.integers(1, n) for n in (70, 27, 9, 9, 40)]), layouts, layouts)
def test_any_shape_and_layout(rng, sizes, layout, out_layout):
    n_seq, n_res, c_m, c_i, c_z = sizes
    weights = random_weights(rng, c_m, c_i, c_z, norm=c_m > 4, bias=n_seq % 2 == 1)
    act = random(rng, (n_seq, n_res, c_m), np.float32)
    mask = (rng.random((n_seq, n_res)) < rng.random()) * rng.uniform(0.5, 2, (n_seq, n_res))
    clean = opm.outer_product_mean(act, mask, weights)
    # A few numbers may cancel by chance, so the error is held against the size of their terms.
    exact = reference.layer(act, mask, weights)
    assert np.linalg.norm(clean - exact) <= 1e-5 * max(np.linalg.norm(exact), 10 * c_i)
    out = out_layout(np.full_like(clean, np.nan))
    assert opm.outer_product_mean(layout(act), layout(mask), weights, out=out) is out
    assert bits(out) == bits(clean)


@every_real
@every_layout
def test_out_in_any_layout(rng, dtype, layout):
    weights, mask = random_weights(rng, 4, 3, 5), ragged_mask(rng, 6, 7)
    act = random(rng, (6, 7, 4), dtype)
    out = layout(np.zeros((7, 7, 5), dtype))
    opm.outer_product_mean(layout(act), mask, weights, out=out)
    assert bits(out) == bits(opm.outer_product_mean(act, mask, weights))


@every_side
@every_real
def test_stays_within_its_arrays(rng, path, side, dtype):
    weights, act = random_weights(rng, 7, 3, 19), random(rng, (5, 13, 7), dtype)
    out = guarded(np.zeros((13, 13, 19), dtype), side)
    opm.outer_product_mean(guarded(act, side), None, weights, out=out)
    assert_layer(out, reference.layer(act, None, weights), np.ones((5, 13)))


def test_half_precision_sum_does_not_overflow():
    weights = opm.Weights([[4]], [[4]], [[1]], outer_b=[0])
    assert opm.outer_product_mean(np.ones((5120, 1, 1), np.float16), None, weights) == 16


@pytest.mark.parametrize("n_res", [2, 13, 110])
@pytest.mark.parametrize(
    ("variant", "shown", "hidden"), [("alphafold", 1 / 4.001, 1000), ("boltz", 1, 1)]
)
def test_output_bias_reaches_every_tile(path, n_res, variant, shown, hidden):
    weights = opm.Weights([[1]], [[1]], [[0]], outer_b=[1], variant=variant)
    mask = np.ones((4, n_res))
    mask[:, 1] = 0
    result = opm.outer_product_mean(np.ones((4, n_res, 1), np.float32), mask, weights)[..., 0]
    np.testing.assert_allclose(result, np.where(mask.T @ mask, shown, hidden), rtol=1e-6)


@every_real
def test_masked_positions_add_nothing(rng, path, dtype):
    weights, mask = random_weights(rng, 8, 4), ragged_mask(rng, 9, 14)
    act = random(rng, (9, 14, 8), dtype)
    clean = opm.outer_product_mean(act, mask, weights)
    act[~mask] = np.nan
    assert bits(opm.outer_product_mean(act, mask, weights)) == bits(clean)


def test_nan_stays_in_its_row_and_column(rng, path):
    act = random(rng, (5, 30, 8), np.float32)
    act[2, 13, 0] = np.nan
    result = opm.outer_product_mean(act, None, random_weights(rng, 8, 3))
    expected = np.zeros(result.shape, bool)
    expected[13] = expected[:, 13] = True
    np.testing.assert_array_equal(np.isnan(result), expected)


@every_variant
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (2, 3)])
def test_nothing_to_sum(rng, variant, shape):
    weights = random_weights(rng, 4, 2, variant=variant)
    act, mask = np.ones((*shape, 4), np.float32), np.zeros(shape)
    exact = reference.layer(act, mask, weights)
    assert_layer(opm.outer_product_mean(act, mask, weights), exact, mask)
    assert_layer(opm.contract(*opm.projections(act, mask, weights), weights), exact, mask)


@pytest.mark.parametrize("dtype", REAL[1:], ids=str)
def test_same_bits_for_any_workers(rng, path, dtype):
    mask = rng.random((20, 37 if EMULATED else 130))
    weights, act = random_weights(rng, 8, 4, 8), random(rng, (*mask.shape, 8), dtype)
    results = {bits(opm.outer_product_mean(act, mask, weights, workers=n)) for n in (1, 2, 37)}
    assert len(results) == 1


def test_many_slabs_and_bands(rng, path, monkeypatch):
    monkeypatch.setattr(_tuning, "BAND_PAIRS", 100)
    monkeypatch.setattr(_tuning, "PIECE_ELEMENTS", 700)
    weights, mask = random_weights(rng, 3, 2, 2), ragged_mask(rng, 5, 420)
    act, calls = random(rng, (5, 420, 3), np.float32), []
    out = np.full((420, 420, 2), np.nan, np.float32)
    exact = reference.layer(act, mask, weights)

    def progress(done, total):
        assert not np.isnan(out[:done]).any()
        calls.append((done, total))

    opm.outer_product_mean(act, mask, weights, out=out, progress=progress, workers=1)
    assert_layer(out, exact, mask)
    assert len(calls) > 1
    assert calls == sorted(set(calls))
    assert calls[-1] == (420, 420)


@every_real
@every_variant
def test_contract_finishes_a_shard(rng, path, dtype, variant):
    weights, mask = random_weights(rng, 8, 5, 7, variant=variant), ragged_mask(rng, 11, 15)
    act = random(rng, (11, 15, 8), dtype)
    left, _, norm = opm.projections(act[:, :6], mask, weights)
    result = opm.contract(left, opm.projections(act, mask, weights).right, norm, weights)
    assert result.dtype == dtype
    assert_layer(result, reference.layer(act, mask, weights)[:6], mask)


@every_layout
def test_contract_takes_any_operands(rng, layout):
    weights = random_weights(rng, 2, 3)
    left, right = random(rng, (4, 3, 6), np.float16), random(rng, (5, 3, 6), sipblas.bfloat16)
    norm = rng.integers(0, 5, (4, 5))
    left[1], norm[2] = 0, 0
    result = opm.contract(layout(left), layout(right), layout(norm), weights)
    assert result.dtype == np.float32
    assert relative_error(result, reference.contract(left, right, norm, weights)) < 1e-6
    zeros = opm.contract(0 * left, 0 * right, norm, weights, dtype=np.float32)
    assert relative_error(zeros, reference.contract(0 * left, right, norm, weights)) < 1e-6

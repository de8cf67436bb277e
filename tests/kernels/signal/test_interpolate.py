"""The interpolator, against tones and against its table's formula."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sipblas import complex32, signal
from tests.support import (
    bits,
    complex_types,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    wide,
)
from tests.support.signal import assert_near


def by_table(x, positions, table):
    phases, taps = len(table) - 1, table.shape[1]
    whole = np.floor(positions)
    picks = whole.astype(int)[:, None] + 1 - taps // 2 + np.arange(taps)
    weights = table[np.rint((positions - whole) * phases).astype(int)]
    return (x[picks.clip(0, len(x) - 1)] * weights).sum(1)


@given(generators, st.integers(1, 60), st.integers(1, 50), st.integers(1, 35), st.data())
def test_a_table_of_the_callers(rng, n, count, taps, data):
    x = data.draw(layouts)(random(rng, (3, n), data.draw(operand_types)))
    table = random(rng, (data.draw(st.integers(1, 33)), taps), np.float32)
    shape = data.draw(st.sampled_from([count, (1, count), (3, count)]))
    positions = rng.uniform(-20, n + 20, shape).astype(data.draw(st.sampled_from("fdi")))
    each = np.broadcast_to(positions.astype(float), (3, count))
    exact = np.array([by_table(*pair, table) for pair in zip(wide(x), each, strict=True)])
    options = {"taps": table, "dtype": data.draw(complex_types)}
    size = abs(wide(x)).max() * abs(table).sum(1).max()
    assert_near(signal.interpolate(x, positions, **options), exact, size=size)
    assert_near(signal.interpolate(x.T, positions.T, axis=0, **options), exact.T, size=size)


@pytest.mark.parametrize("dtype", [np.complex64, complex])
@pytest.mark.parametrize(
    ("taps", "highest", "error"), [(8, 0.25, 1e-2), (16, 0.3, 3e-4), (32, 0.37, 2e-5)]
)
def test_tones_have_the_documented_error(rng, taps, highest, error, dtype):
    cycles, positions = np.linspace(-highest, highest, 21)[:, None], rng.uniform(40, 160, 500)
    x = np.exp(2j * np.pi * cycles * np.arange(200)).astype(dtype)
    result = signal.interpolate(x, positions, taps=taps)
    assert abs(result - np.exp(2j * np.pi * cycles * positions)).max() < error


def test_whole_positions_give_the_samples_and_far_ones_the_ends(rng):
    x = random(rng, 50, complex32)
    assert bits(signal.interpolate(x, np.arange(50))) == bits(x)
    assert bits(signal.interpolate(x, [-1e300, -99.5, 99.5, 2.0**63])) == bits(x[[0, 0, -1, -1]])


def test_a_nan_reaches_only_the_positions_whose_taps_cover_it(rng):
    x = random(rng, 100, np.complex64)
    x[50] = np.nan
    result = signal.interpolate(x, np.arange(100) + 0.5, taps=6)
    assert np.flatnonzero(np.isnan(result)).tolist() == list(range(47, 53))


def test_workers_do_not_change_a_bit(rng):
    x, positions = random(rng, (3, 9000), complex32), rng.uniform(0, 9000, 20_000)
    serial = bits(signal.interpolate(x, positions, workers=1))
    assert bits(signal.interpolate(x, positions, workers=5)) == serial


@every_side
@pytest.mark.parametrize("taps", [2, 6, 16, 18])
def test_nothing_is_touched_beyond_the_arrays(rng, taps, side):
    x, positions = random(rng, 40, complex32), np.arange(-3, 43, 0.7)
    out = guarded(np.zeros(len(positions), complex32), side)
    signal.interpolate(guarded(x, side), guarded(positions, side), taps=taps, out=out)
    assert_near(out, signal.interpolate(wide(x), positions, taps=taps))

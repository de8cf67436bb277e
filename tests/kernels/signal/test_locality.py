"""A NaN or a burst reaches only the outputs whose taps reach it."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from sipblas import complex32, signal
from sipblas.signal import _kernels
from tests.support import SINGLE, bits, every_layout, generators, random, relative_error, wide


def streamed(h, x):
    stream = signal.Filter(h)
    return np.concatenate([*map(stream, np.array_split(x, 3)), stream.flush()])


FILTERS = {
    "upfirdn": signal.upfirdn,
    "Filter": streamed,
    "convolve": lambda h, x: signal.convolve(x, h),
}
every_filter = pytest.mark.parametrize("function", FILTERS.values(), ids=FILTERS)


@every_filter
@pytest.mark.parametrize(("dtype", "taps"), [("F", 201), (complex32, 900), ("f", 99), ("D", 65)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_what_is_not_finite(rng, function, dtype, taps, value):
    x, h = random(rng, 100_000, dtype), 1 + rng.random(taps)
    clean = function(h, x)
    x[50_000] = value
    result = function(h, x)
    spoilt = ~np.isfinite(wide(result))
    assert np.flatnonzero(spoilt).tolist() == list(range(50_000, 50_000 + taps))
    assert relative_error(result[~spoilt], wide(clean[~spoilt])) < (1e-3 if taps > 500 else 1e-6)


@every_filter
def test_the_outputs_before_a_burst(rng, function):
    x, h = random(rng, 100_000, "F"), scipy.signal.firwin(255, 0.2)
    x[50_000:50_100] *= 1e6
    before = slice(49_700, 50_000)
    assert relative_error(function(h, x)[before], np.convolve(wide(x), h)[before]) < 1e-6


SHAPED_TAPS = {
    "delayed": np.r_[np.zeros(200), scipy.signal.firwin(55, 0.2)],
    "decaying": np.exp(-np.arange(1000) / 30),
    "tapered": scipy.signal.firwin(255, 0.1, window="blackman"),
    "two paths": np.r_[1, np.zeros(500), 0.5],
}


@pytest.mark.parametrize("h", SHAPED_TAPS.values(), ids=SHAPED_TAPS)
@pytest.mark.parametrize("length", [1, 100, 3000])
def test_a_burst_under_weak_taps(rng, h, length):
    level = np.ones(30_000, np.float32)
    level[15_000 : 15_000 + length] = 1e6
    x = random(rng, 30_000, "F") * level
    error = abs(signal.upfirdn(h, x) - np.convolve(wide(x), h))
    # The few samples under two taps may be small by chance, within the burst as outside it.
    room = 40 * SINGLE * np.sqrt(np.convolve(abs(wide(x)) ** 2 + level**2, h**2))
    assert (error <= room)[1000:-1000].all()


@every_filter
@pytest.mark.parametrize("dtype", "FD")
def test_more_taps_than_samples(rng, function, dtype):
    x, h = random(rng, 2000, dtype), random(rng, 4001, "f")
    x[1500:1600] *= 1e6
    result, exact = function(h, x), np.convolve(wide(x), h)
    for part in slice(1200, 1500), slice(1500, 5600), slice(5600, None):
        assert relative_error(result[part], exact[part]) < 2e-6
    x[300] = np.nan
    assert np.flatnonzero(np.isnan(function(h, x))).tolist() == list(range(300, 4301))


@pytest.mark.parametrize(("samples", "taps"), [(50, 500), (50, 5000), (3000, 200), (5, 9)])
@pytest.mark.parametrize("dtype", "FD")
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
def test_a_nan_in_the_second_operand(rng, samples, taps, dtype, mode):
    x, h = random(rng, (2, samples), dtype), random(rng, (2, taps), dtype)
    h[0, [3, taps // 2, -4]] = np.nan
    exact = np.array([np.convolve(*pair) for pair in zip(x, h, strict=True)])
    count = scipy.signal.convolve(np.ones(samples), np.ones(taps), mode).size
    exact = exact[:, (exact.shape[1] - count) // 2 :][:, :count]
    np.testing.assert_allclose(signal.convolve(x, h, mode, axis=1), exact, atol=1e-4)


@given(
    generators,
    st.integers(60, 700),
    st.sampled_from([(30_000,), (5, 6000)]),
    st.sampled_from("fF"),
    st.sampled_from([1, 30, 1000]),
    st.sampled_from(["full", "same", "valid"]),
)
def test_each_error_follows_the_samples_that_the_taps_reach(rng, taps, shape, dtype, run, mode):
    levels = rng.choice([0, 1e-6, 1e-3, 1, 1e4], shape[-1] // run, p=[0.4, 0.3, 0.2, 0.09, 0.01])
    x, h = (random(rng, shape, dtype) * levels.repeat(run)).astype(dtype), random(rng, taps, dtype)
    result = signal.convolve(x, h, mode, "direct").ravel()
    exact = np.concatenate([np.convolve(row, wide(h), mode) for row in np.atleast_2d(wide(x))])
    squares = [np.convolve(row, np.ones(taps), mode) for row in np.atleast_2d(abs(wide(x)) ** 2)]
    # One sample may be all that an output has.
    room = 40 * SINGLE * np.linalg.norm(h) * np.sqrt(np.concatenate(squares))
    assert (abs(result - exact) <= room).all()


@every_layout
def test_a_burst_in_any_layout(rng, layout):
    x, h = random(rng, (5, 6000), complex32), random(rng, 300, "f")
    x[1, 3000], x[3, 100:900] = 3000, 0
    expected = signal.convolve(x, h)
    out = layout(np.zeros_like(expected))
    assert bits(signal.convolve(layout(x), h, out=out, workers=3)) == bits(expected)


def test_steady_signals_keep_to_the_transforms(rng, monkeypatch):
    """Or the search for bursts could pass by summing everything directly."""
    x, h = random(rng, 100_000, "F"), random(rng, 255, "f")
    mended = signal.upfirdn(h, x)
    monkeypatch.setattr(_kernels, "mend", lambda *arguments: None)
    assert (mended != signal.upfirdn(h, x)).sum() < 10
    x[50_000] = np.nan
    assert np.isnan(signal.upfirdn(h, x)).sum() > 255


@pytest.mark.parametrize("method", ["direct", "fft"])
def test_a_result_that_fits_does_not_overflow_on_the_way(method):
    x, h = np.full(100_000, 1e37, np.complex64), np.ones(101) / 101
    assert relative_error(signal.convolve(x, h, method=method), np.convolve(wide(x), h)) < 1e-6
    assert relative_error(signal.upfirdn(h, x), np.convolve(wide(x), h)) < 1e-6
    image, box = np.full((300, 300), 1e37, np.float32), np.ones((30, 30), np.float32) / 900
    np.testing.assert_allclose(signal.convolve(image, box, "valid", "fft"), 1e37, rtol=1e-6)
    level = np.full(1000, 3e37, np.float32)
    np.testing.assert_allclose(signal.resample_poly(level, 2, 1, padtype="mean"), 3e37, rtol=1e-6)


def test_an_unchanged_rate_is_a_copy():
    x = np.array([1 + 1j, np.inf, 2])
    assert bits(signal.resample_poly(x, 2, 2)) == bits(x)


def test_a_stream_has_the_type_of_upfirdn(rng):
    h, x = random(rng, 9, "f"), np.arange(99, dtype=np.int16)
    assert streamed(h, x).dtype == scipy.signal.upfirdn(h, x).dtype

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

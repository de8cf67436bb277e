"""Direct, polyphase and overlap-save filters, against SciPy in double precision."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from sipblas import complex32, signal
from tests.support import (
    bits,
    complex_types,
    every_complex,
    every_layout,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    wide,
)
from tests.support.signal import assert_filtered, assert_near

modes = st.sampled_from(["full", "same", "valid"])
lengths = st.integers(1, 40) | st.integers(1, 700)
factors = st.sampled_from([1, 1, 2, 3, 4, 5, 8, 16, 17, 50, 147, 160])
tap_types = st.sampled_from([np.float32, float, complex32, complex])
RATES = [(1, 1), (1, 8), (3, 2), (160, 147), (7, 1), (1, 100)]


@st.composite
def signals(draw):
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 18]), max_size=2))
    axis = draw(st.integers(0, len(shape)))
    shape.insert(axis, draw(lengths))
    return draw(layouts)(random(draw(generators), shape, draw(operand_types))), axis


def each_signal(function, x, h, axis):
    """`function` of two vectors, for every signal and its taps."""
    h = wide(h) if h.ndim == 1 else np.moveaxis(wide(h), axis, -1)
    rows = np.vectorize(function, signature="(n),(k)->(m)")(np.moveaxis(wide(x), axis, -1), h)
    return np.moveaxis(rows, -1, axis)


@pytest.mark.parametrize("name", ["convolve", "correlate"])
@given(generators, signals(), lengths, modes, st.data())
def test_convolutions(name, rng, x_and_axis, taps, mode, data):
    x, axis = x_and_axis
    shape = [data.draw(st.sampled_from([1, n])) for n in x.shape]
    shape[axis] = taps
    h = random(rng, data.draw(st.sampled_from([taps, shape])), data.draw(tap_types))
    exact = each_signal(lambda x, h: getattr(scipy.signal, name)(x, h, mode), x, h, axis)
    out = data.draw(layouts)(np.zeros(exact.shape, data.draw(complex_types)))
    assert getattr(signal, name)(x, data.draw(layouts)(h), mode, axis=axis, out=out) is out
    assert_filtered(out, exact, x, h, axis)


@pytest.mark.parametrize("tap_type", [float, complex])
@pytest.mark.parametrize("taps", [16, 33, 128, 1024, 5000])
@pytest.mark.parametrize("shape", [(30_000,), (5, 6000), (40, 700)])
def test_long_signals(rng, shape, taps, tap_type):
    x, h = random(rng, shape, complex32), random(rng, taps, tap_type)
    for mode in ("full", "same"):
        exact = each_signal(lambda x, h, mode=mode: scipy.signal.fftconvolve(x, h, mode), x, h, -1)
        assert_filtered(signal.convolve(x, h, mode, dtype=np.complex64), exact, x, h)


def test_long_filters_of_their_own(rng):
    x, h = random(rng, (9000, 2, 3), complex32), random(rng, (700, 1, 3), complex)
    exact = scipy.signal.fftconvolve(wide(x), h, axes=0)
    assert_filtered(signal.convolve(x, h, axis=0), exact, x, h, 0)


@given(generators, signals(), lengths, tap_types, factors, factors, complex_types)
def test_upfirdn(rng, x_and_axis, taps, tap_type, up, down, dtype):
    (x, axis), h = x_and_axis, random(rng, taps, tap_type)
    x = x[(slice(None),) * axis + (slice(1 + 1500 * down // up),)]
    exact = scipy.signal.upfirdn(wide(h), wide(x), up, down, axis)
    assert_filtered(signal.upfirdn(h, x, up, down, axis, dtype=dtype), exact, x, h)


@every_complex
@pytest.mark.parametrize(("up", "down"), [*RATES, (6, 4), (147, 160)])
@pytest.mark.parametrize("shape", [(1,), (5003,), (300, 3)])
def test_resample_poly(rng, shape, up, down, dtype):
    x = random(rng, shape, dtype)
    result = signal.resample_poly(x, up, down)
    assert result.dtype == dtype
    assert_near(result, scipy.signal.resample_poly(wide(x), up, down), size=abs(wide(x)).max())


@given(generators, st.lists(st.integers(0, 5) | lengths, max_size=6), lengths, factors, factors)
def test_a_stream_is_one_upfirdn(rng, sizes, taps, up, down):
    sizes = [min(size, 500 * down // up) for size in sizes]
    x, h = random(rng, (2, 1 + sum(sizes)), np.complex64), random(rng, taps, float)
    stream = signal.Filter(h, up, down)
    pieces = [*map(stream, np.split(x, np.cumsum(sizes, dtype=int), -1)), stream.flush()]
    exact = scipy.signal.upfirdn(h, wide(x), up, down)
    assert_filtered(np.concatenate(pieces, -1), exact, x, h)


@pytest.mark.parametrize(("up", "down", "taps"), [(1, 1, 900), *[(*r, 33) for r in RATES]])
def test_workers_do_not_change_a_bit(rng, up, down, taps):
    x, h = random(rng, 150_001 // -(-up // down), np.complex64), random(rng, taps, float)
    serial = bits(signal.upfirdn(h, x, up, down, workers=1))
    assert all(bits(signal.upfirdn(h, x, up, down, workers=n)) == serial for n in (2, 7))


@every_layout
@pytest.mark.parametrize(("up", "down", "taps"), [(1, 1, 9), (1, 1, 500), (3, 2, 20), (1, 8, 40)])
def test_layouts_do_not_change_a_bit(rng, layout, up, down, taps):
    x, h = random(rng, (3, 4000), complex32), random(rng, taps, np.float32)
    expected = signal.upfirdn(h, x, up, down)
    out = layout(np.zeros_like(expected))
    assert bits(signal.upfirdn(layout(h), layout(x), up, down, out=out)) == bits(expected)


@every_side
@pytest.mark.parametrize(("up", "down", "taps"), [(1, 1, 900), *[(*r, 19) for r in RATES]])
@pytest.mark.parametrize("n", [1, 37, 5001])
def test_nothing_is_touched_beyond_the_arrays(rng, n, up, down, taps, side):
    x, h = guarded(random(rng, n, complex32), side), guarded(random(rng, taps, np.float32), side)
    exact = scipy.signal.upfirdn(wide(h), wide(x), up, down)
    out = guarded(np.zeros(exact.shape, complex32), side)
    assert_filtered(signal.upfirdn(h, x, up, down, out=out), exact, x, h)


@pytest.mark.parametrize(("up", "down"), RATES)
def test_a_nan_spreads_as_far_as_in_scipy(rng, up, down):
    x, h = random(rng, 3000, np.complex64), random(rng, 2 * up + 11, float)
    x[1500] = np.nan
    ours, theirs = (module.upfirdn(h, x, up, down) for module in (signal, scipy.signal))
    assert np.array_equal(np.isnan(ours), np.isnan(theirs))

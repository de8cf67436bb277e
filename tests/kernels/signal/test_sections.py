"""The recursive filter, against SciPy's in long double."""

import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from sipblas import signal
from tests.support import (
    COMPLEX,
    REAL,
    assert_rounded,
    bits,
    every_side,
    generators,
    guarded,
    layouts,
    random,
    wide,
)
from tests.support.machine import on_several_threads

LOWPASS = scipy.signal.butter(6, 0.1, output="sos")
# One signal of this length is cut into stretches on every tier.
LONG = 30_011


def assert_as_scipy(result, sos, x, axis=-1):
    exact = scipy.signal.sosfilt(sos, wide(x), axis)
    assert_rounded(result, exact, 1e-11 * abs(exact).max())


@given(
    generators,
    st.sampled_from([(1,), (300,), (LONG,), (3, 200), (37, 130), (2, 5, 9), (2, LONG)]),
    st.integers(1, 9),
    st.sampled_from([*COMPLEX, *REAL, np.dtype(float), np.dtype(complex), np.dtype("i2")]),
    st.data(),
)
def test_any_arguments(rng, shape, order, dtype, data):
    sos, x = scipy.signal.butter(order, 0.2, output="sos"), random(rng, shape, dtype)
    axis = data.draw(st.integers(-x.ndim, x.ndim - 1))
    result = signal.sosfilt(data.draw(layouts)(sos), data.draw(layouts)(x), axis)
    assert result.dtype == (float if dtype.kind == "i" else np.float32 if dtype in REAL else dtype)
    assert_as_scipy(result, sos, x, axis)
    out = data.draw(layouts)(np.zeros(shape, data.draw(st.sampled_from(COMPLEX))))
    assert_as_scipy(signal.sosfilt(sos, x, axis, out=out), sos, x, axis)


@pytest.mark.parametrize("dtype", "fFd")
@pytest.mark.parametrize("shape", [(3 * LONG,), (3 * LONG, 2), (999, 5, 7)])
def test_a_stream_carries_its_delays_as_scipys_does(rng, dtype, shape):
    x, pieces = random(rng, shape, dtype), []
    ours = start = random(rng, (3, 2, *shape[1:]), np.result_type(dtype, float))
    for block in np.split(x, [0, 7, len(x) // 2]):
        piece, ours = signal.sosfilt(LOWPASS, block, 0, ours)
        pieces.append(piece)
    exact, delays = scipy.signal.sosfilt(LOWPASS, x, 0, start)
    assert (ours.dtype, pieces[0].dtype) == (delays.dtype, x.dtype)
    assert_rounded(np.concatenate(pieces), exact, 1e-11 * abs(exact).max())
    np.testing.assert_allclose(ours, delays, 1e-9, 1e-12)


@pytest.mark.parametrize(
    "sos",
    [
        scipy.signal.butter(8, 1e-4, output="sos"),
        scipy.signal.butter(2, 5e-5, "high", output="sos"),
        scipy.signal.butter(4, 1e-6, "high", output="sos"),
        scipy.signal.ellip(8, 0.1, 100, [0.01, 0.0101], "band", output="sos"),
        [[1, 0, 0, 1, -1, 0]],
    ],
    ids=["narrow", "offset", "drift", "band", "integrator"],
)
def test_poles_near_the_unit_circle_lose_no_digit_of_the_result(rng, sos):
    x = random(rng, 200_000, "f") + 1
    exact = scipy.signal.sosfilt(np.longdouble(sos), x).astype(float)
    # SciPy's best is in double precision, rounded once. In single precision it keeps no digit.
    best = scipy.signal.sosfilt(np.float64(sos), x).astype("f")
    assert abs(signal.sosfilt(sos, x) - exact).max() <= 2 * abs(best - exact).max()


def test_a_nan_spoils_only_what_follows_it_in_its_signal(rng):
    x = random(rng, (2, LONG), "f")
    x[0, 20_000] = np.nan
    spoilt = np.isnan(signal.sosfilt(LOWPASS, x))
    assert spoilt[0, 20_000:].all() and spoilt.sum() == LONG - 20_000


def test_an_unstable_filter_rests_until_it_is_struck():
    x = np.zeros(10**6, "f")
    x[-3] = 1
    assert signal.sosfilt([1, 0, 0, 1, -4, 0], x)[-4:].tolist() == [0, 1, 4, 16]


@pytest.mark.parametrize("dtype", "fd")
def test_an_overflow_is_reported(dtype):
    with pytest.warns(RuntimeWarning, match="overflow encountered in sosfilt"):
        signal.sosfilt([1, 0, 0, 1, -4, 0], np.ones(999, dtype))


def test_complex_sections_and_delays_make_a_real_signal_complex(rng):
    x, sos = random(rng, 50, "f"), [[1, 0, 0, 1, -0.5j, 0]]
    assert_as_scipy(signal.sosfilt(sos, x), sos, x)
    zi = np.full((3, 2), 1j)
    result, exact = (each.sosfilt(LOWPASS, x, zi=zi)[0] for each in (signal, scipy.signal))
    assert result.dtype == np.complex64
    assert_rounded(result, exact, 1e-11)


@pytest.mark.parametrize("shape", [(10 * LONG,), (99, 5000)])
def test_neither_workers_nor_working_in_place_changes_a_bit(rng, shape):
    x = random(rng, shape, "F")
    serial = bits(signal.sosfilt(LOWPASS, x, workers=1))
    with on_several_threads():
        assert bits(signal.sosfilt(LOWPASS, x, out=x, workers=3)) == serial


@every_side
@pytest.mark.parametrize("dtype", [COMPLEX[0], np.float32], ids=str)
@pytest.mark.parametrize("shape", [(1,), (5, 131), (LONG,)])
def test_nothing_is_touched_beyond_the_arrays(rng, shape, dtype, side):
    x, out = (guarded((99 * random(rng, shape, dtype)).astype(dtype), side) for _ in range(2))
    assert_as_scipy(signal.sosfilt(LOWPASS, x, out=out), LOWPASS, x)


def test_an_offset_far_above_the_signal_leaves_the_stretches_accurate(rng):
    sos = scipy.signal.butter(4, 5e-5, "high", output="sos")
    x, zi = random(rng, (10**6,), np.float32) + 1e6, scipy.signal.sosfilt_zi(sos) * 1e6
    exact = scipy.signal.sosfilt(sos.astype(np.longdouble), x, zi=zi)[0]
    assert abs(signal.sosfilt(sos, x, zi=zi)[0] - exact).max() < 5e-10 * 1e6

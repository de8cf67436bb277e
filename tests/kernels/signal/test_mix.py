"""The mixer, against phases that are reduced in exact arithmetic."""

from fractions import Fraction

import mpmath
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


def phasors(frequency, start, count):
    top, bottom = Fraction(frequency).as_integer_ratio()
    return np.exp(
        2j * np.pi * np.array([top * (start + k) % bottom / bottom for k in range(count)])
    )


@given(
    generators,
    st.sampled_from([(1,), (50,), (3, 70), (2100, 2), (5000,)]),
    st.floats(-3, 3) | st.fractions(-1, 1, max_denominator=10**9),
    st.integers(-5000, 5000) | st.integers(0, 2**62),
    st.data(),
)
def test_any_arguments(rng, shape, frequency, start, data):
    x = data.draw(layouts)(random(rng, shape, data.draw(operand_types)))
    axis = data.draw(st.integers(0, x.ndim - 1))
    exact = (wide(x).swapaxes(axis, -1) * phasors(frequency, start, shape[axis])).swapaxes(axis, -1)
    out = data.draw(layouts)(np.zeros(shape, data.draw(complex_types | st.just(complex))))
    assert_near(signal.mix(x, frequency, start=start, axis=axis, out=out), exact)


@pytest.mark.parametrize("frequency", [Fraction(-17, 84), Fraction(6, 7), Fraction(1, 11)])
def test_double_precision_does_not_drift(frequency):
    top, bottom = frequency.as_integer_ratio()
    with mpmath.workdps(30):
        turn = [complex(mpmath.expjpi(mpmath.mpf(2 * top * k) / bottom)) for k in range(bottom)]
    result = signal.mix(np.ones(2**21, complex), frequency)
    assert_near(result, np.resize(turn, len(result)), roundings=4)


def test_phasors_on_the_axes_are_exact():
    result = signal.mix(np.ones(2048, complex), Fraction(1, 12))
    assert result[::3].tolist() == np.resize([1, 1j, -1, -1j], 683).tolist()


@pytest.mark.parametrize("dtype", [complex32, np.complex64])
def test_a_stream_does_not_depend_on_its_blocks(rng, dtype):
    x, start = random(rng, 70_000, dtype), 10**12 + 7
    whole = bits(signal.mix(x, 0.123, start=start))
    for first, last in [(0, 1), (1, 2500), (2500, 2500), (2500, 70_000)]:
        signal.mix(x[first:last], 0.123, start=start + first, out=x[first:last], workers=3)
    assert bits(x) == whole


@every_side
@pytest.mark.parametrize("n", [1, 19, 4099])
def test_nothing_is_touched_beyond_the_arrays(rng, n, side):
    x, out = (guarded(random(rng, n, complex32), side) for _ in range(2))
    assert_near(signal.mix(x, -0.3, out=out), wide(x) * phasors(-0.3, 0, n))

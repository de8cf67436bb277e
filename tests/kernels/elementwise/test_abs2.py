import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes

from sipblas import abs2, complex32
from tests.support import (
    SINGLE,
    assert_rounded,
    bits,
    every_complex,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    wide,
)


def assert_squared(result, x):
    exact = wide(x).real ** 2 + wide(x).imag ** 2
    assert_rounded(result, exact, 2 * np.finfo(result.dtype.type).eps * exact)


@every_complex
@every_side
def test_every_length_between_guard_pages(rng, dtype, side):
    for n in [*range(70), 8193]:
        x, out = random(rng, n, dtype), guarded(np.zeros(n, np.float32), side)
        assert_squared(abs2(guarded(x, side), out=out), x)


@given(
    generators, array_shapes(min_dims=0, max_side=70, max_dims=2), operand_types, layouts, layouts
)
def test_any_type_and_layout(rng, shape, dtype, layout, out_layout):
    x = random(rng, shape, dtype)
    clean = abs2(x)
    assert clean.dtype == (np.float64 if dtype in (np.int8, complex) else np.float32)
    assert_squared(clean, x)
    assert bits(abs2(layout(x), out=out_layout(np.zeros_like(clean)))) == bits(clean)


def test_squares_that_a_half_type_cannot_hold():
    x = np.array([2.0**-24, 65504j, np.inf, np.nan], complex32)
    np.testing.assert_array_equal(abs2(x), [2.0**-48, 65504.0**2, np.inf, np.nan])


def test_float64_is_computed_in_double_precision():
    x = np.array([1 + 2 * SINGLE, 2.0**100], np.complex64)
    assert abs2(x, dtype=float).tolist() == [(1 + 2 * SINGLE) ** 2, 2.0**200]


@pytest.mark.parametrize("part", ["real", "imag"])
def test_out_may_be_a_part_of_the_input(rng, part):
    x = random(rng, 50_000, np.complex64)
    clean = abs2(x, workers=1)
    assert bits(abs2(x, out=getattr(x, part), workers=3)) == bits(clean)

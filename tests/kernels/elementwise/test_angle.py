from itertools import product

import numpy as np
from hypothesis import given
from hypothesis.extra.numpy import array_shapes

from sipblas import angle
from tests.support import bits, every_complex, generators, layouts, operand_types, random, wide


def assert_close(result, x):
    exact = np.angle(wide(x))
    assert np.all(abs(result - exact) <= 3 * np.spacing(abs(exact).astype(result.dtype)))


def test_all_the_way_round_at_any_size(rng):
    x = np.exp(1j * np.linspace(-4, 4, 50_001)) * 10 ** rng.uniform(-40, 38, 50_001)
    x = x.astype(np.complex64)
    assert_close(angle(x), x)


@every_complex
def test_zeros_infinities_and_nan_are_numpys(dtype):
    parts = [0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan]
    x = np.array([complex(*pair) for pair in product(parts, parts)], np.complex64)
    result, expected = angle(x.astype(dtype)), np.angle(x)
    np.testing.assert_allclose(result, expected, rtol=3e-7)
    assert (np.signbit(result) == np.signbit(expected))[~np.isnan(expected)].all()


@given(
    generators, array_shapes(min_dims=0, max_side=70, max_dims=2), operand_types, layouts, layouts
)
def test_any_type_and_layout(rng, shape, dtype, layout, out_layout):
    x = random(rng, shape, dtype)
    clean = angle(x)
    assert_close(clean, x)
    assert bits(angle(layout(x), out=out_layout(np.zeros_like(clean)))) == bits(clean)

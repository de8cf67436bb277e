"""x + alpha * y."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import sipblas
from sipblas import complex32
from tests.support import (
    complex_types,
    every_complex,
    every_side,
    generators,
    guarded,
    layouts,
    operand_types,
    random,
    wide,
)
from tests.support.signal import assert_near


@given(
    generators,
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=19),
    st.sampled_from([1, -1, 0.3, 2 - 1j]),
    st.data(),
)
def test_any_operands(rng, shapes, alpha, data):
    x, y = (
        data.draw(layouts)(random(rng, shape, data.draw(operand_types)))
        for shape in shapes.input_shapes
    )
    out = data.draw(layouts)(np.zeros(shapes.result_shape, data.draw(complex_types)))
    size = abs(wide(x)) + abs(alpha * wide(y))
    assert_near(sipblas.add(x, y, alpha=alpha, out=out), wide(x) + alpha * wide(y), 4, size)


@every_complex
@pytest.mark.parametrize("alpha", [1, -2])
def test_a_real_alpha_keeps_the_parts_apart(dtype, alpha):
    x, y = np.full(40, 1 + 1j, dtype), np.full(40, complex(np.inf, 1), dtype)
    assert set(wide(sipblas.add(x, y, alpha=alpha))) == {complex(alpha * np.inf, 1 + alpha)}


def test_the_product_is_not_rounded_to_half_precision():
    x = np.full(3, 60000, complex32)
    assert wide(sipblas.add(x, x, alpha=-2, out=x)).tolist() == [-60000] * 3


@every_side
@pytest.mark.parametrize("n", [1, 19, 100])
def test_nothing_is_touched_beyond_the_arrays(rng, n, side):
    x, y, out = (guarded(random(rng, n, complex32), side) for _ in range(3))
    assert_near(sipblas.add(x, y, out=out), wide(x) + wide(y), 1)


def test_nothing_is_narrowed_before_it_is_subtracted():
    t = 1.7e9 + np.arange(3.0)
    assert sipblas.add(t[:, None], t, alpha=-1, dtype=np.complex64)[0].tolist() == [0, -1, -2]

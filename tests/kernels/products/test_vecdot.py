import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from sipblas import complex32, vecdot
from tests.support import (
    EMULATED,
    SINGLE,
    assert_rounded,
    bits,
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


def dot(x, y, axis):
    return (np.moveaxis(x, axis, -1).conj() * np.moveaxis(y, axis, -1)).sum(-1)


def assert_dot(result, x, y, axis=-1):
    x, y = wide(x), wide(y)
    slack = 8 * SINGLE * dot(abs(x), abs(y), axis)
    assert_rounded(result, np.asarray(dot(x, y, axis)), slack)


@every_complex
@every_side
def test_every_length_between_guard_pages(rng, dtype, side):
    for n in [*range(70), 128, 129, 1025, 2049, 20_001]:
        x, y = random(rng, (2, 3, n), dtype)
        assert_dot(vecdot(guarded(x, side), guarded(y, side)), x, y)


@given(
    generators,
    mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0, max_side=5),
    st.sampled_from([0, 1, 3, 50, 1100]),
    st.tuples(operand_types, operand_types),
    layouts,
    st.data(),
)
def test_any_axis_type_and_layout_is_numpys(rng, batches, n, types, layout, data):
    rank = 1 + min(map(len, batches.input_shapes))
    axis = data.draw(st.integers(-rank, rank - 1))
    x, y = (
        np.moveaxis(random(rng, (*batch, n), dtype), -1, axis)
        for batch, dtype in zip(batches.input_shapes, types, strict=True)
    )
    assert_dot(vecdot(layout(x), layout(y), axis=axis), x, y, axis)


@pytest.mark.parametrize("n", [128, 1000, 3000, 100_000 if EMULATED else 20_000_000])
def test_a_long_sum_is_as_accurate_as_a_pairwise_one(n):
    x = np.broadcast_to(np.complex64(0.1 + 0.3j), n)
    assert abs(vecdot(x, x) / (n * abs(complex(x[0])) ** 2) - 1) < 16 * SINGLE


def test_the_first_operand_is_conjugated_and_the_sum_is_not_in_half_precision():
    assert complex(vecdot(np.full(3000, 1j, complex32), np.ones(3000, complex32))) == -3000j


@every_layout
@pytest.mark.parametrize("shape", [(500, 7), (40, 300), (3, 50_000)])
def test_layouts_and_workers_change_no_bit(rng, layout, shape):
    x, y = random(rng, (2, *shape), np.complex64)
    assert bits(vecdot(layout(x), layout(y), workers=3)) == bits(vecdot(x, y, workers=1))

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import sipblas
from tests.support import (
    COMPLEX,
    SINGLE,
    assert_rounded,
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


def assert_product(result, x, y):
    assert_rounded(result, wide(x) * wide(y), 2 * SINGLE * abs(wide(x)) * abs(wide(y)))


@every_complex
def test_known_answer(dtype):
    x = np.array([[1 + 1j, 1 + 1j], [2 + 2j, 2 + 2j]]).astype(dtype)
    result = sipblas.mul(x, x)
    assert result.dtype == dtype
    assert wide(result).tolist() == [[2j, 2j], [8j, 8j]]


def test_products_that_overflow_half_precision_on_the_way():
    x = np.array([260 + 100j], sipblas.complex32)
    assert wide(sipblas.mul(x, x)) == 57600 + 52000j
    assert sipblas.mul(x, x, conj=True, dtype=np.complex64) == 77600


@every_complex
@every_side
@pytest.mark.parametrize("conj", [False, True])
def test_every_tail_stays_inside_its_buffers(rng, dtype, side, conj):
    for n in range(100):
        x, y, out = (guarded(random(rng, n, dtype), side) for _ in range(3))
        assert sipblas.mul(x, y, conj=conj, out=out) is out
        assert_product(out, x, wide(y).conj() if conj else y)


@pytest.mark.parametrize("types", list(itertools.product(COMPLEX, repeat=3)), ids=str)
def test_every_mix_of_types(rng, types):
    x, y = random(rng, 77, types[0]), random(rng, 77, types[1])
    result = sipblas.mul(x, y, dtype=types[2])
    assert result.dtype == types[2]
    assert_product(result, x, y)


@every_complex
@every_layout
def test_layouts_give_the_same_bits(rng, dtype, layout):
    for shape in [(70, 67), (300, 3, 5), (2, 3, 2100)]:
        x, y = random(rng, shape, dtype), random(rng, shape, dtype)
        clean = bits(sipblas.mul(x, y))
        assert bits(sipblas.mul(layout(x), y)) == clean
        assert bits(sipblas.mul(layout(x), layout(y))) == clean
        assert bits(sipblas.mul(x, layout(y), out=layout(x))) == clean


@every_complex
@every_side
@pytest.mark.parametrize("step", [-1, 2, -3])
def test_any_steps_stay_inside_their_buffers(rng, dtype, side, step):
    for n in [*range(1, 70), 1001]:
        x = guarded(random(rng, abs(step) * (n - 1) + 1, dtype), side)[::step]
        y = guarded(random(rng, n, dtype), side)
        for pair in [(x, y), (y, x), (x, x), (x, y[::-1])]:
            expected = sipblas.mul(*map(np.copy, pair), conj=True)
            assert bits(sipblas.mul(*pair, conj=True)) == bits(expected)


@every_complex
@every_side
@pytest.mark.parametrize("result_type", COMPLEX, ids=str)
def test_short_rows_far_apart_stay_inside_their_buffers(rng, dtype, side, result_type):
    for shape in [(3, 5, 8), (2, 19, 13), (33, 3, 71), (5, 7, 300), (2, 130, 128)]:
        x, y = (guarded(random(rng, shape, dtype), side) for _ in range(2))
        expected = sipblas.mul(x, y, conj=True, dtype=result_type)
        for view in (np.transpose, lambda a: a.swapaxes(-1, -2), lambda a: a[::-1, ::2]):
            out = guarded(np.zeros(view(x).shape, result_type), side)
            assert bits(sipblas.mul(view(x), view(y), conj=True, out=out)) == bits(view(expected))


@given(
    generators,
    mutually_broadcastable_shapes(num_shapes=2, max_dims=4, min_side=0, max_side=11),
    st.tuples(operand_types, operand_types, complex_types),
    st.tuples(layouts, layouts, layouts),
    st.booleans(),
)
def test_any_shapes_types_and_layouts(rng, shapes, types, layout, conj):
    x, y = (random(rng, shapes.input_shapes[i], types[i]) for i in range(2))
    out = layout[2](np.zeros(shapes.result_shape, types[2]))
    sipblas.mul(layout[0](x), layout[1](y), conj=conj, out=out)
    assert_product(out, x, wide(y).conj() if conj else y)
    assert bits(out) == bits(sipblas.mul(x, y, conj=conj, dtype=types[2]))


@given(generators, complex_types, st.integers(1, 3000), st.data())
def test_overlap_is_as_if_the_inputs_were_copied(rng, dtype, n, data):
    memory = random(rng, 2 * n + 20, dtype)
    views = st.builds(
        lambda start, step: memory[start :: abs(step)][:n][:: np.sign(step)],
        st.integers(0, 3),
        st.sampled_from([1, 1, -1, 2]),
    )
    x, y, out = (data.draw(views) for _ in range(3))
    expected = sipblas.mul(x.copy(), y.copy())
    assert bits(sipblas.mul(x, y, out=out)) == bits(expected)


@every_complex
@pytest.mark.parametrize("misalignment", [0, 3])
def test_a_result_larger_than_the_caches(rng, dtype, misalignment):
    x, y = random(rng, 1003, dtype), random(rng, 1003, dtype)
    out = np.zeros(4500 * 1003 + 3, dtype)[misalignment:][: 4500 * 1003].reshape(4500, 1003)
    sipblas.mul(np.tile(x, (4500, 1)), y, out=out)
    assert bits(out) == bits(sipblas.mul(x, y)) * 4500


@every_complex
def test_infinity_nan_and_signed_zero_follow_the_textbook_formula(dtype):
    parts = [0.0, -0.0, 1.0, -2.0, np.inf, -np.inf, np.nan]
    numbers = np.array([complex(*pair) for pair in itertools.product(parts, parts)])
    x, y = numbers[:, None], numbers
    with np.errstate(invalid="ignore"):
        exact = x.real * y.real - x.imag * y.imag, x.real * y.imag + x.imag * y.real
    result = wide(sipblas.mul(x.astype(dtype), y.astype(dtype)))
    for part, expected in zip((result.real, result.imag), exact, strict=True):
        np.testing.assert_array_equal(part, expected)
        np.testing.assert_array_equal(np.signbit(part[part == 0]), np.signbit(expected[part == 0]))


@every_complex
@every_side
@pytest.mark.parametrize("cols", [1, 2, 3, 4, 7, 8, 9, 16, 63, 64, 65, 1030])
def test_colwise_mul_scales_rows(rng, dtype, side, cols):
    mat = guarded(random(rng, (2, 37, cols), dtype), side)
    vec = guarded(random(rng, (3, 1, 37), dtype), side)
    result = sipblas.colwise_mul(mat, vec)
    assert result.dtype == dtype
    assert_product(result, mat, vec[..., None])


@every_complex
@every_side
@pytest.mark.parametrize("cols", range(2, 17))
def test_short_rows_give_the_bits_of_repeated_factors(rng, dtype, side, cols):
    for rows, conj in itertools.product([*range(2, 19), 1001], [False, True]):
        mat, vec = (guarded(random(rng, (rows, n), dtype), side) for n in (cols, 1))
        expected = sipblas.mul(mat, np.repeat(vec, cols, axis=1), conj=conj)
        assert bits(sipblas.mul(mat, vec, conj=conj)) == bits(expected)
        assert conj or bits(sipblas.colwise_mul(mat, vec[:, 0])) == bits(expected)
        assert bits(sipblas.mul(mat, vec, conj=conj, out=mat)) == bits(expected)


@every_layout
def test_colwise_mul_layouts(rng, layout):
    mat, vec = random(rng, (5, 300, 6), sipblas.complex32), random(rng, (5, 300), np.float32)
    result = sipblas.colwise_mul(layout(mat), layout(vec))
    assert_product(result, mat, vec[..., None])
    assert bits(result) == bits(sipblas.colwise_mul(mat, vec))


def test_colwise_mul_by_a_column_of_its_own_output(rng):
    mat = random(rng, (40, 100), np.complex64)
    before = mat.copy()
    assert_product(sipblas.colwise_mul(mat, mat[:, 0], out=mat), before, before[:, :1])

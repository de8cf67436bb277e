"""Sums, means and norms over any axes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import complex32
from tests.support import (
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
from tests.support.signal import assert_near


def numpy_norm(x, **options):
    if not hasattr(np.linalg, "vector_norm"):
        pytest.skip("the reference came with NumPy 2")
    return np.linalg.vector_norm(x, **options)


REFERENCES = {"sum": np.sum, "mean": np.mean, "vector_norm": numpy_norm}
every_reduction = pytest.mark.parametrize("name", REFERENCES)


def check(name, x, **options):
    exact = np.asarray(REFERENCES[name](wide(x), **options))
    size = np.max(REFERENCES[name](abs(wide(x)), **options))
    assert_near(np.asarray(getattr(sipblas, name)(x, **options)), exact, 4, size)


@every_reduction
@given(generators, st.lists(st.sampled_from([1, 2, 3, 8, 17, 33]), max_size=3), st.data())
def test_any_axes(name, rng, shape, data):
    x = data.draw(layouts)(random(rng, shape, data.draw(operand_types)))
    axes = st.lists(st.sampled_from(range(-x.ndim, 0)), unique=True) if shape else st.just([])
    check(name, x, axis=data.draw(st.none() | axes.map(tuple)), keepdims=data.draw(st.booleans()))


@every_reduction
@pytest.mark.parametrize(
    "shape", [(100_003, 2), (2, 100_003), (301, 700), (60, 50, 70), (9001, 17)]
)
def test_large_arrays(rng, name, shape):
    x = random(rng, shape, np.complex64)
    for axis in (None, 0, 1, (0, -1)):
        check(name, x, axis=axis)
        results = [getattr(sipblas, name)(x, axis=axis, workers=n) for n in (1, 2, 7)]
        assert len({bits(np.asarray(result)) for result in results}) == 1


@every_complex
@pytest.mark.parametrize("shape", [(300_000,), (300_000, 2), (20_000, 40)])
def test_long_sums_do_not_drift(shape, dtype):
    x = np.full(shape, 0.1 + 0.7j, dtype)
    for name in ("mean", "vector_norm"):
        check(name, x, axis=0)


@pytest.mark.parametrize("size", [1e-30, 1e30])
@pytest.mark.parametrize("axis", [0, 1])
def test_squares_beyond_single_precision(size, axis):
    check("vector_norm", np.full((40, 40), size, np.complex64), axis=axis)


def test_a_mean_whose_sum_overflows():
    assert sipblas.mean(np.full(1000, 3e38, np.complex64)) == np.float32(3e38)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert complex(sipblas.sum(np.ones(70_000, complex32))) == np.inf


@pytest.mark.parametrize("value", [1e308, -np.finfo(float).max, 1e308 - 1.5e308j])
@pytest.mark.parametrize("count", [3, 4, 100_003])
def test_a_mean_whose_sum_overflows_double_precision(value, count):
    x = np.full((count, 2), value)
    for means in (sipblas.mean(x), sipblas.mean(x.T.copy(), 1), sipblas.mean(x[::-1, 0])):
        np.testing.assert_allclose(means / 4, value / 4, 1e-14)
    with pytest.warns(RuntimeWarning, match="overflow encountered in sum"):
        assert np.isinf(sipblas.sum(x))


@pytest.mark.filterwarnings("error")
def test_a_sum_that_overflows_spoils_no_other_mean():
    x = np.array([[1e308, 5e-324, 1e308, complex(np.inf, 1e308), complex(1e308, 5e-324)]] * 4)
    x[3, 2] = -np.inf
    assert sipblas.mean(x, 0).tolist() == x[3].tolist()


@pytest.mark.parametrize("dtype", [complex32, complex])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_infinity_stays_in_its_part_of_its_sum(dtype, axis):
    x = np.ones((20, 20), dtype)
    x[3, 3] = complex(np.inf, 1)
    assert (
        wide(sipblas.mean(x, axis)).tolist()
        == [1] * 3 + [complex(np.inf, 0.05 if dtype is complex else np.float16(0.05))] + [1] * 16
    )


@every_side
@every_reduction
@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (19, 37)])
def test_nothing_is_touched_beyond_the_array(rng, name, shape, side):
    for axis in (0, 1, None):
        check(name, guarded(random(rng, shape, complex32), side), axis=axis)


def test_no_elements():
    x = np.zeros((0, 3), complex32)
    assert wide(sipblas.sum(x, 0)).tolist() == sipblas.vector_norm(x, axis=0).tolist() == [0] * 3
    assert sipblas.mean(x, 1).shape == (0,)
    with pytest.warns(RuntimeWarning, match="the mean of no elements"):
        assert np.isnan(wide(sipblas.mean(x, 0))).all()


@pytest.mark.parametrize("size", [1e-320, 1e-200, 0, 1e200, 1e307])
@pytest.mark.parametrize("axis", [None, 0])
def test_squares_beyond_double_precision(size, axis):
    x = np.array([[3 * size], [4j * size]])
    assert sipblas.vector_norm(x, axis=axis) == pytest.approx(5 * size, 1e-15, 1e-323)


@pytest.mark.parametrize("dtype", ["d", "D", "i4"])
@every_reduction
def test_pieces_in_double_precision(rng, name, dtype):
    x = random(rng, (301, 700), dtype)
    for axis in (None, 0, 1):
        for each in (x, x.T, x[:, ::2]):
            exact = REFERENCES[name](wide(each), axis=axis)
            np.testing.assert_allclose(getattr(sipblas, name)(each, axis=axis), exact, 1e-13, 1e-12)


def test_layouts_change_at_most_the_last_bits_of_a_sum(rng):
    x = random(rng, (1000, 64), complex32)
    by_rows, by_columns = (sipblas.vector_norm(each, axis=1) for each in (x, x.copy(order="F")))
    np.testing.assert_array_max_ulp(by_rows, by_columns, 2)

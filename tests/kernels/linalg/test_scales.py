"""The solvers at every scale that a type holds, against arithmetic with thousands of bits."""

import mpmath
import numpy as np
import pytest
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st

from sipblas import inv_batched, ridge_batched, solve_batched
from tests.support import generators, random, relative_error
from tests.support.linalg import by_lapack, conditioned

A = np.array([[1, 2j], [3, 4]])
every_count = pytest.mark.parametrize("count", [1, 33])
every_precision = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
exact = mpmath.mp.clone()
exact.prec = 9000


def batch(matrix, count, dtype=np.complex64):
    """One matrix has another kernel than many."""
    return np.tile(np.array(matrix, dtype), (count, 1, 1))


@every_count
@pytest.mark.parametrize(
    ("a", "b", "reg", "right"),
    [
        ([[1e-30]], None, 1e-60, [[5e29]]),
        ([[1e30]], None, 1e60, [[5e-31]]),
        ([[1]], None, 1e39, [[1e-39]]),
        ([[1e-8]], [[1e-38, 1]], 0, [[1e-30, 1e8]]),
        (np.full((64, 2), 30000), None, 0.01, np.full((2, 64), 2.6041667e-7)),
        (np.full((2, 64), 30000), None, 1e-300, np.full((64, 2), 2.6041667e-7)),
        (np.zeros((3, 2)), None, 1e-300, np.zeros((2, 3))),
    ],
)
def test_ridge_at_the_edges(count, a, b, reg, right):
    result = ridge_batched(batch(a, count), b and batch(b, count), reg=reg)
    np.testing.assert_allclose(result, batch(right, count, complex), rtol=2e-6)


@pytest.mark.parametrize("reg", [np.nan, np.inf])
def test_a_reg_that_is_not_finite_is_named(reg):
    with pytest.raises(ValueError, match=f"reg must be finite, got {reg} at index 1"):
        ridge_batched(batch(A, 2), reg=[1, reg])


@pytest.mark.parametrize("solver", [inv_batched, ridge_batched])
@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e-160, 1e200, 1e300])
def test_double_precision_at_any_scale(solver, scale):
    assert relative_error(solver(scale * A) * scale, np.linalg.inv(A)) < 1e-14


@pytest.mark.parametrize("solver", [solve_batched, ridge_batched])
@pytest.mark.parametrize(("dtype", "large"), [(np.complex64, 2.0**90), (np.complex128, 2.0**700)])
@pytest.mark.parametrize("n", [2, 70, *by_lapack(300)])
def test_a_small_element_of_b_survives_beside_a_large_one(solver, dtype, large, n):
    b = np.resize(np.array([large, 1 / large], dtype), n)
    np.testing.assert_array_equal(solver(np.eye(n, dtype=dtype), b), b)
    np.testing.assert_array_equal(solver(np.diag(b), np.ones_like(b)), 1 / b)


@pytest.mark.parametrize("n", [10, 13, 15])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_vandermonde_matrix_gets_the_better_pivots(n, transpose):
    a = np.vander(np.arange(1.0, n + 1)).astype(complex)
    a = a.T if transpose else a
    assert relative_error(inv_batched(a), exact_ridge(a, np.eye(n), 0)) < 1e-6


@every_count
@pytest.mark.parametrize(("dtype", "tiny"), [(np.complex64, 2.0**-25), (np.complex128, 2.0**-60)])
@pytest.mark.parametrize("transpose", [False, True])
def test_a_reg_that_hides_a_small_row_and_a_small_column(count, dtype, tiny, transpose):
    a = (np.array([[1.1, 3j, 0.7], [1.3, 1.7, 2j]]) * [1, tiny, tiny] * [[1], [tiny]]).astype(dtype)
    a = a.T if transpose else a
    result = ridge_batched(batch(a, count, dtype), reg=tiny**2)[-1]
    assert relative_error(result, exact_ridge(a, np.eye(len(a)), tiny**2)) < 1e-6


@pytest.mark.parametrize("transpose", [False, True])
def test_a_reg_that_matters_only_for_a_small_column(rng, transpose):
    a = random(rng, (4, 3), complex) * [1e-100, 1, 1] * [[1e-50], [1e-40], [1e-20], [1]]
    a, b = a.T if transpose else a, np.eye(3 if transpose else 4)
    assert relative_error(ridge_batched(a, b, reg=1e-240), exact_ridge(a, b, 1e-240)) < 1e-13


def exact_ridge(a, b, reg):
    a, b = exact.matrix(a.tolist()), exact.matrix(b.tolist())
    tall = a.rows >= a.cols
    inverse = ((a.H * a if tall else a * a.H) + exact.eye(min(a.rows, a.cols)) * reg) ** -1
    return np.array(((inverse * a.H if tall else a.H * inverse) * b).tolist(), complex)


@st.composite
def scaled(draw, rng, matrix, dtype):
    """By powers of two: all of it, each row and each column, in any mixture."""
    limit = np.finfo(dtype).maxexp - 8
    spreads = st.sampled_from([0, 0, 6, limit // 4, limit // 2])
    rows, cols = (rng.integers(-(s := draw(spreads)), s + 1, n) for n in matrix.shape)
    powers = rows[:, None] + cols
    powers += draw(st.integers(-limit - powers.min(), limit - powers.max()))
    return (matrix * 2.0**powers).astype(dtype)


def assert_as_good_as_the_data(rng, result, a, b, reg, digits_lost):
    """Each element is held against what rounding errors in a and b would do to it."""
    info = np.finfo(a.dtype)
    right = exact_ridge(a, b, reg)
    assume((abs(right) < info.max / 1e3).all())
    nudged = [
        exact_ridge(*(x * (1 + 2.0**-30 * random(rng, x.shape, complex)) for x in (a, b)), reg)
        for _ in range(2)
    ]
    sensitivity = np.max([abs(each - right) for each in nudged], 0) * 2.0**30 + abs(right)
    if reg:
        # It mixes the columns' scales, so an element is only as accurate as the largest allow.
        with np.errstate(over="ignore"):
            sensitivity += abs(exact_ridge(a, np.eye(len(a)), reg)).max() * abs(b).max(0)
    room = 10.0**digits_lost * info.eps * sensitivity + info.smallest_subnormal
    assert (abs(result() - right) <= room).all()


def fewer(test):
    """An estimate of rcond can be unlucky, so only a long search draws new matrices."""
    examples = settings().max_examples
    return settings(max_examples=examples // 5)(test if examples > 1000 else seed(0)(test))


@every_count
@every_precision
@fewer
@given(generators, st.integers(1, 5), st.booleans(), st.data())
def test_square_systems(count, dtype, rng, n, invert, data):
    a = data.draw(scaled(rng, conditioned(rng, 1, n, n, 3)[0], dtype))
    b = np.eye(n) if invert else data.draw(scaled(rng, random(rng, (n, 2), complex), dtype))

    def result():
        matrices = batch(a, count, dtype)
        return inv_batched(matrices) if invert else solve_batched(matrices, b)

    assert_as_good_as_the_data(rng, result, a, b, 0, 3)


@every_count
@every_precision
@fewer
@given(generators, st.integers(1, 5), st.integers(1, 5), st.booleans(), st.data())
def test_ridge(count, dtype, rng, m, n, has_b, data):
    a = data.draw(scaled(rng, conditioned(rng, 1, m, n, 3)[0], dtype))
    b = data.draw(scaled(rng, random(rng, (m, 2), complex), dtype)) if has_b else np.eye(m)
    # Near the square of an element, where it matters, or anywhere.
    near = 2 * int(np.log2(abs(rng.choice(a.ravel()))))
    power = data.draw(st.sampled_from([-2000, near, near - 20]) | st.integers(-1070, 1020))
    reg = 2.0 ** min(power, 1020)

    def result():
        return ridge_batched(batch(a, count, dtype), b if has_b else None, reg=reg)

    # The normal equations are trusted up to a condition number of 2**17.
    assert_as_good_as_the_data(rng, result, a, b, reg, 5.5)


@pytest.mark.parametrize("power", [-170, -700, -1070])
@pytest.mark.parametrize("shape", [(2, 4), (4, 2), (2, 2)])
def test_a_reg_whose_ratio_to_the_matrix_is_below_any_double(shape, power):
    a = np.ones(shape, complex)
    result = ridge_batched(a * 2.0**1000, reg=2.0**power)
    np.testing.assert_allclose(result * 2.0**1000, np.linalg.pinv(a), rtol=1e-13)


@every_count
@every_precision
@given(generators, st.integers(1, 9), st.integers(1, 9), st.integers(-1070, 1020), st.data())
def test_a_positive_reg_makes_any_finite_matrix_solvable(count, dtype, rng, m, n, power, data):
    rank = data.draw(st.integers(0, min(m, n)))
    matrix = rng.integers(-2, 3, (m, rank)) @ rng.integers(-2, 3, (rank, n))
    a = data.draw(scaled(rng, matrix, dtype))
    with np.errstate(over="ignore"):
        assert not np.isnan(ridge_batched(batch(a, count, dtype), reg=2.0**power)).any()

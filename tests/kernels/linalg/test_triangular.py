import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from sipblas import cholesky_batched, solve_triangular_batched
from tests.support import EMULATED, SINGLE, generators, random, relative_error, wide
from tests.support.factor import SIDES, adjoint, positive_matrices

either_triangle = pytest.mark.parametrize("lower", [False, True])


def only_triangle(a, lower):
    keep = np.tri(a.shape[-1], dtype=bool)
    return np.where(keep if lower else keep.T, a, np.nan).astype(a.dtype)


@either_triangle
@pytest.mark.parametrize("n", SIDES)
def test_cholesky(rng, in_lanes_only, n, lower):
    scales = 10 ** rng.uniform(-12, 12, (19, n, 1))
    a = (positive_matrices(rng, (19,), n) * scales * scales.swapaxes(-1, -2)).astype(np.complex64)
    factor = cholesky_batched(only_triangle(a, lower), upper=not lower)
    factor = wide(factor) if lower else adjoint(factor)
    assert not np.triu(factor, 1).any()
    assert relative_error(factor / scales, np.linalg.cholesky(wide(a)) / scales) < 20 * SINGLE


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_cholesky_refuses_what_is_not_positive_definite(dtype):
    a = np.array(
        [
            [[4, np.nan], [-2j, 5]],
            [[1, 2j], [-2j, 1]],
            -np.eye(2),
            [[3, 3], [3, 3]],
            [[1, 0], [np.nan, 1]],
            [[np.inf, 0], [0, 1]],
            [[1, 1], [1, 1 + 2**-22]],
            [[2.0**-140, 0], [0, 2.0**127]],
        ],
        dtype,
    )
    factors = cholesky_batched(a, errors="nan")
    np.testing.assert_array_equal(factors[0], [[2, 0], [-1j, 2]])
    assert np.isnan(factors[1:6].view(factors.real.dtype)).all()
    np.testing.assert_allclose(factors[6:], np.linalg.cholesky(wide(a[6:])), rtol=1e-7)
    with pytest.raises(np.linalg.LinAlgError, match="index 1 is not positive definite"):
        cholesky_batched(a)


@either_triangle
@pytest.mark.parametrize("trans", "NTC")
@pytest.mark.parametrize(("n", "k"), [(1, 1), (2, 1), (3, 5), (4, 4), (9, 2), (16, 16), (33, 70)])
def test_solve_triangular_is_scipys(rng, in_lanes_only, n, k, lower, trans):
    a = only_triangle(positive_matrices(rng, (11,), n) * np.complex64(0.6 + 0.8j), lower)
    b = random(rng, (11, n, k), np.complex64)
    for x, *system in zip(
        solve_triangular_batched(a, b, lower=lower, trans=trans), a, b, strict=True
    ):
        exact = scipy.linalg.solve_triangular(*map(wide, system), trans, lower, check_finite=False)
        assert relative_error(x, exact) < 10 * SINGLE


@pytest.mark.parametrize(
    ("a_batch", "b_batch", "k"),
    [((), (), 3000), ((), (50,), 1), ((17, 1), (17, 5), 2), ((5,), (9, 1), 700)],
)
def test_a_broadcast_triangle(rng, in_lanes_only, a_batch, b_batch, k):
    a, b = np.triu(positive_matrices(rng, a_batch, 6)), random(rng, (*b_batch, 6, k), np.complex64)
    assert relative_error(solve_triangular_batched(a, b), np.linalg.solve(wide(a), b)) < 10 * SINGLE


@given(generators, st.integers(1, 6), st.booleans(), *[st.sampled_from([0, 8, 30, 58])] * 3)
def test_rows_columns_and_right_sides_at_any_scale(rng, n, double, by_row, by_column, by_side):
    dtype, stretch = (complex, 8) if double else (np.complex64, 1)
    rows, columns, sides = (
        2.0 ** (stretch * rng.integers(-most, most + 1, shape))
        for most, shape in [(by_row, (9, n, 1)), (by_column, (9, n, 1)), (by_side, (9, 1, 2))]
    )
    a, b = np.triu(positive_matrices(rng, (9,), n)), random(rng, (9, n, 2), np.complex64)
    x = solve_triangular_batched(
        (a * rows * columns.swapaxes(-1, -2)).astype(dtype), (b * rows * sides).astype(dtype)
    )
    assert relative_error(x * columns / sides, np.linalg.solve(wide(a), b)) < (
        1e-14 if double else 1e-6
    )


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_singular_triangle_and_a_nan_in_b(dtype):
    a, b = np.tile(np.eye(2, dtype=dtype), (4, 1, 1)), np.ones((4, 2, 2), dtype)
    a[1, 1, 1], a[2, 0, 1], b[3, 1, 0] = 0, np.inf, np.nan
    x = solve_triangular_batched(a, b, errors="nan")
    assert np.isnan(x).all(-2).tolist() == [[False] * 2, [True] * 2, [True] * 2, [True, False]]
    with pytest.raises(np.linalg.LinAlgError, match="index 1 is singular"):
        solve_triangular_batched(a, b)
    assert (solve_triangular_batched(a[3], b[3])[:, 1] == 1).all()


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("n", [3, 6, 16])
def test_no_singular_matrix_hides_behind_its_pivots(rng, dtype, n):
    x = rng.integers(-9, 10, (500 if EMULATED else 20_000, n, n - 1)).astype(dtype)
    assert np.isnan(cholesky_batched(x @ x.swapaxes(-1, -2), errors="nan")).all()


def test_solutions_that_pass_out_of_range_and_back():
    a = np.array([[1e10, 0, 0], [1e7, 1, 0], [0, 1e7, 1]], "F")
    x = solve_triangular_batched(a, np.array([1e-36, 0, 0], "F"), lower=True)
    np.testing.assert_allclose(x[2], 1e-32, rtol=1e-6)
    x = solve_triangular_batched([[1, 0], [1e160, 1e-160]], [1e-160, 2], lower=True)
    np.testing.assert_allclose(x, [1e-160, 1e160])

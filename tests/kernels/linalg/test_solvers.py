import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import sipblas
from sipblas import complex32, inv_batched, ridge_batched, solve_batched
from sipblas._linalg._driver import retried_so_far
from tests.support import (
    EMULATED,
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
    random,
    relative_error,
    wide,
)
from tests.support.linalg import by_lapack, conditioned, every_solver, exact_ridge

SIZES = [*range(1, 10), 16, 19] if EMULATED else [*range(1, 36), 48, 63, 64, 65]


@pytest.fixture
def single_precision_only():
    """Or a faulty kernel could pass by doubting everything."""
    before = retried_so_far()
    yield
    assert retried_so_far() == before, "a sound matrix was solved again in double precision"


def one_by_one(solver, a):
    """A matrix that is alone has another kernel than one in a batch."""
    return np.stack([solver(matrix) for matrix in a])


def assert_solved(result, exact, amplification):
    assert_rounded(result, exact, 16 * amplification * SINGLE * abs(exact).max(initial=0))


@pytest.mark.usefixtures("single_precision_only")
@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("count", [1, 19])
def test_every_size(rng, count, n):
    a = conditioned(rng, count, n, n, 5).astype(np.complex64)
    b = random(rng, (count, n, 7), np.complex64)
    assert_solved(inv_batched(a), np.linalg.inv(wide(a)), 5)
    assert_solved(solve_batched(a, b), np.linalg.solve(wide(a), wide(b)), 5)
    assert_solved(ridge_batched(a, b), np.linalg.solve(wide(a), wide(b)), 25)


@pytest.mark.usefixtures("single_precision_only")
@every_complex
@pytest.mark.parametrize("k", [None, 1, 16, 150])
@pytest.mark.parametrize("shape", [(1, 3), (4, 2), (2, 16), (64, 16), (9, 32), (300, 3), (5, 900)])
def test_ridge_is_rounded_once(rng, dtype, shape, k):
    count = 3 if EMULATED else 21
    a, reg = conditioned(rng, count, *shape, 3).astype(dtype), rng.random(count)
    b = k and random(rng, (count, shape[0], k), dtype)
    result = ridge_batched(a, b, reg=reg)
    assert result.dtype == dtype
    assert_solved(result, exact_ridge(a, b, reg), 9)


def residual(a, x, b):
    norm = partial(np.linalg.norm, axis=(-2, -1))
    return norm(wide(a) @ wide(x) - b) / (norm(wide(a)) * norm(wide(x)))


@pytest.mark.parametrize("n", [2, 5, 32] if EMULATED else [2, 5, 32, 99, 128])
@pytest.mark.parametrize("condition", [1, 1e2, 1e4, 1e6, 1e7])
def test_residuals_are_as_small_as_lapacks(rng, n, condition):
    a = conditioned(rng, 8 if EMULATED or n > 32 else 64, n, n, condition).astype(np.complex64)
    for b in (np.eye(n, dtype=np.complex64), random(rng, (n, 1), np.complex64)):
        solver = inv_batched if b.shape[1] == n else partial(solve_batched, b=b)
        lapack = np.stack([scipy.linalg.lapack.cgesv(matrix, b)[2] for matrix in a])
        for ours in (solver(a), one_by_one(solver, a)):
            assert residual(a, ours, b).mean() < 2 * residual(a, lapack, b).mean()


@pytest.mark.usefixtures("single_precision_only")
@pytest.mark.parametrize("n", [64, 67] if EMULATED else [64, 67, 256, 257])
def test_pivots_are_found_in_every_row(rng, n):
    a = np.stack([rng.permutation(np.eye(n, dtype=np.complex64)) for _ in range(9)])
    np.testing.assert_array_equal(inv_batched(a), a.swapaxes(-1, -2))


@pytest.mark.parametrize(
    ("count", "n"), [(17, 1), (17, 3), (17, 8), (1, 8), (1, 35), *by_lapack((1, 257))]
)
@pytest.mark.parametrize("power", [-126, -100, -63, -40, -30, 30, 40, 63, 100, 126])
def test_any_scale(rng, count, n, power):
    a = (conditioned(rng, count, n, n, 2) * 2.0**power).astype(np.complex64)
    assert relative_error(inv_batched(a), np.linalg.inv(wide(a))) < 1e-5
    assert relative_error(ridge_batched(a), np.linalg.inv(wide(a))) < 1e-5
    for solver in (solve_batched, ridge_batched):
        assert relative_error(solver(a, a), np.stack([np.eye(n)] * count)) < 1e-5


@pytest.mark.parametrize("m", [2, 8192])
def test_the_normal_equations_lose_nothing_to_underflow(m):
    a, b = np.full((m, 1), 2.0**-20, np.complex64), np.full(m, 2.0**-140, np.complex64)
    assert ridge_batched(a, b) == 2.0**-120


def test_growth_that_overflows_single_precision():
    a = np.array([[1, 3e38], [-1, 3e38]], np.complex64)
    assert relative_error(solve_batched(a, a[:, 1]), np.array([0, 1])) < 1e-7


@pytest.mark.parametrize(("count", "n"), [(17, 3), (17, 8), (1, 35), *by_lapack((1, 257))])
def test_a_subnormal_b_with_an_ordinary_solution(rng, count, n):
    a = (conditioned(rng, count, n, n, 2) * 2.0**-40).astype(np.complex64)
    b = (random(rng, (count, n, 2), complex) * 2.0**-140).astype(np.complex64)
    assert relative_error(solve_batched(a, b), np.linalg.solve(wide(a), wide(b))) < 1e-5


def test_a_nan_in_b_spreads_through_its_column_only():
    b = np.array([[np.nan, 2], [1, 4]], np.complex64)
    result = solve_batched(np.array([[2, 0], [1, 1]], np.complex64), b)
    assert np.isnan(result[:, 0]).all()
    assert result[:, 1].tolist() == [1, 3]


@every_solver
@every_layout
@pytest.mark.parametrize(("count", "n"), [(19, 3), (19, 16), (1, 33)])
def test_layouts_change_no_bit(rng, solver, layout, count, n):
    a, b = random(rng, (2, count, n, n), complex32), random(rng, (count, n, 16), complex32)
    clean = solver(a, b)
    out = layout(np.zeros_like(clean))
    assert solver(layout(a), layout(b), out=out) is out
    assert bits(out) == bits(clean)


@pytest.mark.usefixtures("single_precision_only")
@pytest.mark.parametrize(("n", "k"), [(3, 3000), (20, 333), (70, 75)])
def test_one_matrix_with_many_right_hand_sides(rng, n, k):
    a, b = conditioned(rng, 1, n, n, 5).astype(np.complex64), random(rng, (n, k), np.complex64)
    assert_solved(solve_batched(a, b), np.linalg.inv(wide(a)) @ wide(b), 5)


@every_solver
def test_one_small_matrix_fills_any_out(rng, solver):
    a, b, out = (random(rng, (4, 4), np.complex64) for _ in range(3))
    clean = bits(solver(a, b, workers=1))
    assert solver(a, b, out=out) is out
    assert bits(out) == bits(solver(a, b, out=out.T)) == clean
    assert bits(solver(copy := a.copy(), b, out=copy)) == clean
    assert bits(solver(a, copy := b.copy(), out=copy)) == clean
    with pytest.raises(np.linalg.LinAlgError):
        solver(np.ones_like(a), b, out=out)


@every_solver
def test_in_place_and_on_many_threads(rng, solver):
    a, b = (random(rng, (300 if EMULATED else 3000, 5, 5), np.complex64) for _ in range(2))
    clean = bits(solver(a, b, workers=1))
    assert all(bits(solver(a, b, workers=workers)) == clean for workers in (2, 7, 97))
    assert bits(solver(a, copy := b.copy(), out=copy)) == clean
    assert bits(solver(a, b, out=a)) == clean


@every_solver
@every_side
@every_complex
def test_no_byte_beyond_the_operands_is_touched(rng, solver, side, dtype):
    for count, n in [(1, 1), (17, 2), (16, 3), (9, 16), (1, 13), (1, 33)]:
        a, b = random(rng, (count, n, n), dtype), random(rng, (count, n, 3), dtype)
        clean = solver(a, b)
        out = guarded(np.zeros_like(clean), side)
        assert bits(solver(guarded(a, side), guarded(b, side), out=out)) == bits(clean)


@given(
    generators,
    st.tuples(*[st.integers(1, 9)] * 4),
    complex_types,
    complex_types,
    layouts,
    st.data(),
)
def test_broadcasting_types_and_layouts(rng, sizes, a_type, b_type, layout, data):
    m, n, k, count = sizes
    batches = st.sampled_from([(), (count,), (3, 1), (3, count)])
    a_batch, b_batch, reg_batch = (data.draw(batches) for _ in range(3))
    a = conditioned(rng, int(np.prod(a_batch)), m, n, 3).reshape(*a_batch, m, n).astype(a_type)
    b = random(rng, data.draw(st.sampled_from([(m,), (*b_batch, m, k)])), b_type)
    reg = np.asarray(rng.random(reg_batch))
    result = ridge_batched(layout(a), layout(b), reg=layout(reg))
    assert_solved(result, exact_ridge(a, b, reg), 30)
    if m == n:
        assert_solved(solve_batched(layout(a), layout(b)), exact_ridge(a, b, 0), 10)


@pytest.mark.parametrize("shape", [(16384, 1), (1, 16384), (1024, 16)])
def test_the_scratch_of_a_long_matrix_grows_with_its_elements(rng, shape):
    a = random(rng, (16, *shape), np.complex64)
    sipblas.release_scratch()
    tracemalloc.start()
    result = ridge_batched(a, reg=1, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * a.nbytes
    assert relative_error(result, exact_ridge(a, None, 1)) < 1e-5


@pytest.mark.parametrize("shape", [(8, 4), (3, 7), (20, 9)])
@pytest.mark.parametrize("has_b", [False, True])
def test_ridge_keeps_to_single_precision_at_any_scale(rng, single_precision_only, shape, has_b):
    scales = np.resize([1e-25, 1, 1e25], 24)
    a = (conditioned(rng, 24, *shape, 3) * scales[:, None, None]).astype(np.complex64)
    b = random(rng, (24, shape[0], 2), np.complex64) if has_b else None
    result, exact = ridge_batched(a, b, reg=0.1 * scales**2), exact_ridge(a, b, 0.1 * scales**2)
    assert max(map(relative_error, result, exact)) < 1e-5


def test_a_tall_ridge_in_double_precision(rng):
    a, b = random(rng, (9001, 11), complex), random(rng, (9001, 2), complex)
    assert np.allclose(
        ridge_batched(a, b), np.linalg.lstsq(a, b, rcond=None)[0], rtol=0, atol=1e-14
    )

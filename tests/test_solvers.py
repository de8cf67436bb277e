import tracemalloc
from functools import partial

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from sipblas import complex32, inv_batched, ridge_batched, solve_batched
from sipblas._solvers import _lapack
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

# Each takes square matrices and right-hand sides.
SOLVERS = {
    "inv": lambda a, b, **options: inv_batched(a, **options),
    "solve": solve_batched,
    "ridge": ridge_batched,
    "ridge matrix": lambda a, b, **options: ridge_batched(a, **options),
}
every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)
SIZES = [*range(1, 10), 16, 19] if EMULATED else [*range(1, 36), 48, 63, 64, 65]
by_lapack = partial(pytest.param, marks=pytest.mark.once)


@pytest.fixture
def single_precision_only(monkeypatch):
    """Or a faulty kernel could pass by doubting everything."""
    solve = _lapack.solve

    def checked(a, *rest):
        assert a.dtype == np.complex64, "a sound matrix was solved again in double precision"
        return solve(a, *rest)

    monkeypatch.setattr(_lapack, "solve", checked)


def conditioned(rng, count, m, n, condition):
    side = min(m, n)
    u, v = (np.linalg.qr(random(rng, (count, k, side), complex))[0] for k in (m, n))
    return u * np.geomspace(1, 1 / condition, side) @ v.conj().mT


def exact_ridge(a, b, reg):
    u, s, vh = np.linalg.svd(wide(a), full_matrices=False)
    matrix = vh.conj().mT * (s / (s**2 + np.asarray(reg)[..., None]))[..., None, :] @ u.conj().mT
    return matrix if b is None else matrix @ wide(b)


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


@pytest.mark.once
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("k", [None, 1, 70])
@pytest.mark.parametrize("shape", [(210, 19), (19, 210), (1000, 17), (17, 1000), (257, 260)])
@pytest.mark.parametrize("count", [1, 9])
def test_ridge_on_both_sides_of_the_kernels_limits(rng, dtype, count, shape, k):
    a = conditioned(rng, count, *shape, 3).astype(dtype)
    b = k and random(rng, (1, shape[0], k), dtype)
    error = relative_error(ridge_batched(a, b, reg=0.5), exact_ridge(a, b, 0.5))
    assert error < 20 * np.finfo(dtype).eps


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


@pytest.mark.parametrize("shape", [(600, 12), (12, 600)])
@pytest.mark.parametrize("condition", [1, 30, 300])
def test_long_ridge_loses_only_the_square_of_the_condition(rng, shape, condition):
    a = conditioned(rng, 3, *shape, condition).astype(np.complex64)
    for b in (None, a @ random(rng, (shape[1], 2), np.complex64)):
        error = relative_error(ridge_batched(a, b), exact_ridge(a, b, 0))
        assert error < 1e-6 + 1e-7 * condition**2


@pytest.mark.usefixtures("single_precision_only")
@pytest.mark.parametrize("n", [64, 67] if EMULATED else [64, 67, 256, 257])
def test_pivots_are_found_in_every_row(rng, n):
    a = np.stack([rng.permutation(np.eye(n, dtype=np.complex64)) for _ in range(9)])
    np.testing.assert_array_equal(inv_batched(a), a.mT)


@pytest.mark.parametrize(
    ("count", "n"), [(17, 1), (17, 3), (17, 8), (1, 8), (1, 35), by_lapack(1, 257)]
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


def test_graded_matrices_are_not_singular():
    a = np.array([[[2.0**120, 0], [0, 2.0**-120]], [[1, 1], [0, 2.0**-60]]], np.complex64)
    assert np.array_equal(inv_batched(a), np.linalg.inv(wide(a)))


def test_a_triangular_matrix_is_not_singular_however_ill_conditioned():
    a = (2 * np.eye(60) - np.triu(np.ones((60, 60)))).astype(np.complex64)
    assert np.array_equal(inv_batched(a), np.linalg.inv(wide(a)))


def test_growth_that_overflows_single_precision():
    a = np.array([[1, 3e38], [-1, 3e38]], np.complex64)
    assert relative_error(solve_batched(a, a[:, 1]), np.array([0, 1])) < 1e-7


@pytest.mark.parametrize("dtype", [complex32, np.complex64, ">c8", np.complex128], ids=str)
def test_one_singular_matrix_in_a_batch(dtype):
    a = np.array([np.eye(2), np.zeros((2, 2)), [[0, 1j], [2, 0]]]).astype(dtype)
    result = wide(inv_batched(a, errors="nan"))
    assert result[[0, 2]].tolist() == [[[1, 0], [0, 1]], [[0, 0.5], [-1j, 0]]]
    assert np.isnan(result[1].view(float)).all()
    with pytest.raises(np.linalg.LinAlgError, match="index 1 is singular"):
        inv_batched(a)


SPOILERS = {
    "zero": lambda a: a.fill(0),
    "equal rows": lambda a: np.copyto(a[0], a[-1]),
    "dependent columns": lambda a: np.copyto(a[:, -1], 4j * a[:, 0]),
    "nan above": lambda a: a[0, -1:].fill(np.nan),
    "nan below": lambda a: a[-1, :1].fill(np.nan),
    "inf above": lambda a: a[0, -1:].fill(np.inf),
    "inf pivot": lambda a: a[0, :1].fill(np.inf),
}


@every_solver
@pytest.mark.parametrize(("count", "n"), [(30000, 4), (10000, 16), (300, 65), (8, 257)])
@pytest.mark.once
def test_rounding_hides_no_singular_matrix(rng, solver, count, n):
    """By their pivots alone, one in some thousands would pass, and far more Gram matrices."""
    a = np.round(100 * random(rng, (count, n, n), np.complex64))
    a[:, -1] = a[:, :-1].sum(1)
    assert np.isnan(solver(a, random(rng, (n, 2), np.complex64), errors="nan")).all()


@pytest.mark.once
@pytest.mark.parametrize(
    ("count", "n"), [(30000, 3), (30000, 4), (10000, 16), (600, 64), (600, 65)]
)
@pytest.mark.parametrize("transpose", [False, True])
def test_a_b_in_its_range_hides_no_singular_matrix(rng, transpose, count, n):
    """Real integers also cancel exactly, which leaves pivots made of rounding errors alone."""
    a = np.round(100 * random(rng, (count, n, n), np.float32)).astype(np.complex64)
    a[:, -1] = a[:, :-1].sum(1)
    a = a.mT if transpose else a
    assert np.isnan(solve_batched(a, a[..., :1] + a[..., 1:2], errors="nan")).all()
    assert np.isnan(inv_batched(a, errors="nan")).all()


@pytest.mark.parametrize(("count", "n"), [(17, 3), (17, 8), (1, 35), by_lapack(1, 257)])
def test_a_subnormal_b_with_an_ordinary_solution(rng, count, n):
    a = (conditioned(rng, count, n, n, 2) * 2.0**-40).astype(np.complex64)
    b = (random(rng, (count, n, 2), complex) * 2.0**-140).astype(np.complex64)
    assert relative_error(solve_batched(a, b), np.linalg.solve(wide(a), wide(b))) < 1e-5


@pytest.mark.once
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(("side", "depth"), [(2, 64), (2, 256), (5, 800), (2, 2048), (5, 1100)])
def test_rounding_hides_no_singular_long_matrix(rng, transpose, side, depth):
    """Terms of one size round the same way each time, so their errors add up."""
    a = np.round(1000 * random(rng, (400, side, 1), np.complex64))
    a = a * rng.choice(np.float32([-1, 1]), (400, side, depth))
    a[:, -1] = (3 + 1j) * a[:, :-1].sum(1)
    a = a.mT if transpose else a
    for b in (None, a[..., :1]):
        assert np.isnan(ridge_batched(a, b, errors="nan")).all()


@every_solver
@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
@pytest.mark.parametrize("n", [9, 35, by_lapack(257)])
def test_a_bad_matrix_is_found_alone(rng, solver, spoil, n):
    a = random(rng, (n, n), np.complex64)
    spoil(a)
    with pytest.raises(np.linalg.LinAlgError, match="the matrix is singular"):
        solver(a, random(rng, (n, 2), np.complex64))


@every_solver
@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
@pytest.mark.parametrize("n", [2, 7] if EMULATED else [2, 7, 16, 66])
def test_a_bad_matrix_is_found_and_touches_no_neighbour(rng, solver, spoil, n):
    a = conditioned(rng, 36, n, n, 3).astype(np.complex64).reshape(3, 12, n, n)
    b = random(rng, (n, 2), np.complex64)
    clean, bad = solver(a, b), np.zeros((3, 12), bool)
    for index in [(1, 5), (2, 11)]:
        bad[index] = True
        spoil(a[index])
    result = solver(a, b, errors="nan")
    assert bits(result[~bad]) == bits(clean[~bad])
    assert np.isnan(result[bad]).all()
    with pytest.raises(np.linalg.LinAlgError, match=r"index \(1, 5\)"):
        solver(a, b)


@pytest.mark.parametrize("dtype", [np.float16, ">c8", np.complex128], ids=str)
def test_the_first_singular_matrix_of_a_batch_that_is_cut_into_blocks(dtype):
    a = np.ones((3, 100_000, 1, 1), dtype)
    a[2, [99_998, 99_999]] = 0
    with pytest.raises(np.linalg.LinAlgError, match=r"index \(2, 99998\)"):
        inv_batched(a)


def test_a_nan_in_b_spreads_through_its_column_only():
    b = np.array([[np.nan, 2], [1, 4]], np.complex64)
    result = solve_batched(np.array([[2, 0], [1, 1]], np.complex64), b)
    assert np.isnan(result[:, 0]).all()
    assert result[:, 1].tolist() == [1, 3]


def test_reg_mends_a_singular_channel_and_a_nan_reg_follows_errors():
    result = ridge_batched(np.ones((2, 2), np.complex64), reg=[0, 4, np.nan], errors="nan")
    assert np.isnan(result[[0, 2]]).all()
    assert relative_error(result[1], np.full((2, 2), 1 / 8)) < 1e-6


def test_double_precision_is_kept(rng):
    a, b = conditioned(rng, 5, 4, 4, 1e9), random(rng, 4, complex)
    assert relative_error(solve_batched(a, b), np.linalg.solve(a, b)) < 1e-6
    a = random(rng, (5, 3, 6), complex)
    assert relative_error(ridge_batched(a), np.linalg.pinv(a)) < 1e-13


@every_solver
@every_layout
@pytest.mark.parametrize(("count", "n"), [(19, 3), (19, 16), (1, 33)])
def test_layouts_change_no_bit(rng, solver, layout, count, n):
    a, b = random(rng, (2, count, n, n), complex32), random(rng, (count, n, 16), complex32)
    clean = solver(a, b)
    out = layout(np.zeros_like(clean))
    assert solver(layout(a), layout(b), out=out) is out
    assert bits(out) == bits(clean)


@pytest.mark.once
@pytest.mark.parametrize("shape", [(700, 40), (40, 700)])
@pytest.mark.parametrize("k", [None, 3])
def test_blocks_of_long_matrices_change_no_bit(rng, shape, k):
    a, reg = random(rng, (100, *shape), complex32), rng.random(100)
    a[90], reg[90] = 0, 0
    ridge = partial(ridge_batched, b=k and random(rng, (shape[0], k), complex32), reg=reg)
    clean = ridge(a, errors="nan", workers=3)
    assert bits(ridge(a, errors="nan", workers=1)) == bits(clean)
    assert bits(ridge(a.astype(a.dtype.newbyteorder(">")), errors="nan")) == bits(clean)
    with pytest.raises(np.linalg.LinAlgError, match="index 90 is"):
        ridge(a, workers=1)


@pytest.mark.usefixtures("single_precision_only")
@pytest.mark.parametrize(("n", "k"), [(3, 3000), (20, 333), (70, 75)])
def test_one_matrix_with_many_right_hand_sides(rng, n, k):
    a, b = conditioned(rng, 1, n, n, 5).astype(np.complex64), random(rng, (n, k), np.complex64)
    assert_solved(solve_batched(a, b), np.linalg.solve(wide(a), wide(b)), 5)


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


def test_empty_operands():
    assert inv_batched(np.zeros((3, 0, 0), complex32)).shape == (3, 0, 0)
    assert solve_batched(np.zeros((0, 2, 2), complex32), [1, 2]).shape == (0, 2)
    assert ridge_batched(np.zeros((0, 2), np.complex64), np.zeros(0), reg=1).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: inv_batched(a[0]), ValueError, r"a must have shape \(\.\.\., n, n\)"),
        (lambda a: inv_batched(a[:1]), ValueError, r"square matrices, got shape \(1, 2\)"),
        (lambda a: inv_batched(a, errors="skip"), ValueError, "errors must be .* got 'skip'"),
        (lambda a: solve_batched(a, 1), ValueError, r"b must have shape .* got \(\)"),
        (lambda a: solve_batched(a, np.ones((3, 2))), ValueError, r"b must have shape .*\(3, 2\)"),
        (lambda a: solve_batched(a, None), TypeError, "b must hold numbers"),
        (lambda a: ridge_batched(a, reg=[np.nan, -1]), ValueError, "reg must not be negative"),
        (lambda a: ridge_batched(a, reg=1j), TypeError, "reg must be real"),
        (lambda a: ridge_batched([a, a], reg=[1, 2, 3]), ValueError, r"reg has \(3,\)"),
    ],
)
def test_refused_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(np.eye(2, dtype=np.complex64))


@pytest.mark.once
@every_solver
@pytest.mark.parametrize(
    ("count", "n", "scale"), [(3_000_000, 1, 1), (200, 64, 1), (200, 64, 1e30), (100_000, 1, 1e30)]
)
def test_memory(solver, count, n, scale):
    a = np.broadcast_to(scale * np.eye(n, dtype=np.complex64), (count, n, n))
    out = np.zeros(a.shape, np.complex64)
    tracemalloc.start()
    solver(a, a, out=out, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20


@pytest.mark.parametrize("shape", [(16384, 1), (1, 16384), (1024, 16)])
@pytest.mark.once
def test_the_scratch_of_a_long_matrix_grows_with_its_elements(rng, shape):
    a = random(rng, (16, *shape), np.complex64)
    tracemalloc.start()
    result = ridge_batched(a, reg=1, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * a.nbytes
    assert relative_error(result, exact_ridge(a, None, 1)) < 1e-5


@every_solver
def test_tensors(torch, rng, solver):
    a, b = (random(rng, (9, 3, 3), np.complex64) for _ in range(2))
    result = solver(torch.from_numpy(a).conj(), torch.from_numpy(b))
    assert bits(result.numpy()) == bits(solver(a.conj(), b))

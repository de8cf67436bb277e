"""The rule for singular matrices, which rests on each tier's rounding, and long ridge systems."""

from functools import partial

import numpy as np
import pytest

from sipblas import complex32, inv_batched, ridge_batched, solve_batched
from tests.support import EMULATED, bits, random, relative_error, wide
from tests.support.linalg import by_lapack, conditioned, every_solver, exact_ridge

# Under an emulator, the statistical tests draw this many times fewer matrices.
FEWER = 20 if EMULATED else 1


@pytest.mark.parametrize("k", [None, 1, 70])
@pytest.mark.parametrize(
    "shape", [(210, 19), (19, 210), (1000, 17), (17, 1000), *by_lapack((257, 260))]
)
@pytest.mark.parametrize("count", [1, 3 if EMULATED else 9])
def test_ridge_on_both_sides_of_the_kernels_limits(rng, count, shape, k):
    a = conditioned(rng, count, *shape, 3).astype(np.complex64)
    b = k and random(rng, (1, shape[0], k), np.complex64)
    error = relative_error(ridge_batched(a, b, reg=0.5), exact_ridge(a, b, 0.5))
    assert error < 20 * np.finfo(np.complex64).eps


@pytest.mark.parametrize("shape", [(600, 12), (12, 600)])
@pytest.mark.parametrize("condition", [1, 30, 300])
def test_long_ridge_loses_only_the_condition(rng, shape, condition):
    a = conditioned(rng, 3, *shape, condition).astype(np.complex64)
    for b in (None, a @ random(rng, (shape[1], 2), np.complex64)):
        error = relative_error(ridge_batched(a, b), exact_ridge(a, b, 0))
        assert error < 1e-6 + 1e-7 * condition


def test_graded_matrices_are_not_singular():
    a = np.array([[[2.0**120, 0], [0, 2.0**-120]], [[1, 1], [0, 2.0**-60]]], np.complex64)
    assert np.array_equal(inv_batched(a), np.linalg.inv(wide(a)))


def test_a_triangular_matrix_is_not_singular_however_ill_conditioned():
    a = (2 * np.eye(60) - np.triu(np.ones((60, 60)))).astype(np.complex64)
    assert np.array_equal(inv_batched(a), np.linalg.inv(wide(a)))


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
@pytest.mark.parametrize(("count", "n"), [(30000, 4), (10000, 16), (300, 65), *by_lapack((8, 257))])
def test_rounding_hides_no_singular_matrix(rng, solver, count, n):
    """By their pivots alone, one in some thousands would pass, and far more Gram matrices."""
    a = np.round(100 * random(rng, (count // FEWER, n, n), np.complex64))
    a[:, -1] = a[:, :-1].sum(1)
    assert np.isnan(solver(a, random(rng, (n, 2), np.complex64), errors="nan")).all()


@pytest.mark.parametrize(
    ("count", "n"), [(30000, 3), (30000, 4), (10000, 16), (600, 64), (600, 65)]
)
@pytest.mark.parametrize("transpose", [False, True])
def test_a_b_in_its_range_hides_no_singular_matrix(rng, transpose, count, n):
    """Real integers also cancel exactly, which leaves pivots made of rounding errors alone."""
    a = np.round(100 * random(rng, (count // FEWER, n, n), np.float32)).astype(np.complex64)
    a[:, -1] = a[:, :-1].sum(1)
    a = a.swapaxes(-1, -2) if transpose else a
    assert np.isnan(solve_batched(a, a[..., :1] + a[..., 1:2], errors="nan")).all()
    assert np.isnan(inv_batched(a, errors="nan")).all()


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize(("side", "depth"), [(2, 64), (2, 256), (5, 800), (2, 2048), (5, 1100)])
def test_rounding_hides_no_singular_long_matrix(rng, transpose, side, depth):
    """Terms of one size round the same way each time, so their errors add up."""
    count = 400 // FEWER
    a = np.round(1000 * random(rng, (count, side, 1), np.complex64))
    a = a * rng.choice(np.float32([-1, 1]), (count, side, depth))
    a[:, -1] = (3 + 1j) * a[:, :-1].sum(1)
    a = a.swapaxes(-1, -2) if transpose else a
    for b in (None, a[..., :1]):
        assert np.isnan(ridge_batched(a, b, errors="nan")).all()


@every_solver
@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
@pytest.mark.parametrize("n", [9, 35, *by_lapack(257)])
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


def test_reg_mends_a_singular_channel_and_a_nan_reg_follows_errors():
    result = ridge_batched(np.ones((2, 2), np.complex64), reg=[0, 4, np.nan], errors="nan")
    assert np.isnan(result[[0, 2]]).all()
    assert relative_error(result[1], np.full((2, 2), 1 / 8)) < 1e-6


@pytest.mark.parametrize("shape", [(700, 40), (40, 700)])
@pytest.mark.parametrize("k", [None, 3])
def test_blocks_of_long_matrices_change_no_bit(rng, shape, k):
    count, bad = (10, 9) if EMULATED else (100, 90)
    a, reg = random(rng, (count, *shape), complex32), rng.random(count)
    a[bad], reg[bad] = 0, 0
    ridge = partial(ridge_batched, b=k and random(rng, (shape[0], k), complex32), reg=reg)
    clean = ridge(a, errors="nan", workers=3)
    assert bits(ridge(a, errors="nan", workers=1)) == bits(clean)
    assert bits(ridge(a.astype(a.dtype.newbyteorder(">")), errors="nan")) == bits(clean)
    with pytest.raises(np.linalg.LinAlgError, match=f"index {bad} is"):
        ridge(a, workers=1)

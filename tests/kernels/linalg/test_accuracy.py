"""Forward errors are within ten times those of LAPACK in the same precision."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

from sipblas import bcomplex32, complex32, lmmse_batched, pinv_batched, ridge_batched
from sipblas._linalg._driver import retried_so_far
from tests.support import EMULATED, bits, generators, random, relative_error, wide
from tests.support.factor import adjoint, in_lanes_only, norm, unitary  # noqa: F401
from tests.support.linalg import conditioned, exact_ridge

# The worst of a batch is compared, as one matrix may be lucky.
COUNT = 24
SHAPES = [(2, 2), (3, 2), (4, 4), (16, 4), (4, 16), (7, 5), (9, 9), (200, 3)]
SHAPES += [] if EMULATED else [(32, 16), (16, 40), (64, 16), (1000, 4), (300, 20)]
shapes, conditions = st.sampled_from(SHAPES), st.floats(0, 5).map(lambda power: 10**power)
fewer = settings(max_examples=settings().max_examples // 3)


def matrices(rng, m, n, condition):
    """With graded singular values, one small one, or one large one; and unequal columns."""
    side = min(m, n)
    low = np.full(side - 1, 1 / condition)
    values = [np.geomspace(1, 1 / condition, side), [*low**0, low[0]], [1, *low]][rng.integers(3)]
    a = [unitary(rng, m, side) * values @ unitary(rng, n, side).T for _ in range(COUNT)]
    return np.array(a) * rng.choice([1, 3]) ** rng.random(n)


def worst(result, exact):
    return (norm(result - exact) / norm(exact)).max()


def least_squares(a, b, reg):
    """The matrix is stacked on the root of reg, or stands beside it if it is wide."""
    m, n = a.shape[-2:]
    root = np.sqrt(reg) * np.eye(min(m, n))
    if m >= n:
        b = np.pad(b, [(0, 0), (0, n), (0, 0)])
    whole = [np.concatenate([each, root], int(m < n), dtype=a.dtype) for each in a]
    return np.array([scipy.linalg.lstsq(*pair)[0][:n] for pair in zip(whole, b, strict=True)])


@fewer
@given(generators, shapes, conditions, st.sampled_from([0, 1, 100]), st.sampled_from([None, 0, 1]))
def test_ridge(rng, shape, condition, damping, residual):
    a, reg = matrices(rng, *shape, condition).astype("F"), damping / condition**2
    b = np.broadcast_to(np.eye(shape[0], dtype="F"), (COUNT, shape[0], shape[0]))[..., :16]
    if residual is not None:
        b = a @ random(rng, (COUNT, shape[1], 2), "F") + residual * random(
            rng, b[..., :2].shape, "F"
        )
    exact = exact_ridge(a, b, reg)
    limit = 10 * worst(least_squares(a, b, reg), exact)
    for count in (COUNT, 2):
        result = ridge_batched(a[:count], None if residual is None else b[:count], reg=reg)
        assert worst(result[..., :16], exact[:count]) < limit


@fewer
@given(generators, shapes, conditions, st.sampled_from([0, 1, 100]))
def test_lmmse(rng, shape, condition, noise):
    m, streams = shape
    h, noise = matrices(rng, *shape, condition).astype("F"), max(noise, m < streams) / condition**2
    y = h @ random(rng, (COUNT, streams, 2), "F")
    gains = exact_ridge(h, h, noise).diagonal(0, -2, -1).real[..., None]
    exact = exact_ridge(h, y, noise) / gains
    lapack = least_squares(h, y, noise) / least_squares(h, h, noise).diagonal(0, -2, -1)[..., None]
    symbols, variance = lmmse_batched(h, y, noise_var=noise)
    assert worst(symbols, exact) < 10 * worst(lapack, exact)
    np.testing.assert_allclose(variance, 1 / gains[..., 0] - 1, 1e-5 + 1e-6 * condition, 1e-9)


@fewer
@given(generators, shapes, conditions)
def test_pinv(rng, shape, condition):
    a = matrices(rng, *shape, condition).astype("F")
    lapack, exact = np.array([scipy.linalg.pinv(x, rtol=0) for x in a]), exact_ridge(a, None, 0)
    assert worst(pinv_batched(a), exact) < 10 * worst(lapack, exact)


@pytest.mark.parametrize("scales", [[1e-2, 1, 1e2, 1], [1, 1, 1, 1e-4], [1, 1, 0.05, 1]])
@pytest.mark.parametrize("transposed", [False, True])
def test_pinv_of_scaled_columns(rng, scales, transposed):
    a = random(rng, (COUNT, 16, 4), "F") * np.float32(scales)
    a = a.swapaxes(-1, -2) if transposed else a
    lapack = np.array([scipy.linalg.pinv(x, rtol=0) for x in a])
    exact = np.linalg.pinv(a.astype(complex))
    assert worst(pinv_batched(a), exact) < 10 * worst(lapack, exact)


def test_pinv_keeps_what_a_half_type_holds_exactly():
    t = np.arange(2000)
    line = np.stack([np.ones(2000), t], 1).astype(complex32)
    np.testing.assert_allclose(pinv_batched(line, dtype="F") @ (300 + 2 * t), [300, 2], rtol=1e-4)
    inverse = pinv_batched(np.diag([1, 1 / 256]).astype(bcomplex32), dtype="F")
    np.testing.assert_allclose(inverse, np.diag([1, 256]), atol=1e-4)


@fewer
@given(generators, shapes.filter(lambda shape: shape[0] >= shape[1]), st.floats(0, 12))
def test_ridge_in_double_precision(rng, shape, power):
    """Whole numbers make the right-hand sides exact."""
    a = np.round(matrices(rng, *shape, 10**power) * 2.0**44)
    x = np.round(2 * random(rng, (COUNT, shape[1], 2), complex)) + 0.5
    assert worst(ridge_batched(a, a @ x), x) < 10 * worst(least_squares(a, a @ x, 0), x)


@pytest.mark.parametrize(("condition", "lapacks"), [(100, 6e-6), (300, 2e-5), (1000, 5e-5)])
def test_consistent_systems(rng, condition, lapacks):
    a = conditioned(rng, 500, 16, 4, condition).astype("F")
    b = a @ random(rng, (500, 4, 1), "F")
    for x in (ridge_batched(a, b), lmmse_batched(a, b, noise_var=0).symbols):
        assert worst(x, exact_ridge(a, b, 0)) < 10 * lapacks


@pytest.mark.usefixtures("in_lanes_only")
@pytest.mark.parametrize("shape", [(4, 4), (16, 4), (9, 7)])
def test_a_second_pass_stays_in_the_lanes_and_in_its_own(rng, shape):
    a, b = conditioned(rng, 40, *shape, 1.5).astype("F"), random(rng, (40, shape[0], 3), "F")
    mixed, before = a.copy(), retried_so_far()
    mixed[::3] = conditioned(rng, 14, *shape, 30)
    for solve in (
        lambda a: ridge_batched(a, b, reg=1e-4),
        lambda a: ridge_batched(a.swapaxes(-1, -2), b[:, : shape[1]]),
        lambda a: np.dstack(lmmse_batched(a, b, noise_var=1e-4)),
    ):
        assert bits(solve(mixed)[1::3]) == bits(solve(a)[1::3])
    assert retried_so_far() == before


@pytest.mark.usefixtures("in_lanes_only")
@pytest.mark.parametrize("dtype", ["F", "D"])
@pytest.mark.parametrize("antennas", [3, 16] if EMULATED else [3, 16, 64])
def test_interference_up_to_60_db_stays_in_the_lanes(rng, antennas, dtype):
    h, sent = random(rng, (COUNT, 5, antennas, 2), "F"), random(rng, (COUNT, 5, 2, 4), "F")
    g = np.exp(2j * np.pi * rng.random((COUNT, 1, antennas, 1)))
    g *= np.geomspace(1, 1e3, COUNT)[:, None, None, None]
    covariance = (g @ adjoint(g) + np.eye(antennas)).astype(dtype)
    y = (h @ sent + g * random(rng, (COUNT, 5, 1, 4), "F")).astype("F")

    def equalised(h, y, covariance):
        try:
            factor = scipy.linalg.cholesky(covariance, lower=True)
        except np.linalg.LinAlgError:
            return np.zeros((2, 4), h.dtype)  # single precision can lose all of the noise
        h, y = (scipy.linalg.solve_triangular(factor, x, lower=True) for x in (h, y))
        filters = scipy.linalg.solve(h.conj().T @ h + np.eye(2, dtype=h.dtype), h.conj().T)
        return filters @ y / (filters @ h).diagonal().real[:, None]

    by_matrix = np.vectorize(equalised, signature="(m,s),(m,k),(m,m)->(s,k)")
    exact = by_matrix(wide(h), wide(y), wide(covariance))
    lapack = by_matrix(h, y, covariance.astype("F"))
    symbols = lmmse_batched(h, y, noise_cov=covariance).symbols
    for each in zip(symbols, lapack, exact, strict=True):
        assert worst(each[0], each[2]) < min(10 * worst(*each[1:]), 5e-3)
    alone = lmmse_batched(h[:1], y[:1], noise_cov=covariance[:1]).symbols
    assert bits(alone) == bits(symbols[:1])


@pytest.mark.parametrize("n", [2000, 4000])
def test_a_line_through_many_points(n):
    t = np.arange(n)
    a, y = np.stack([t**0, t], 1).astype("F"), (300 + 2 * t).astype("F")
    np.testing.assert_allclose(wide(pinv_batched(a)) @ y, [300, 2], 1e-3)


@pytest.mark.parametrize("dtype", [complex32, bcomplex32, "F", "D"])
def test_the_rank_of_a_rounded_matrix(rng, dtype):
    a = np.outer([1, 0.3j, -0.7, 0.9], [1, 0.6 + 0.7j])
    assert abs(wide(pinv_batched(a.astype(dtype)))).max() == pytest.approx(0.226, 0.01)
    for m, n, rank in [(2, 2, 1), (16, 8, 3), (900, 2, 1), (3, 5000, 1)]:
        a = random(rng, (9, m, rank), complex) @ random(rng, (9, rank, n), complex)
        a[0] = 0.1
        exact = np.linalg.pinv(a, 1e-10)
        assert relative_error(pinv_batched(a.astype(dtype), dtype=complex), exact) < 0.05
        assert relative_error(pinv_batched(a.astype(dtype), dtype="F"), exact) < 0.05


@pytest.mark.parametrize(("dtype", "least"), [(complex32, 2e-3), ("F", 1e-6), ("D", 1e-13)])
def test_what_rounding_cannot_have_made_is_kept(dtype, least):
    a = (np.eye(1000, 2) * [1, least]).astype(dtype)
    assert wide(pinv_batched(a))[1, 1] == pytest.approx(1 / least, 1e-3)

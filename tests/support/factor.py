"""Matrices in the manner of LAPACK's tests, and the factorisations under one signature."""

import numpy as np
import pytest

import sipblas
from sipblas._linalg._driver import retried_so_far
from tests.support import EMULATED, random, wide

SIDES = [1, 2, 3, 4, 5, 8, 9, 16] if EMULATED else [*range(1, 18), 23, 32, 47, 64]
SHAPES = [(1, 1), (4, 2), (2, 2), (1, 5), (7, 1), (3, 4), (8, 4), (5, 9), (16, 16), (4, 64)]
SHAPES += [] if EMULATED else [(32, 16), (17, 33), (64, 32), (64, 64), (1024, 4), (2, 2048)]


@pytest.fixture
def in_lanes_only():
    """Or a faulty kernel could pass by doubting everything."""
    before = retried_so_far()
    yield
    assert retried_so_far() == before, "a sound matrix was passed on to double precision"


def adjoint(a):
    return wide(a).conj().swapaxes(-1, -2)


def unitary(rng, rows, cols):
    return np.linalg.qr(random(rng, (rows, cols), complex))[0]


def spectra(rng, n):
    """Even, graded, clustered, repeated, and of low rank."""
    index = np.arange(n)
    yield from (np.linspace(1, 1e-7, n), np.ones(n), 1 + 1e-6 * index, rng.random(n))
    yield from (np.geomspace(1, least, n) for least in (1e-3, 1e-7, 1e-30))
    yield from (
        np.where(index < rank, 1, rest) for rank in (1, n // 2, n - 1) for rest in (0, 1e-5)
    )


def structured(rng, m, n):
    """Exact zeros and graded elements, which no unitary factor hides."""
    full = random(rng, (m, n), complex)
    rows, cols = np.geomspace(1, 1e-20, m)[:, None], np.geomspace(1, 1e-20, n)
    band = np.triu(np.tril(full, 1))
    yield from (full, 0 * full, np.ones((m, n)), np.eye(m, n), np.eye(m, n, 1), -np.eye(m, n)[::-1])
    yield from (
        full * rows,
        full * cols[::-1],
        full * rows[::-1] * cols[::-1],
        band,
        band * cols[::-1],
    )
    for share in (0.15, 0.6):
        yield from (each * (rng.random((m, n)) < share) for each in (full, band))
    yield band * 10 ** rng.uniform(-12, 0, (m, n))


def at_three_scales(matrices):
    stack = np.array(matrices)
    return np.concatenate([stack, stack * 1e-25, stack * 1e25])


def general_matrices(rng, m, n):
    side = min(m, n)
    u, v = unitary(rng, m, side), unitary(rng, n, side)
    return at_three_scales([*(u * s @ v.T for s in spectra(rng, side)), *structured(rng, m, n)])


def hermitian_matrices(rng, n):
    u, signs = unitary(rng, n, n), rng.choice([-1, 1], n)
    given = [u * each @ adjoint(u) for s in spectra(rng, n) for each in (s, s * signs)]
    wilkinson = np.diag(abs(np.arange(n) - n // 2) / 2) + np.eye(n, k=1)
    return at_three_scales([a + adjoint(a) for a in (*given, wilkinson, *structured(rng, n, n))])


def positive_matrices(rng, shape, n, dtype=np.complex64):
    x = random(rng, (*shape, n, 2 * n + 2), complex)
    return (x @ adjoint(x) / n).astype(dtype)


def norm(a):
    return np.linalg.norm(wide(a), axis=(-2, -1))


def assert_orthonormal(columns, limit):
    assert abs(adjoint(columns) @ wide(columns) - np.eye(columns.shape[-1])).max() <= limit


def assert_phases_fixed(columns):
    """Rounding may put an element on either side of the threshold."""
    leading = np.cumsum(abs(wide(columns)) > 1.01 * 2**-10, -2)
    candidates = (leading == 0) | ((leading == 1) & (np.diff(leading, axis=-2, prepend=0) == 1))
    values = wide(columns)
    assert (candidates & (values.imag == 0) & (values.real > 0.99 * 2**-10)).any(-2).all()


def exact_lmmse(h, y, covariance):
    h, y = wide(h), wide(y)
    weighted = adjoint(np.linalg.solve(wide(covariance), h))
    gram = weighted @ h
    inverse = np.linalg.inv(gram + np.eye(h.shape[-1]))
    gains = (inverse @ gram).diagonal(0, -2, -1).real
    return inverse @ weighted @ y / gains[..., None], inverse.diagonal(0, -2, -1).real / gains


# Each takes positive definite matrices, and right-hand sides.
FACTORISATIONS = {
    "cholesky": lambda a, b, **options: sipblas.cholesky_batched(a, **options),
    "triangular": sipblas.solve_triangular_batched,
    "eigh": lambda a, b, **options: sipblas.eigh_batched(a, **options),
    "eigenvalues": lambda a, b, **options: sipblas.eigh_batched(a, eigvals_only=True, **options),
    "qr": lambda a, b, errors=None, **options: sipblas.qr_batched(a, **options),
    "svd": lambda a, b, **options: sipblas.svd_batched(a, **options),
    "singular values": lambda a, b, **options: sipblas.svd_batched(a, compute_uv=False, **options),
    "pinv": lambda a, b, **options: sipblas.pinv_batched(a, **options),
    "white lmmse": lambda a, b, **options: sipblas.lmmse_batched(a, b, noise_var=0.3, **options),
    "lmmse": lambda a, b, **options: sipblas.lmmse_batched(a, b, noise_cov=a, **options),
}
every_factorisation = pytest.mark.parametrize(
    "factorise", FACTORISATIONS.values(), ids=FACTORISATIONS
)


def parts_of(result):
    return list(result) if isinstance(result, tuple) else [result]

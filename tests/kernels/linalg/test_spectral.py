"""Residuals and orthogonality. LAPACK's own tests allow 30 times the side times epsilon."""

import numpy as np
import pytest

from sipblas import eigh_batched, pinv_batched, qr_batched, svd_batched
from tests.support import SINGLE, bits, random, relative_error, wide
from tests.support.factor import (
    SHAPES,
    SIDES,
    adjoint,
    assert_orthonormal,
    assert_phases_fixed,
    general_matrices,
    hermitian_matrices,
    norm,
    unitary,
)
from tests.support.linalg import conditioned

# Sums that meet subnormal inputs lose no more than this.
FLOOR = 2.0**-140


def limit(*sides):
    return (12 + 2 * max(sides)) * SINGLE


@pytest.mark.parametrize("n", SIDES)
def test_eigh(rng, in_lanes_only, n):
    a = hermitian_matrices(rng, n).astype(np.complex64)
    w, v = eigh_batched(a)
    assert np.all(norm(wide(a) @ v - wide(v) * w[:, None]) <= limit(n) * norm(a) + FLOOR)
    assert np.all(abs(w - np.linalg.eigvalsh(wide(a))).max(-1) <= limit(n) * norm(a) + FLOOR)
    assert np.all(np.diff(w) >= 0)
    assert_orthonormal(v, limit(n))
    assert_phases_fixed(v)
    assert bits(eigh_batched(a, eigvals_only=True)) == bits(w)


def test_eigh_at_extreme_scales_and_with_repeated_values(in_lanes_only):
    scales = np.array([1e-42, 1e-25, 1, 1e25, 1e38])[:, None]
    a = scales[..., None] * np.array([[2, 1j, 0], [-1j, 2, 0], [0, 0, 3]])
    w, v = eigh_batched(a.astype(np.complex64))
    np.testing.assert_allclose(w, scales * [1, 3, 3], rtol=1e-6, atol=2e-45)
    assert_orthonormal(v, 1e-6)
    x = np.array([1, 1j, -1, -1j], np.complex64)
    w, v = eigh_batched(np.outer(x, x.conj()))
    np.testing.assert_allclose(w, [0, 0, 0, 4], atol=2e-6)
    assert_orthonormal(v, 1e-6)


@pytest.mark.parametrize("lower", [False, True])
def test_eigh_reads_one_triangle(rng, in_lanes_only, lower):
    a = hermitian_matrices(rng, 5).astype(np.complex64)
    given = np.where(np.tri(5, dtype=bool)[:: 1 if lower else -1, :: 1 if lower else -1], a, np.nan)
    given.imag[:, range(5), range(5)] = np.nan
    for part, expected in zip(eigh_batched(given, lower=lower), eigh_batched(a), strict=True):
        np.testing.assert_array_equal(part, expected)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_qr(rng, in_lanes_only, shape):
    a = general_matrices(rng, *shape).astype(np.complex64)
    q, r = qr_batched(a)
    errors, sizes = (np.linalg.norm(x, axis=-2) for x in (wide(q) @ r - a, wide(a)))
    assert np.all(errors <= limit(*shape) * sizes + FLOOR), "each column has its own scale"
    assert_orthonormal(q, limit(*shape))
    assert not np.tril(r, -1).any()
    diagonal = r.diagonal(0, -2, -1)
    assert np.all((diagonal.real >= 0) & (diagonal.imag == 0))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_svd(rng, in_lanes_only, shape):
    a = general_matrices(rng, *shape).astype(np.complex64)
    u, s, vh = svd_batched(a)
    bound = limit(*shape) * norm(a) + FLOOR
    assert np.all(norm(wide(u) * s[:, None] @ vh - a) <= bound)
    assert np.all(abs(s - np.linalg.svd(wide(a), compute_uv=False)).max(-1) <= bound)
    assert np.all(np.diff(s) <= 0)
    assert np.all(s >= 0)
    assert_orthonormal(u, limit(*shape))
    assert_orthonormal(vh.swapaxes(-1, -2), limit(*shape))
    assert_phases_fixed(vh.swapaxes(-1, -2))
    assert bits(svd_batched(a, compute_uv=False)) == bits(s)


def test_small_singular_values_are_not_lost_to_a_gram_matrix(rng):
    a = conditioned(rng, 20, 8, 4, 1e5).astype(np.complex64)
    np.testing.assert_allclose(
        svd_batched(a).S, np.linalg.svd(wide(a), compute_uv=False), rtol=0.02
    )


def test_beams_are_smooth_across_subcarriers(rng):
    paths = unitary(rng, 4, 2) * [1, 0.3], unitary(rng, 8, 2)
    turns = np.exp(2j * np.pi * np.linspace(0, 1, 500)[:, None, None] * [2, 5])
    h = (paths[0] * turns @ paths[1].T + 0.01 * random(rng, (4, 8), complex)).astype(np.complex64)
    for beams in (
        svd_batched(h).Vh[:, 0],
        eigh_batched(h.conj().swapaxes(-1, -2) @ h).eigenvectors[..., -1],
    ):
        assert abs(np.diff(beams, axis=0)).max() < 0.02


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_pinv(rng, in_lanes_only, shape):
    scales = np.resize([1e-25, 1, 1e25], (9, 1, 1))
    a = (conditioned(rng, 9, *shape, 100) * scales).astype(np.complex64)
    assert max(map(relative_error, pinv_batched(a), np.linalg.pinv(wide(a)))) < 100 * limit(*shape)


def test_pinv_drops_what_rtol_says(rng, in_lanes_only):
    a = np.concatenate([conditioned(rng, 4, 6, 4, 1e3), np.zeros((1, 6, 4))]).astype(np.complex64)
    rtol = np.array([0, 3e-3, 3e-2, 0.3, 0])
    for result, matrix, each in zip(pinv_batched(a, rtol=rtol), wide(a), rtol, strict=True):
        assert relative_error(result, np.linalg.pinv(matrix, each)) < 1e-3


def test_pinv_takes_double_precision_for_values_near_the_rounding(rng):
    a = conditioned(rng, 20, 6, 4, 3e6).astype(np.complex64)
    assert max(map(relative_error, pinv_batched(a, rtol=1e-12), np.linalg.pinv(wide(a)))) < 1e-6
    x = rng.integers(-5, 5, (200, 2, 1)) + 1j * rng.integers(1, 5, (200, 2, 1))
    exact = np.linalg.pinv(x @ adjoint(x), 1e-9)
    assert max(map(relative_error, pinv_batched((x @ adjoint(x)).astype("F")), exact)) < 1e-5

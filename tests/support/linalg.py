"""The solvers under one signature, matrices of a known condition, and exact answers."""

import numpy as np
import pytest

from sipblas import inv_batched, ridge_batched, solve_batched
from tests.support import EMULATED, random, wide

# Each takes square matrices and right-hand sides.
SOLVERS = {
    "inv": lambda a, b, **options: inv_batched(a, **options),
    "solve": solve_batched,
    "ridge": ridge_batched,
    "ridge matrix": lambda a, b, **options: ridge_batched(a, **options),
}
every_solver = pytest.mark.parametrize("solver", SOLVERS.values(), ids=SOLVERS)


def by_lapack(*cases):
    """These are too large for the kernels, so an emulator would spend its time in LAPACK."""
    return [] if EMULATED else list(cases)


def conditioned(rng, count, m, n, condition):
    side = min(m, n)
    u, v = (np.linalg.qr(random(rng, (count, k, side), complex))[0] for k in (m, n))
    return u * np.geomspace(1, 1 / condition, side) @ v.conj().swapaxes(-1, -2)


def exact_ridge(a, b, reg):
    u, s, vh = np.linalg.svd(wide(a), full_matrices=False)
    matrix = (
        vh.conj().swapaxes(-1, -2)
        * (s / (s**2 + np.asarray(reg)[..., None]))[..., None, :]
        @ u.conj().swapaxes(-1, -2)
    )
    return matrix if b is None else matrix @ wide(b)

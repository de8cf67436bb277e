"""What accuracy costs: each row races sipblas against itself on an easy batch of the same shape."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import sipblas
from benchmarks.checks import relative_error
from benchmarks.data import COMPLEX64, COMPLEX128, random, sample
from benchmarks.harness import Case, Contest

BLOCKS, SYMBOLS = 273, 14


def contest(
    hard: partial[np.ndarray], easy: partial[np.ndarray], exact: list[np.ndarray]
) -> Contest:
    """`exact` has the answers to both."""

    def error(result: np.ndarray) -> float:
        return min(relative_error(sample(result), each) for each in exact)

    return Contest(hard, lambda: {"easy": easy}, error, 1e-3)


def ridge(m: int, n: int, condition: float) -> Contest:
    u, v = (np.linalg.qr(random((3276, rows, n), COMPLEX128))[0] for rows in (m, n))
    pair = [(u * np.geomspace(1, 1 / each, n) @ v).astype(COMPLEX64) for each in (condition, 2)]
    hard, easy = (partial(sipblas.ridge_batched, a) for a in pair)
    return contest(hard, easy, [np.linalg.pinv(sample(a)) for a in pair])


def interference(antennas: int, width: int, decibels: float) -> Contest:
    """`width` subcarriers share each covariance."""
    h, y = (random((BLOCKS, width, antennas, cols), COMPLEX64) for cols in (4, SYMBOLS))
    direction = np.exp(1j * np.angle(random((BLOCKS, 1, antennas, 1), COMPLEX128)))
    pair = [
        (power * direction @ direction.conj().mT + np.eye(antennas)).astype(COMPLEX64)
        for power in (10 ** (decibels / 10), 1)
    ]

    def symbols(covariance: np.ndarray) -> np.ndarray:
        return sipblas.lmmse_batched(h, y, noise_cov=covariance).symbols

    def in_numpy(covariance: np.ndarray) -> np.ndarray:
        weighted = np.linalg.solve(sample(covariance), sample(h)).conj().mT
        filters = np.linalg.solve(weighted @ sample(h) + np.eye(4), weighted)
        return filters @ sample(y) / (filters @ sample(h)).diagonal(0, -2, -1)[..., None]

    return contest(partial(symbols, pair[0]), partial(symbols, pair[1]), [*map(in_numpy, pair)])


def cases() -> Iterator[Case]:
    for m, n in [(4, 4), (16, 4), (64, 16)]:
        yield Case(f"hard ridge {m}x{n}, condition 100", None, partial(ridge, m, n, 100))
    for antennas in (16, 64):
        for width, decibels in [(12, 40), (12, 60), (1, 60)]:
            name = f"hard lmmse {antennas}x4, {decibels} dB, {width} to a covariance"
            yield Case(name, 1 / 3, partial(interference, antennas, width, decibels))

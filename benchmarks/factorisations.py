"""Cholesky, triangular systems, eigh, QR, the SVD and the pseudo-inverse, all with vectors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import torch

import sipblas
from benchmarks.checks import error_from, relative_error
from benchmarks.data import COMPLEX64, random, sample, tensor
from benchmarks.harness import Case, Contest, Peers

TOLERANCE = 1e-5
SIDES = 2, 3, 4, 6, 8, 12, 16, 24, 32


def batch_for(n: int) -> int:
    return 26208 if n <= 4 else 3276 if n <= 16 else 546


def positive(*shape: int) -> np.ndarray:
    x = random((*shape, 2 * shape[-1] + 2), COMPLEX64)
    return x @ x.conj().mT


def contest(
    name: str,
    inputs: list[np.ndarray],
    in_numpy: Callable[..., Any],
    in_scipy: Callable[..., Any],
    in_torch: Callable[..., Any],
    error: Callable[..., float],
) -> Contest:
    """Only the quicker of NumPy and SciPy is raced, as SciPy loops over some batches in Python."""

    def by_scipy() -> Any:
        result = in_scipy(*inputs, check_finite=False)
        return tuple(result) if isinstance(result, list) else result

    def peers() -> Peers:
        return {
            "numpy/scipy: numpy": partial(in_numpy, *inputs),
            "numpy/scipy: scipy": by_scipy,
            "torch": partial(in_torch, *map(tensor, inputs)),
        }

    return Contest(partial(getattr(sipblas, f"{name}_batched"), *inputs), peers, error, TOLERANCE)


def error_of_factors(a: np.ndarray, product: np.ndarray, *bases: np.ndarray) -> float:
    """The libraries choose different phases, so vectors are judged by what they must satisfy."""
    grams = (basis.conj().mT @ basis for basis in bases)
    skews = (abs(gram - np.eye(gram.shape[-1])).max() for gram in grams)
    return float(np.max([relative_error(product, sample(a)), *skews]))


def cholesky(n: int) -> Contest:
    a = positive(batch_for(n), n)
    return contest(
        "cholesky",
        [a],
        np.linalg.cholesky,
        partial(scipy.linalg.cholesky, lower=True),
        lambda a: torch.linalg.cholesky_ex(a)[0],
        error_from(np.linalg.cholesky(sample(a))),
    )


def solve_triangular(n: int, k: int) -> Contest:
    a, b = np.triu(positive(batch_for(n), n)), random((batch_for(n), n, k), COMPLEX64)
    return contest(
        "solve_triangular",
        [a, b],
        np.linalg.solve,
        scipy.linalg.solve_triangular,
        partial(torch.linalg.solve_triangular, upper=True),
        error_from(np.linalg.solve(sample(a), sample(b))),
    )


def eigh(n: int) -> Contest:
    a = positive(batch_for(n), n)

    def error(*result: np.ndarray) -> float:
        w, v = map(sample, result)
        return error_of_factors(a, v * w[:, None] @ v.conj().mT, v)

    in_scipy = partial(scipy.linalg.eigh, driver="evd")
    return contest("eigh", [a], np.linalg.eigh, in_scipy, torch.linalg.eigh, error)


def qr(m: int, n: int) -> Contest:
    a = random((batch_for(n), m, n), COMPLEX64)

    def error(q: np.ndarray, r: np.ndarray) -> float:
        return error_of_factors(a, sample(q) @ np.triu(sample(r)), sample(q))

    in_scipy = partial(scipy.linalg.qr, mode="economic")
    return contest("qr", [a], np.linalg.qr, in_scipy, torch.linalg.qr, error)


def svd(m: int, n: int) -> Contest:
    a = random((batch_for(int((m * n / 2) ** 0.5)), m, n), COMPLEX64)

    def error(*result: np.ndarray) -> float:
        u, s, vh = map(sample, result)
        return error_of_factors(a, u * s[:, None] @ vh, u, vh.mT)

    reduced = (partial(each.linalg.svd, full_matrices=False) for each in (np, scipy, torch))
    return contest("svd", [a], *reduced, error=error)


def pinv(m: int, n: int) -> Contest:
    a = random((batch_for(n), m, n), COMPLEX64)
    error = error_from(np.linalg.pinv(sample(a)))
    return contest("pinv", [a], np.linalg.pinv, scipy.linalg.pinv, torch.linalg.pinv, error)


def target(n: int, *at_powers_of_two: float) -> float:
    return float(2 ** np.interp(np.log2(n), range(1, 6), np.log2(at_powers_of_two)))


def cases() -> Iterator[Case]:
    for n in SIDES:
        yield Case(f"factor cholesky n={n}", target(n, 8, 6, 4, 3, 2.5), partial(cholesky, n))
    for n, k in [*((n, 1) for n in SIDES), *((n, n) for n in SIDES[::2])]:
        build = partial(solve_triangular, n, k)
        yield Case(f"factor triangular n={n}, k={k}", target(n, 8, 6, 4, 3, 2.5), build)
    for n in SIDES:
        yield Case(f"factor eigh n={n}", target(n, 30, 20, 8, 4, 2.5), partial(eigh, n))
    for n in SIDES:
        yield Case(f"factor qr {2 * n}x{n}", target(n, 20, 12, 6, 4, 3), partial(qr, 2 * n, n))
    for n in SIDES:
        yield Case(f"factor svd {2 * n}x{n}", target(n, 50, 25, 10, 5, 2.5), partial(svd, 2 * n, n))
    yield Case("factor svd 4x64", 10, partial(svd, 4, 64))
    yield Case("factor eigh n=64", None, partial(eigh, 64))
    yield Case("factor pinv 16x8", None, partial(pinv, 16, 8))

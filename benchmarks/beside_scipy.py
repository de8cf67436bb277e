"""Inputs that have no kernel of their own, or an odd shape, beside SciPy's or NumPy's function."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.signal

import sipblas
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX64, COMPLEX128, FLOAT32, random, rng, wide
from benchmarks.harness import THREADS, Case, Contest

FLOAT64 = np.dtype(float)
# Twelve subcarriers for each resource block that a 5G uplink may spread by a transform.
LENGTHS_OF_5G = [12 * n for n in range(1, 274) if 2**9 * 3**6 * 5**4 % n == 0]


def contest(ours: Callable[[], Any], peer: Callable[[], Any], exact: np.ndarray) -> Contest:
    is_double = np.asarray(peer()).dtype in (FLOAT64, COMPLEX128)
    tolerance = TOLERANCE["complex128"] if is_double else 10 * TOLERANCE["complex64"]
    return Contest(ours, lambda: {"scipy": peer}, error_from(exact, wide), tolerance)


def filtering(name: str, *operands: tuple[int, np.dtype], **options: Any) -> Contest:
    arrays = [random((n,), dtype) for n, dtype in operands]
    theirs = partial(getattr(scipy.signal, name), **options)

    def peer() -> np.ndarray:
        with scipy.fft.set_workers(THREADS):
            return theirs(*arrays)

    ours = partial(getattr(sipblas.signal, name), *arrays, **options)
    return contest(ours, peer, theirs(*map(wide, arrays)))


def triangle(n: int) -> Contest:
    a, b = np.triu(random((n, n), COMPLEX64)) + n * np.eye(n, dtype="f"), random((n,), COMPLEX64)
    peer = partial(scipy.linalg.solve_triangular, check_finite=False)
    ours = partial(sipblas.solve_triangular_batched, a, b)
    return contest(ours, partial(peer, a, b), peer(wide(a), wide(b)))


def norm() -> Contest:
    x = random((10**7,), FLOAT64)
    exact = np.sqrt(np.square(x).sum())
    return contest(partial(sipblas.vector_norm, x), partial(np.linalg.norm, x), exact)


def spectra_of_integers() -> Contest:
    x = rng.integers(-9999, 9999, (500, 4096), np.int16)
    return contest(
        lambda: sipblas.fft.rfft(x, dtype=COMPLEX64),
        lambda: scipy.fft.rfft(x.astype(FLOAT32), overwrite_x=True, workers=THREADS),
        np.fft.rfft(x),
    )


def lengths_in_turn() -> Contest:
    grids = [random((14, n), COMPLEX64) for n in LENGTHS_OF_5G]

    def each(transform: Callable[..., np.ndarray], grids: list[np.ndarray] = grids) -> np.ndarray:
        return np.concatenate([transform(grid)[-1] for grid in grids])

    peer = partial(each, partial(scipy.fft.fft, workers=THREADS))
    return contest(partial(each, sipblas.fft.fft), peer, each(np.fft.fft, [*map(wide, grids)]))


def builds() -> Iterator[tuple[str, Callable[[], Contest]]]:
    million = 10**6, COMPLEX64
    yield (
        "correlate 1e6 with 1e6, valid",
        partial(filtering, "correlate", million, million, mode="valid"),
    )
    yield "convolve 50 samples, 1e6 taps", partial(filtering, "convolve", (50, COMPLEX64), million)
    for taps in (65536, 65537):
        yield f"convolve 1e6, {taps} taps", partial(filtering, "convolve", million, (taps, FLOAT32))
    yield (
        "resample_poly complex128 100003/100000",
        partial(filtering, "resample_poly", (10**6, COMPLEX128), up=100003, down=100000),
    )
    yield (
        "upfirdn complex128 100003/100000",
        partial(
            filtering, "upfirdn", (2000061, FLOAT64), (10**6, COMPLEX128), up=100003, down=100000
        ),
    )
    for taps in (8, 64):
        operands = (10**6, FLOAT64), (taps, FLOAT64)
        yield f"convolve float64 1e6, {taps} taps", partial(filtering, "convolve", *operands)
        yield f"upfirdn float64 1e6, {taps} taps", partial(filtering, "upfirdn", *operands[::-1])
    yield "triangular complex64 n=1500", partial(triangle, 1500)
    yield "vector_norm float64 1e7", norm
    yield "rfft int16 500x4096", spectra_of_integers
    yield f"fft of the {len(LENGTHS_OF_5G)} 5G lengths in turn", lengths_in_turn


def cases() -> Iterator[Case]:
    return (Case(f"odd {name}", 1, build) for name, build in builds())

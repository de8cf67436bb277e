"""Batches of Fourier transforms."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import ducc0
import numpy as np
import pyfftw
import scipy.fft
import torch

import sipblas
from benchmarks import pieces
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, random, sample
from benchmarks.harness import THREADS, Case, Contest, Peers

SAMPLES = 2**22


def operations(axis: int) -> pieces.Operations:
    plans: dict[tuple[int, ...], Any] = {}

    def fftw(threads: int, x: np.ndarray, out: np.ndarray) -> np.ndarray:
        key = threads, len(x), x.ctypes.data, out.ctypes.data
        if key not in plans:
            # Planning overwrites the input.
            before = x.copy()
            plans[key] = pyfftw.FFTW(x, out, (axis,), threads=threads, planning_timelimit=3)
            x[...] = before
        plans[key].execute()
        return out

    return {
        "scipy": lambda x, out: scipy.fft.fft(x, axis=axis, workers=THREADS),
        "torch": lambda x, out: torch.fft.fft(x, dim=axis),
        "torch: out": lambda x, out: torch.fft.fft(x, dim=axis, out=out),
        "ducc": lambda x, out: ducc0.fft.c2c(x, [axis], out=out, nthreads=THREADS),
        **{f"fftw: {threads} threads": partial(fftw, threads) for threads in {1, THREADS}},
    }


def contest(shape: tuple[int, ...], dtype: np.dtype, peers_type: np.dtype) -> Contest:
    """Transforms along axis 1."""
    x, out = (sipblas.cast(random(shape, dtype), dtype) for _ in range(2))

    def peers() -> Peers:
        source, target = (sipblas.cast(array, peers_type) for array in (x, out))
        found = pieces.forms(operations(1), [source], target)
        # So that no form is judged by its planning.
        for call in found.values():
            call()
        return found

    return Contest(
        lambda: sipblas.fft.fft(x, axis=1, out=out),
        peers,
        error_from(np.fft.fft(sample(x), axis=1)),
        TOLERANCE[str(dtype)],
        traffic=x.nbytes + out.nbytes,
        same_types=dtype == peers_type,
    )


def cases() -> Iterator[Case]:
    def case(shape: tuple[int, ...], target: float | None, *types: np.dtype) -> Case:
        name = f"fft {types[0]} {'x'.join(map(str, shape))}" + ", axis 1" * (len(shape) > 2)
        return Case(
            name + ", peers wide" * (types[0] != types[1]), target, partial(contest, shape, *types)
        )

    for n in (2**power for power in range(6, 13)):
        yield case((SAMPLES // n, n), 2.2, COMPLEX32, COMPLEX32)
        yield case((SAMPLES // n, n), 1.3, COMPLEX32, COMPLEX64)
        yield case((SAMPLES // n, n), 1, COMPLEX64, COMPLEX64)
    for n in (1200, 1536, 3276, 839):
        yield case((SAMPLES // n, n), 1.5, COMPLEX32, COMPLEX64)
    for n in (12, 139, 16384):
        yield case((SAMPLES // n, n), None, COMPLEX32, COMPLEX64)
    for shape in [(16, 256, 1024), (64, 1024, 64)]:
        yield case(shape, 1.5, COMPLEX32, COMPLEX64)
    for shape in [(14, 4096), (1, 65536)]:
        yield case(shape, 1, COMPLEX32, COMPLEX64)
    yield case((1, 1024), None, COMPLEX32, COMPLEX64)
    for shape in [(32, 2**17), (1, 2**22)]:
        yield case(shape, 1.5, COMPLEX64, COMPLEX64)
    yield case((1, 2**22), None, COMPLEX32, COMPLEX64)
    yield case((1, 1000003), None, COMPLEX64, COMPLEX64)

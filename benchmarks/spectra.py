"""Power spectra, beside SciPy's on the same values in single precision."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.fft
import scipy.signal

import sipblas
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, FLOAT32, random, wide
from benchmarks.harness import THREADS, Case, Contest


def contest(name: str, dtype: np.dtype, length: int) -> Contest:
    x, is_real = random((2**22,), dtype), dtype == FLOAT32
    options = {"nperseg": length, "return_onesided": is_real}

    def in_scipy(values: np.ndarray) -> np.ndarray:
        with scipy.fft.set_workers(THREADS):
            return getattr(scipy.signal, name)(values, **options)[-1]

    peers = {"scipy": partial(in_scipy, x if is_real else x.astype(COMPLEX64))}
    return Contest(
        lambda: getattr(sipblas.signal, name)(x, **options)[-1],
        lambda: peers,
        error_from(in_scipy(x.astype(float) if is_real else wide(x)), wide),
        TOLERANCE["float32"],
    )


def cases() -> Iterator[Case]:
    for name, target in [("welch", 8), ("spectrogram", 3)]:
        for dtype in (FLOAT32, COMPLEX64, COMPLEX32):
            for length in (256, 4096):
                build = partial(contest, name, dtype, length)
                yield Case(f"{name} {dtype} 2**22, segments of {length}", target, build)

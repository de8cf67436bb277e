"""`sosfilt` with four sections, beside SciPy's on the same values."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.signal

import sipblas
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, FLOAT32, random, sample
from benchmarks.harness import Case, Contest

SECTIONS = scipy.signal.butter(8, 0.2, output="sos")


def contest(dtype: np.dtype, signals: int) -> Contest:
    x = random((signals, 2**22 // signals), dtype)
    single = x if dtype == FLOAT32 else x.astype(COMPLEX64)
    peers = {
        f"scipy: {np.dtype(precision)}": partial(
            scipy.signal.sosfilt, SECTIONS.astype(precision), single
        )
        for precision in "fd"
    }
    return Contest(
        lambda: sipblas.signal.sosfilt(SECTIONS, x),
        lambda: peers,
        error_from(scipy.signal.sosfilt(SECTIONS, sample(x))),
        TOLERANCE[str(dtype)],
        same_types=False,
    )


def cases() -> Iterator[Case]:
    for dtype in (FLOAT32, COMPLEX64, COMPLEX32):
        for signals in (1, 16, 256):
            name = f"sosfilt {dtype} {signals}x{2**22 // signals}"
            yield Case(name, 2 if signals == 1 else 6, partial(contest, dtype, signals))

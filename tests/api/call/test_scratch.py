"""Scratch is bounded, also where NumPy or SciPy does the work, and a broadcast stays one."""

import tracemalloc

import numpy as np
import pytest

import sipblas
from sipblas import complex32
from tests.support import wide


def ones(*shape, dtype):
    return np.ones(shape, dtype)


def repeated(*shape, dtype):
    return np.broadcast_to(np.ones(shape[-1], dtype), shape)


# Each gives the function, its arguments, and the value of every element of the result.
CASES = {
    "one row for all, by float64": lambda: (
        sipblas.gemv_batched,
        {"a": repeated(5000, 4000, dtype="c8"), "x": np.ones(4000)},
        4000,
    ),
    "an adjoint in double precision": lambda: (
        sipblas.gemv_batched,
        {"a": ones(2000, 2000, dtype=complex), "x": ones(2000, dtype=complex), "trans": "C"},
        2000,
    ),
    "a tall product in half precision": lambda: (
        sipblas.gemm_batched,
        {"a": ones(30000, 300, dtype=complex32), "b": ones(300, 300, dtype=complex32)},
        300,
    ),
    "a long sum of integers": lambda: (
        sipblas.vecdot,
        {"x": repeated(2, 10**7, dtype="i1"), "y": ones(10**7, dtype="i1")},
        10**7,
    ),
    "half types by float64": lambda: (
        sipblas.mul,
        {"x": ones(4 * 10**6, dtype=complex32), "y": np.ones(4 * 10**6), "dtype": complex32},
        1,
    ),
    "the longest transform, of a prime length": lambda: (
        sipblas.fft.ifft,
        {
            "x": np.broadcast_to(np.eye(1, 65521, dtype="c8"), (64, 65521)),
            "norm": "forward",
            "dtype": complex32,
        },
        1,
        1e-5,
    ),
    "transforms of images": lambda: (
        sipblas.fft.fft2,
        {"x": ones(100, 1, 1, dtype=complex32), "s": (256, 256)},
        1,
    ),
    "transforms in double precision": lambda: (
        sipblas.fft.fft,
        {"x": ones(4000, 1, dtype=float), "n": 1024, "dtype": complex32},
        1,
    ),
    "a long filter": lambda: (
        sipblas.signal.convolve,
        {"x": ones(4 * 10**6, dtype=complex32), "h": np.ones(1024), "mode": "valid"},
        1024,
        1e-3,
    ),
    "a mean of integers": lambda: (sipblas.mean, {"x": ones(4, 10**6, dtype="i1"), "axis": 0}, 1),
    "one matrix of integers for many vectors": lambda: (
        sipblas.solve_batched,
        {
            "a": np.broadcast_to(np.eye(50, dtype=int), (40000, 50, 50)),
            "b": np.ones((40000, 50, 1)),
        },
        1,
    ),
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_scratch(case):
    function, keywords, value, *error = case()
    tracemalloc.start()
    result = function(**keywords, workers=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - result.nbytes < 12 << 20
    assert abs(wide(result) - value).max() <= sum(error)

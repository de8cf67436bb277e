"""Scratch is bounded, also where NumPy or SciPy does the work, and a broadcast stays one."""

import tracemalloc

import numpy as np
import pytest

import sipblas
from sipblas import complex32
from tests.support import wide
from tests.support.calls import NAMES, PROTEIN, in_double, valid_calls

MOST_SCRATCH = 12 << 20


def with_scratch(function, keywords):
    """The result, and the most bytes that the call held beside a new result."""
    sipblas.release_scratch()
    tracemalloc.start()
    try:
        result = function(**keywords)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    parts = result if isinstance(result, tuple) else [result]
    return result, peak - sum(getattr(each, "nbytes", 0) for each in parts if "out" not in keywords)


def grown(keywords, larger, elements):
    """Repeats each array along the axes that are longer in `larger`, up to so many elements."""

    def tiled(value, other):
        if isinstance(value, tuple):
            return tuple(map(tiled, value, other))
        if not isinstance(value, np.ndarray):
            return value
        return np.tile(value, np.where(np.equal(value.shape, other.shape), 1, times))

    times = elements // max(x.size for x in keywords.values() if isinstance(x, np.ndarray))
    return {key: tiled(value, larger[key]) for key, value in keywords.items()}


def on_two_workers(keywords):
    return {key: 2 if key == "workers" else value for key, value in keywords.items()}


SMALL, LARGER = valid_calls(8), valid_calls(9)
# As in SciPy, the routines of `blas` copy whole each array that lacks their type.
BLAS = [name for name in NAMES if name.startswith(("hc", "cgem"))]


@pytest.mark.parametrize(
    ("name", "is_double"),
    [(name, False) for name in NAMES if name not in (*PROTEIN, "cgemv_batched")]
    + [(name, True) for name in NAMES if name not in (*PROTEIN, *BLAS)],
)
def test_no_operator_copies_a_batch(name, is_double):
    """A copy of the largest operand takes 16 MiB or more."""
    function, keywords = SMALL[name]
    keywords = in_double(keywords) if is_double else keywords
    function(**keywords)  # a first call may import scipy.signal
    keywords = grown(keywords, LARGER[name][1], 2**22 >> is_double)
    if name == "correlate" and is_double:
        # Each signal takes one call of NumPy's, so these are few and long.
        keywords |= {"h": keywords["h"][:1].T, "axis": 0}
    assert with_scratch(function, on_two_workers(keywords))[1] < MOST_SCRATCH


@pytest.fixture(scope="module")
def long_chain():
    return valid_calls(128, n=200)


@pytest.mark.parametrize("name", PROTEIN)
def test_no_protein_layer_keeps_a_value_for_each_triple(long_chain, name):
    """They keep projections of their inputs. All the logits of an attention take 37 MiB or more."""
    function, keywords = long_chain[name]
    assert with_scratch(function, on_two_workers(keywords))[1] < 2 * MOST_SCRATCH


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
    result, scratch = with_scratch(function, keywords | {"workers": 2})
    assert scratch < MOST_SCRATCH
    assert abs(wide(result) - value).max() <= sum(error)

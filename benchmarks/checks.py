"""Holds every contender's result against double precision."""

import math
import time
from collections.abc import Callable

import numpy as np

from benchmarks.data import as_array, sample
from benchmarks.harness import Contest, Peers
from benchmarks.timing import wait_for_idle_threads

TOLERANCE = {
    "complex32": 1e-3,
    "complex64": 1e-5,
    "complex128": 1e-10,
    "float32": 1e-5,
    "bfloat16": 1e-2,
}
# Neither NaN nor zero, as each of those is the right answer to some row.
JUNK = 777


class WrongResultError(Exception):
    pass


def relative_error(result: np.ndarray, exact: np.ndarray) -> float:
    if result.shape != np.shape(exact):
        return math.inf
    distance, size = (float(np.linalg.norm(np.ravel(x))) for x in (result - exact, exact))
    if size == 0:
        return 0 if distance == 0 else math.inf
    return distance / size


def error_from(
    exact: np.ndarray, pick: Callable[[np.ndarray], np.ndarray] = sample
) -> Callable[[np.ndarray], float]:
    """`exact` is the part of the right answer that `pick` takes from a result."""
    return lambda result: relative_error(pick(result), exact)


def check(contest: Contest, peers: Peers) -> dict[str, float]:
    """Runs sipblas and each form of each peer once, and returns the seconds that they took."""
    seconds, our_types = {}, None
    for name, call in {"sipblas": contest.ours, **peers}.items():
        if contest.restore:
            contest.restore()
        wait_for_idle_threads()
        start = time.perf_counter()
        result = call()
        seconds[name] = time.perf_counter() - start
        arrays = [as_array(x) for x in (result if isinstance(result, tuple) else [result])]
        error = contest.error(*arrays)
        if not error <= contest.tolerance:
            raise WrongResultError(f"{name} is off by {error:.2g}, above {contest.tolerance}")
        # A lone number may be one of Python's.
        types = [str(array.dtype) for array in arrays if array.ndim]
        our_types = types if our_types is None else our_types
        if contest.same_types and types != our_types:
            raise WrongResultError(f"{name} gives {types}, and sipblas {our_types}")
        # The next contender may get this memory, as `out` or from the allocator.
        for array in arrays:
            if array.flags.writeable:
                array[...] = JUNK
    if contest.restore:
        contest.restore()
    return seconds

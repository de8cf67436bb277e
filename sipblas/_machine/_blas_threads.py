"""Decides whether a batch for BLAS or LAPACK runs on our threads or on theirs."""

import math
import os
import threading
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from sipblas._machine._threads import default_threads, usable_cpus

# The OpenBLAS of SciPy's wheels has buffers for so many callers beside its own threads.
_MOST_CALLERS = 64
# These are estimates. BLAS gains so much from each thread that has so many multiply-adds.
_EFFICIENCY, _WORK_PER_THREAD = 0.7, 1 << 22
# Holding BLAS's threads takes about 20 microseconds, which fewer cycles would not repay.
_LEAST_CYCLES = 1e6


def workers_for_batch(workers: int, count: int, work: float, cycles: float) -> int:
    """For `count` items of `work` multiply-adds each, and `cycles` in all. 0 leaves them to BLAS.

    BLAS rounds differently on its own threads, so `workers` has no say in whose threads they get.
    """
    if cycles < _LEAST_CYCLES or count == 1:
        return 0
    cpus = min(usable_cpus(), _MOST_CALLERS)
    if count / math.ceil(count / cpus) < _EFFICIENCY * min(cpus, work / _WORK_PER_THREAD):
        return 0
    return min(workers or default_threads(), _MOST_CALLERS)


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _Hold:
    """The limit is the whole process's, so the first call in sets it and the last out lifts it."""

    def __init__(self) -> None:
        self._lock, self._calls = threading.RLock(), 0
        os.register_at_fork(after_in_child=self._forget)

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._limit = _libraries().limit(limits=1)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                self._limit.restore_original_limits()

    def _forget(self) -> None:
        """The calls of the parent's other threads never end in the child."""
        if self._calls:
            self._limit.restore_original_limits()
        self._lock, self._calls = threading.RLock(), 0


one_blas_thread = _Hold()

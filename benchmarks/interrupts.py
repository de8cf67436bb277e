"""The longest that Ctrl-C would wait, during calls that take seconds."""

import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import numpy as np

import sipblas
from benchmarks import layer
from benchmarks.data import COMPLEX32, COMPLEX64, COMPLEX128, FLOAT32, random
from benchmarks.markdown import duration
from benchmarks.timing import Call

TARGET, WATCHED = 0.5, 6


def longest_wait(call: Call) -> float:
    """Between two runs of a signal handler that is always due."""
    times = [time.perf_counter()]

    def note(*_: object) -> None:
        times.append(time.perf_counter())
        if times[-1] > times[0] + WATCHED:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    with suppress(KeyboardInterrupt):
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
    return float(np.diff([*times, time.perf_counter()]).max())


def calls() -> Iterator[tuple[str, Call]]:
    for dtype in (COMPLEX32, COMPLEX128):
        a = np.tile(random((1, 4000), dtype), (4000, 1))
        yield f"mul {dtype} 2**27", partial(sipblas.mul, a[:, None], a[:8])
        yield f"gemm {dtype} n=4000", partial(sipblas.gemm_batched, a, a)
        rows = np.broadcast_to(a[:, None], (4000, 2**10, 4000))
        yield f"vecdot {dtype} 2**34", partial(sipblas.vecdot, rows, a[0])
    for dtype in (COMPLEX64, COMPLEX128):
        yield f"inv {dtype} n=4000", partial(sipblas.inv_batched, random((4000, 4000), dtype))
        yield (
            f"inv {dtype} 400 of n=250",
            partial(sipblas.inv_batched, random((400, 250, 250), dtype)),
        )
        tall = random((10**6, 32), dtype)
        yield f"ridge {dtype} 1000000x32", partial(sipblas.ridge_batched, tall)
    graded = random((1000, 500), COMPLEX128) * np.logspace(-150, 150, 1000)[:, None]
    yield "ridge complex128 1000x500, rows scaled by 1e300", partial(sipblas.ridge_batched, graded)
    arguments = layer.inputs((4096, 512, 256), FLOAT32, 4096)
    yield "layer float32 4096x512x256", partial(sipblas.opm.outer_product_mean, *arguments)
    pair, weights = random((1024, 1024, 128), FLOAT32), random((6, 128, 128), FLOAT32) / 11
    block = sipblas.trunk.TriangleMultiplication(*weights, direction="incoming")
    yield "triangle multiplication n=1024", partial(block, pair)
    yield (
        "column attention 1024x1024",
        partial(sipblas.trunk.ColumnAttention(*weights[:5], heads=4), pair),
    )


def report() -> Iterator[str]:
    yield f"\nThe longest wait for Ctrl-C; the target is {TARGET} s.\n\n| case | wait |\n|---|---|"
    for name, call in calls():
        wait = longest_wait(call)
        yield f"| {name} | {duration(wait)}{' missed' * (wait > TARGET)} |"

"""Products on one thread and in the cache, where arithmetic is the limit: beside our own others."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import scipy.linalg.blas
from threadpoolctl import ThreadpoolController

import sipblas
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, random, sample, wide
from benchmarks.harness import CONFIG, Case, Contest
from benchmarks.markdown import heading, row
from benchmarks.timing import Call, race, timed_round

# The operands and the result of a batch have so many elements, and fit any L2 cache.
CACHED = 2**16
SIDES, LEAST_SHARE = range(4, 9), 0.6
HAS_BFLOAT16 = CONFIG["tier"] in ("avx512bf16", "amx", "sve256", "sve512", "sme")


def cached(m: int, n: int, k: int, dtype: np.dtype) -> partial[np.ndarray]:
    count = CACHED // (m * k + k * n + m * n)
    a, b, out = (random((count, *core), dtype) for core in [(m, k), (k, n), (m, n)])
    return partial(sipblas.gemm_batched, a, b, out=out, workers=1)


def in_bfloat16(n: int) -> Contest:
    ours = cached(n, n, n, np.dtype(sipblas.bcomplex32))
    a, b, out = (each.astype(COMPLEX64) for each in (*ours.args, ours.keywords["out"]))
    peers = {"complex64": partial(sipblas.gemm_batched, a, b, out=out, workers=1)}
    error = error_from(sample(a) @ sample(b))
    return Contest(ours, lambda: peers, error, TOLERANCE["bfloat16"], same_types=False)


def alone(call: Call) -> Call:
    """SciPy's BLAS has its own threads, which `workers` does not limit."""
    controller = ThreadpoolController()

    def limited() -> np.ndarray:
        with controller.limit(limits=1, user_api="blas"):
            return call()

    return limited


def gram(n: int, k: int, against: str) -> Contest:
    x = random((n, k), COMPLEX64)
    product = partial(sipblas.gemm_batched, x, trans_b="C", workers=1)
    peers = {
        # BLAS reads columns, and fills only one triangle.
        "cherk": lambda: scipy.linalg.blas.cherk(1, x.T, trans=2).T,
        "general": partial(product, x.copy()),
    }
    error = error_from(np.tril(wide(x) @ wide(x).conj().T), np.tril)
    peer = {against: alone(peers[against])}
    return Contest(alone(partial(product, x)), lambda: peer, error, TOLERANCE["complex64"])


def onto_a_grid(subcarriers: int) -> Contest:
    """The result has the layout of an OFDM grid. It races one that is no power of two."""

    def call(count: int) -> partial[np.ndarray]:
        out = np.empty((32, 14, count), COMPLEX64).transpose(2, 0, 1)[:subcarriers]
        return partial(sipblas.gemm_batched, a, b, out=out, workers=1)

    a, b = random((subcarriers, 32, 4), COMPLEX64), random((subcarriers, 4, 14), COMPLEX64)
    peers = {f"{subcarriers + 16} apart": call(subcarriers + 16)}
    error = error_from(sample(a) @ sample(b))
    return Contest(call(subcarriers), lambda: peers, error, TOLERANCE["complex64"])


def cases() -> Iterator[Case]:
    for n in (16, 32, 64):
        yield Case(f"cached gemm bcomplex32 n={n}", 1.7 * HAS_BFLOAT16, partial(in_bfloat16, n))
    for n, k in [(64, 1024), (64, 16384), (128, 4096), (256, 4096)]:
        for against, target in [("cherk", 1), ("general", 1.5)]:
            name = f"gram complex64 {n}x{k}, beside {against}"
            yield Case(name, target, partial(gram, n, k, against))
    for n in (512, 1024, 2048, 4096):
        yield Case(f"gemm 32x4 @ 4x14 onto a grid of {n}", 1 / 1.3, partial(onto_a_grid, n))


def tiny_report() -> Iterator[str]:
    def rate(seconds: float, call: partial[np.ndarray]) -> float:
        return call.args[0].size * call.args[1].shape[-1] / seconds

    large, columns = cached(32, 32, 32, COMPLEX32), {"m, k": 6} | {f"n={n}": 5 for n in SIDES}
    yield "\nThe rate of complex32 products in the cache, on one thread, over that at side 32."
    yield f"\n{heading(columns)}"
    shares = []
    for m, k in itertools.product(SIDES, SIDES):
        calls = {"large": large} | {str(n): cached(m, n, k, COMPLEX32) for n in SIDES}
        times = race({name: partial(timed_round, call) for name, call in calls.items()})
        best, *rates = (rate(times[name], call) for name, call in calls.items())
        shares += [each / best for each in rates]
        yield row(columns, f"{m}, {k}", *(f"{each / best:.0%}" for each in rates))
    missed = sum(share < LEAST_SHARE for share in shares)
    yield f"\nThe least is {min(shares):.0%}, and {missed} are under {LEAST_SHARE:.0%}."

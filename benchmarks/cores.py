"""What each operator and block could reach on many cores, beside what this machine's cores give."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import sipblas
from benchmarks import layer
from benchmarks.data import COMPLEX32, COMPLEX64, COMPLEX128, FLOAT32, random
from benchmarks.harness import THREADS
from benchmarks.markdown import duration, heading, row
from benchmarks.replay import record
from benchmarks.resident import free_kept_pages
from benchmarks.timing import race, timed_round
from sipblas import fft, opm, signal, trunk

# Each size takes one core at least so many seconds, and should reach that speed-up on those cores.
TARGETS = [(0.03, 64, 45), (0.3, 304, 180)]
CORES = 16, 64, 304
MOST_EXTRA_WORK = 1.3
Build = Callable[[int], partial[Any]]


def batch(function: Any, *shapes: tuple[int, ...], dtype: Any = COMPLEX64, **options: Any) -> Build:
    return lambda n: partial(function, *(random((n, *each), dtype) for each in shapes), **options)


def with_positive(function: Any, side: int, dtype: Any = COMPLEX64) -> Build:
    def build(n: int) -> partial[Any]:
        a = random((n, side, side), dtype)
        return partial(function, a + a.conj().mT + 8 * side * np.eye(side, dtype=dtype))

    return build


def block(kind: Any, shapes: dict[str, tuple[int, ...]], *inputs: str, **options: Any) -> Build:
    """In an input's axes, n counts residues, s is 128 sequences, and c and z are channels."""

    def build(n: int) -> partial[Any]:
        lengths = {"n": n, "s": 128, "c": 256, "z": 128}
        weights = {name: random(shape, FLOAT32) / 12 for name, shape in shapes.items()}
        x, *pair = (random(tuple(lengths[axis] for axis in axes), FLOAT32) for axes in inputs)
        mask = np.ones((n, n) if kind is trunk.PairWeightedAveraging else x.shape[:-1], bool)
        return partial(kind(**weights, **options), x, mask, *pair)

    return build


def square(side: int, names: str, **more: tuple[int, ...]) -> dict[str, tuple[int, ...]]:
    return {f"{name}_w": (side, side) for name in names.split()} | more


def transform(function: Any, dtype: Any, *others: int) -> Build:
    return lambda n: partial(function, random((1 << n.bit_length(), *others), dtype), norm="ortho")


def filtering(function: Any, *arguments: Any) -> Build:
    return lambda n: partial(function, random((n,), COMPLEX64), *arguments)


ATTENTION = "q k v gate out"
# Each has the least length of the axis that grows, and the power by which its time does.
ROWS: dict[str, tuple[Build, int, float]] = {
    "mul": (batch(sipblas.mul, (4096,), (4096,)), 1024, 1),
    "mul of int32": (batch(sipblas.mul, (4096,), (4096,), dtype=np.dtype("i4")), 256, 1),
    "from_iq": (batch(sipblas.from_iq, (4096,), dtype=np.dtype("i2")), 4096, 1),
    "sum": (batch(sipblas.sum, (4096,)), 4096, 1),
    "vecdot": (batch(sipblas.vecdot, (4096,), (4096,)), 2048, 1),
    "gemm n=16": (batch(sipblas.gemm_batched, (16, 16), (16, 16)), 4096, 1),
    "gemm n=300": (batch(sipblas.gemm_batched, (300, 300), (300, 300)), 8, 1),
    "gemm complex128 n=32": (
        batch(sipblas.gemm_batched, *[(32, 32)] * 2, dtype=COMPLEX128),
        512,
        1,
    ),
    "inv n=16": (batch(sipblas.inv_batched, (16, 16)), 4096, 1),
    "inv n=300": (batch(sipblas.inv_batched, (300, 300)), 4, 1),
    "ridge 64x16": (batch(sipblas.ridge_batched, (64, 16), (64, 1), reg=0.1), 2048, 1),
    "lmmse 16x4": (batch(sipblas.lmmse_batched, (16, 4), (16, 12), noise_var=0.1), 8192, 1),
    "cholesky n=16": (with_positive(sipblas.cholesky_batched, 16), 8192, 1),
    "eigh n=8": (with_positive(sipblas.eigh_batched, 8), 4096, 1),
    "eigh complex128 n=16": (with_positive(sipblas.eigh_batched, 16, COMPLEX128), 256, 1),
    "svd n=16": (batch(sipblas.svd_batched, (16, 16)), 1024, 1),
    "fft of 4096": (batch(fft.fft, (4096,)), 1024, 1),
    "fft complex128 of 4096": (batch(fft.fft, (4096,), dtype=COMPLEX128), 256, 1),
    "fft of 2**17": (batch(fft.fft, (1 << 17,)), 16, 1),
    "one fft": (transform(fft.fft, COMPLEX64), 1 << 20, 1),
    "one fft complex32": (transform(fft.fft, COMPLEX32), 1 << 20, 1),
    "fft2 of one image": (transform(fft.fft2, COMPLEX64, 2048), 512, 1),
    "convolve 64 taps": (filtering(signal.convolve, random((64,), FLOAT32)), 1 << 21, 1),
    "resample_poly 3/2": (filtering(signal.resample_poly, 3, 2), 1 << 21, 1),
    "transition": (block(trunk.Transition, square(128, "hidden gate out"), "nnz"), 256, 2),
    "triangle multiplication": (
        block(
            trunk.TriangleMultiplication,
            square(128, "left right left_gate right_gate out out_gate"),
            "nnz",
            direction="outgoing",
        ),
        128,
        2,
    ),
    "triangle attention": (
        block(
            trunk.TriangleAttention, square(128, ATTENTION, bias_w=(4, 128)), "nnz", node="starting"
        ),
        128,
        2,
    ),
    "row attention": (
        block(trunk.RowAttention, square(256, ATTENTION, bias_w=(8, 128)), "snc", "nnz"),
        64,
        1,
    ),
    "column attention": (
        block(trunk.ColumnAttention, square(256, ATTENTION), "snc", heads=8),
        64,
        1,
    ),
    "pair-weighted averaging": (
        block(
            trunk.PairWeightedAveraging, square(256, "v gate out", bias_w=(8, 128)), "snc", "nnz"
        ),
        64,
        1,
    ),
    "single attention": (
        block(
            trunk.PairBiasAttention, square(256, ATTENTION, bias_w=(16, 128)), "nc", "nnz", heads=16
        ),
        384,
        2,
    ),
    "outer product mean": (
        lambda n: partial(opm.outer_product_mean, *layer.inputs((128, n, 256), FLOAT32, 128)),
        64,
        2,
    ),
}
COLUMNS = {"case": 24, "length": 9, "1 core": 8} | {str(cores): 10 for cores in CORES}
COLUMNS |= {"serial": 6, "work": 11, "MiB": 5, f"{THREADS}: bound": 8, f"{THREADS}: real": 8}


def grown(build: Build, length: int, power: float, seconds: float) -> tuple[int, partial[Any]]:
    """About the least length at which one core takes so long."""
    while True:
        call = build(length)
        call()  # The first call pays for fresh pages.
        taken = timed_round(partial(call, workers=1))
        if taken >= seconds:
            return length, call
        length = math.ceil(length * (1.1 * seconds / taken) ** (1 / power))


def mebibytes(call: partial[Any]) -> float:
    results = call()
    arrays = *call.args, *(results if isinstance(results, tuple) else [results])
    return sum(getattr(array, "nbytes", 0) for array in arrays) / 2**20


def rows(name: str) -> Iterator[str]:
    build, length, power = ROWS[name]
    for seconds, judged, target in TARGETS:
        length, call = grown(build, length, power, seconds)
        alone = record(call, 1).cpu_seconds()
        recordings = {cores: record(call, cores) for cores in {THREADS, *CORES}}
        bounds = {cores: float(alone / each.seconds()) for cores, each in recordings.items()}
        real = race({str(n): partial(timed_round, partial(call, workers=n)) for n in (1, THREADS)})
        finest = recordings[CORES[-1]]
        work = finest.cpu_seconds() / alone
        yield row(
            COLUMNS,
            name,
            str(length),
            duration(alone),
            *(
                f"{bounds[n]:.0f}x" + " missed" * (n == judged and bounds[n] < target)
                for n in CORES
            ),
            f"{finest.serial_seconds() / finest.cpu_seconds():.1%}",
            f"{work:.2f}" + " missed" * bool(work > MOST_EXTRA_WORK),
            f"{mebibytes(call):.0f}",
            f"{bounds[THREADS]:.2f}x",
            f"{real['1'] / real[str(THREADS)]:.2f}x",
        )


def report(names: list[str]) -> Iterator[str]:
    yield heading(COLUMNS)
    for name in names:
        free_kept_pages()
        yield from rows(name)

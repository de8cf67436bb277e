from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import sipblas
from benchmarks import compiled, pieces
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, random, sample, tensor
from benchmarks.harness import Case, Contest, Peers
from benchmarks.timing import Call


def contest(ours: Call, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> Contest:
    def peers() -> Peers:
        tx, ty, tout = tensor(x), tensor(y), tensor(out)
        direct = {
            "numpy": lambda: np.multiply(x, y, out=out),
            "torch": lambda: torch.mul(tx, ty, out=tout),
        }
        # Their own complex32 arithmetic is not vectorised.
        others = {"numpy": np.multiply, "torch": torch.mul} if out.dtype == COMPLEX32 else {}
        if x.flags.c_contiguous:
            others["numba"] = compiled.multiply
        return direct | pieces.forms(others, [x, y], out)

    return Contest(
        ours,
        peers,
        error_from(sample(x) * sample(y)),
        TOLERANCE[str(out.dtype)],
        traffic=x.nbytes + y.nbytes + out.nbytes,
    )


def mul(n: int, dtype: np.dtype) -> Contest:
    x, y, out = (random((n,), dtype) for _ in range(3))
    return contest(lambda: sipblas.mul(x, y, out=out), x, y, out)


def colwise_mul(m: int, n: int, dtype: np.dtype) -> Contest:
    mat, vec, out = random((m, n), dtype), random((m,), dtype), random((m, n), dtype)
    return contest(lambda: sipblas.colwise_mul(mat, vec, out=out), mat, vec[:, None], out)


def on_one_thread(step: int) -> Contest:
    x, y = (random((abs(step) * 2**18,), COMPLEX64)[::step] for _ in range(2))
    out = random(x.shape, COMPLEX64)
    return Contest(
        lambda: sipblas.mul(x, y, out=out, workers=1),
        lambda: {"numpy": lambda: np.multiply(x, y, out=out)},
        error_from(sample(x) * sample(y)),
        TOLERANCE["complex64"],
    )


def cases() -> Iterator[Case]:
    for dtype, targets in [(COMPLEX32, (5, 3)), (COMPLEX64, (1, 1.1))]:
        for power, target in zip((18, 24), targets, strict=True):
            yield Case(f"mul {dtype} 2**{power}", target, partial(mul, 2**power, dtype))
    for step in (-1, 2):
        yield Case(f"mul complex64 2**18, step {step}, one thread", 1, partial(on_one_thread, step))
    for m, n, dtype, target in [
        (256, 1024, COMPLEX32, 3),
        (256, 1024, COMPLEX64, 1),
        (65536, 4, COMPLEX64, 3),
    ]:
        yield Case(f"colwise_mul {dtype} {m}x{n}", target, partial(colwise_mul, m, n, dtype))
    for n in range(1, 17):
        build = partial(colwise_mul, 70001, n, COMPLEX64)
        yield Case(f"colwise_mul complex64 70001x{n}", None, build, 0.8)

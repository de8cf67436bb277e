"""Conversions and level-1 BLAS, which should run at the speed of memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import sipblas
from benchmarks.data import COMPLEX32, COMPLEX64, random, relative_error, rng, sample, tensor, wide
from benchmarks.harness import Call, Case, Contest
from sipblas import blas

N = 2**25
CHUNK = 2**17


def parts(array: np.ndarray) -> torch.Tensor:
    return torch.view_as_real(tensor(array))


def cast(source: np.dtype, target: np.dtype) -> Contest:
    x, out = random((N,), source), random((N,), target)
    return Contest(
        lambda: sipblas.cast(x, target, out=out),
        {"numpy": lambda: np.copyto(out, x), "torch": lambda: parts(out).copy_(parts(x))},
        lambda result: relative_error(sample(result), sample(x)),
        1e-3,
        traffic=x.nbytes + out.nbytes,
    )


def from_iq(source: str, target: np.dtype) -> Contest:
    samples = np.resize(rng.integers(0, 128, 1_000_003).astype(source), (N, 2))
    out = random((N,), target)
    centre, scale = 128 * (source == "u1"), 2.0 ** (1 - 8 * samples.itemsize)

    def in_torch() -> None:
        for start in range(0, N, CHUNK):
            block = samples[start : start + CHUNK].astype(
                samples.dtype.newbyteorder("="), copy=False
            )
            block = torch.from_numpy(block)
            torch.mul(
                block - 128.0 if centre else block, scale, out=parts(out[start : start + CHUNK])
            )

    return Contest(
        lambda: sipblas.from_iq(samples, out=out[:, None]),
        {"torch": in_torch},
        lambda result: relative_error(
            sample(result)[:, 0], (sample(samples) - centre) @ [scale, scale * 1j]
        ),
        1e-3,
        traffic=samples.nbytes + out.nbytes,
    )


def widened(reduce: Call, *arrays: np.ndarray) -> Call:
    """PyTorch has no complex32 reductions, so it widens chunks that stay in the cache."""

    def run() -> complex:
        chunks = zip(*(parts(array).split(CHUNK) for array in arrays), strict=True)
        return sum(reduce(*(torch.view_as_complex(x.float()) for x in chunk)) for chunk in chunks)

    return run


def level1(name: str) -> Contest:
    x, y = random((N,), COMPLEX32), random((N,), COMPLEX32)[::-1].copy()
    before, tx, ty = sample(y), tensor(x), tensor(y)
    ours, peer, passes, exact = {
        "hcscal": (lambda: blas.hcscal(1j, y), lambda: ty.mul_(1j), 2, lambda: 1j * before),
        "hcaxpy": (
            lambda: blas.hcaxpy(x, y, a=1j),
            lambda: ty.add_(tx, alpha=1j),
            3,
            lambda: before + 1j * sample(x),
        ),
        "hcdotc": (
            lambda: blas.hcdotc(x, y),
            widened(torch.vdot, x, y),
            2,
            lambda: np.vdot(wide(x), wide(y)),
        ),
        "hcnrm2": (
            lambda: blas.hcnrm2(x),
            widened(lambda x: torch.vdot(x, x), x),
            1,
            lambda: np.linalg.norm(wide(x)),
        ),
    }[name]
    return Contest(
        ours,
        {"torch": peer},
        lambda result: relative_error(sample(result) if np.ndim(result) else result, exact()),
        1e-3,
        traffic=passes * x.nbytes,
    )


def cases() -> Iterator[Case]:
    for source, target in [(COMPLEX64, COMPLEX32), (COMPLEX32, COMPLEX64)]:
        yield Case(f"cast {source} to {target}", None, partial(cast, source, target), 0.8)
    for source, target in [
        ("<i2", COMPLEX32),
        (">i2", COMPLEX32),
        ("<i2", COMPLEX64),
        ("u1", COMPLEX32),
    ]:
        yield Case(f"from_iq {source} to {target}", None, partial(from_iq, source, target), 0.8)
    for name in ("hcscal", "hcaxpy", "hcdotc", "hcnrm2"):
        yield Case(name, None, partial(level1, name), 0.8)

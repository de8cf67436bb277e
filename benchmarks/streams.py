"""Conversions and level-1 BLAS, which should run at the speed of memory."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import sipblas
from benchmarks.data import COMPLEX32, COMPLEX64, random, relative_error, rng, sample, tensor, wide
from benchmarks.harness import Call, Case, Contest
from sipblas import blas

# One is far beyond the caches. The other is the subcarriers of one symbol, where the call counts.
LONG, SHORT = 2**25, 3276
CHUNK = 2**17


def parts(array: np.ndarray) -> torch.Tensor:
    return torch.view_as_real(tensor(array))


def cast(source: np.dtype, target: np.dtype, n: int) -> Contest:
    x, out = random((n,), source), random((n,), target)
    tx, tout = parts(x), parts(out)
    return Contest(
        lambda: sipblas.cast(x, target, out=out),
        {"numpy": lambda: np.copyto(out, x), "torch": lambda: tout.copy_(tx)},
        lambda result: relative_error(sample(result), sample(x)),
        1e-3,
        traffic=x.nbytes + out.nbytes,
    )


def from_iq(source: str, target: np.dtype, n: int) -> Contest:
    samples = np.resize(rng.integers(0, 128, 1_000_003).astype(source), (n, 2))
    out = random((n,), target)
    column, tout, pairs = out[:, None], parts(out), parts(out).numpy()
    centre, scale = 128 * (source == "u1"), 2.0 ** (1 - 8 * samples.itemsize)

    def in_torch() -> None:
        for start in range(0, n, CHUNK):
            block = samples[start : start + CHUNK].astype(
                samples.dtype.newbyteorder("="), copy=False
            )
            block = torch.from_numpy(block)
            torch.mul(block - 128.0 if centre else block, scale, out=tout[start : start + CHUNK])

    def in_numpy() -> None:
        centred = samples - np.float32(centre) if centre else samples
        np.multiply(centred, np.float32(scale), out=pairs)

    return Contest(
        lambda: sipblas.from_iq(samples, out=column),
        {"numpy": in_numpy, "torch": in_torch},
        lambda result: relative_error(
            sample(result)[:, 0], (sample(samples) - centre) @ [scale, scale * 1j]
        ),
        1e-3,
        traffic=samples.nbytes + out.nbytes,
    )


def widened(reduce: Call, *arrays: np.ndarray) -> Call:
    """PyTorch has no complex32 reductions, so it widens chunks that stay in the cache."""

    chunks = list(zip(*(parts(array).split(CHUNK) for array in arrays), strict=True))

    def run() -> complex:
        return sum(reduce(*(torch.view_as_complex(x.float()) for x in chunk)) for chunk in chunks)

    return run


def level1(name: str, n: int) -> Contest:
    x, y = random((n,), COMPLEX32), random((n,), COMPLEX32)[::-1].copy()
    before, tx, ty, unit = sample(y), tensor(x), tensor(y), COMPLEX32.type(1j)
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
    # NumPy's own sums in complex32 are wrong.
    in_numpy = {
        "hcscal": lambda: np.multiply(y, unit, out=y),
        "hcaxpy": lambda: np.add(y, x * unit, out=y),
        "hcdotc": lambda: np.vdot(x.astype(COMPLEX64), y.astype(COMPLEX64)),
        "hcnrm2": lambda: np.linalg.norm(x.astype(COMPLEX64)),
    }[name]
    return Contest(
        ours,
        {"numpy": in_numpy, "torch": peer},
        lambda result: relative_error(sample(result) if np.ndim(result) else result, exact()),
        1e-3,
        traffic=passes * x.nbytes,
    )


def cases() -> Iterator[Case]:
    casts = [(COMPLEX64, COMPLEX32), (COMPLEX32, COMPLEX64)]
    captures = [("<i2", COMPLEX32), (">i2", COMPLEX32), ("<i2", COMPLEX64), ("u1", COMPLEX32)]
    builds = {
        **{f"cast {a} to {b}": partial(cast, a, b) for a, b in casts},
        **{f"from_iq {a} to {b}": partial(from_iq, a, b) for a, b in captures},
        **{name: partial(level1, name) for name in ("hcscal", "hcaxpy", "hcdotc", "hcnrm2")},
    }
    for name, build in builds.items():
        yield Case(name, None, partial(build, LONG), 0.8)
    for name, build in builds.items():
        yield Case(f"{name}, {SHORT}", None, partial(build, SHORT))

"""Conversions and level-1 BLAS, which should run at the speed of memory."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

import sipblas
from benchmarks import pieces
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, parts, random, rng, sample, tensor, wide
from benchmarks.harness import Case, Contest, Peers
from sipblas import blas

# One is far beyond the caches. The other is the subcarriers of one symbol, where the call counts.
LONG, SHORT = 2**25, 3276
CHUNK = 2**17
# Both must widen complex32: PyTorch has no sums in it, and NumPy's are wrong.
DOTS = {"numpy": np.vdot, "torch": torch.vdot}


def cast(source: np.dtype, target: np.dtype, n: int) -> Contest:
    x, out = random((n,), source), random((n,), target)

    def peers() -> Peers:
        tx, tout = parts(x), parts(out)
        return {
            "numpy": lambda: (np.copyto(out, x), out)[1],
            "torch": lambda: (tout.copy_(tx), out)[1],
        }

    return Contest(
        lambda: sipblas.cast(x, target, out=out),
        peers,
        error_from(sample(x)),
        1e-3,
        traffic=x.nbytes + out.nbytes,
    )


def from_iq(source: str, target: np.dtype, n: int) -> Contest:
    samples = np.resize(rng.integers(0, 128, 1_000_003).astype(source), (n, 2))
    out = random((n, 1), target)
    pairs = out.view(np.float16 if target == COMPLEX32 else np.float32)
    centre, scale = 128 * (source == "u1"), 2.0 ** (1 - 8 * samples.itemsize)

    def in_torch(tout: torch.Tensor) -> np.ndarray:
        for start in range(0, n, CHUNK):
            block = samples[start : start + CHUNK].astype(
                samples.dtype.newbyteorder("="), copy=False
            )
            block = torch.from_numpy(block)
            torch.mul(block - 128.0 if centre else block, scale, out=tout[start : start + CHUNK])
        return out

    def in_numpy() -> np.ndarray:
        centred = samples - np.float32(centre) if centre else samples
        np.multiply(centred, np.float32(scale), out=pairs)
        return out

    return Contest(
        lambda: sipblas.from_iq(samples, out=out),
        lambda: {"numpy": in_numpy, "torch": partial(in_torch, tensor(pairs))},
        error_from((sample(samples) - centre) @ [[scale], [scale * 1j]]),
        1e-3,
        traffic=samples.nbytes + out.nbytes,
    )


def update(name: str, n: int) -> Contest:
    """hcscal or hcaxpy, which change `y` in place."""
    x, before = random((n,), COMPLEX32), random((n,), COMPLEX32)
    y, unit, scales = before.copy(), COMPLEX32.type(1j), name == "hcscal"

    def peers() -> Peers:
        tx, ty = tensor(x), tensor(y)
        if scales:
            return {
                "numpy": lambda: np.multiply(y, unit, out=y),
                "torch": lambda: ty.mul_(1j),
                **pieces.forms({"torch": lambda y, out: y.mul_(1j)}, [y], y),
            }
        return {
            "numpy": lambda: np.add(y, x * unit, out=y),
            "torch": lambda: ty.add_(tx, alpha=1j),
            **pieces.forms({"torch": lambda x, y, out: y.add_(x, alpha=1j)}, [x, y], y),
        }

    return Contest(
        (lambda: blas.hcscal(1j, y)) if scales else (lambda: blas.hcaxpy(x, y, a=1j)),
        peers,
        error_from(1j * sample(y) if scales else sample(y) + 1j * sample(x)),
        1e-3,
        traffic=(2 if scales else 3) * x.nbytes,
        restore=lambda: np.copyto(y, before),
    )


def exact_dot(x: np.ndarray, y: np.ndarray) -> complex:
    starts = range(0, len(x), CHUNK)
    return sum(np.vdot(wide(x[i : i + CHUNK]), wide(y[i : i + CHUNK])) for i in starts)


def dot(ours: Callable[..., complex], n: int, dtype: np.dtype = COMPLEX32) -> Contest:
    x, y = random((n,), dtype), random((n,), dtype)[::-1].copy()
    return Contest(
        lambda: ours(x, y),
        lambda: pieces.sums(DOTS, [x, y]),
        error_from(exact_dot(x, y)),
        TOLERANCE[str(dtype)],
        traffic=x.nbytes + y.nbytes,
    )


def norm(n: int) -> Contest:
    x = random((n,), COMPLEX32)

    def peers() -> Peers:
        squares = {name: lambda x, vdot=vdot: vdot(x, x) for name, vdot in DOTS.items()}
        return {
            form: lambda total=total: total().real ** 0.5
            for form, total in pieces.sums(squares, [x]).items()
        }

    exact = exact_dot(x, x).real ** 0.5
    return Contest(lambda: blas.hcnrm2(x), peers, error_from(exact), 1e-3, traffic=x.nbytes)


def cases() -> Iterator[Case]:
    casts = [(COMPLEX64, COMPLEX32), (COMPLEX32, COMPLEX64)]
    captures = [("<i2", COMPLEX32), (">i2", COMPLEX32), ("<i2", COMPLEX64), ("u1", COMPLEX32)]
    builds = {
        **{f"cast {a} to {b}": partial(cast, a, b) for a, b in casts},
        **{f"from_iq {a} to {b}": partial(from_iq, a, b) for a, b in captures},
        **{name: partial(update, name) for name in ("hcscal", "hcaxpy")},
        "hcdotc": partial(dot, blas.hcdotc),
        "hcnrm2": norm,
    }
    for name, build in builds.items():
        yield Case(name, None, partial(build, LONG), 0.8)
    for name, build in builds.items():
        yield Case(f"{name}, {SHORT}", None, partial(build, SHORT))

"""The steps between transforms and filters, on a cube of complex32, along each axis."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import sipblas
from benchmarks import pieces
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, FLOAT32, parts, random, sample, tensor, wide
from benchmarks.harness import Case, Contest
from benchmarks.reductions import SQUARES

SHAPE = 64, 256, 256
FREQUENCY = 0.123


def contest(
    ours: Callable[..., Any],
    operations: pieces.Operations,
    exact: Callable[..., np.ndarray],
    inputs: int = 1,
    out: np.ndarray | None = None,
) -> Contest:
    """Each function takes the inputs, and all but `exact` take `out=`."""
    operands = [random(SHAPE, COMPLEX32)[:: (-1) ** i].copy() for i in range(inputs)]
    result = random(SHAPE, COMPLEX32) if out is None else out
    return Contest(
        lambda: ours(*operands, out=result),
        lambda: pieces.forms(operations, operands, result),
        error_from(sample(exact(*map(wide, operands)))),
        TOLERANCE["complex32"],
        traffic=sum(array.nbytes for array in (*operands, result)),
    )


def add() -> Contest:
    return contest(sipblas.add, {"numpy": np.add, "torch": torch.add}, np.add, 2)


def abs2() -> Contest:
    return contest(sipblas.abs2, SQUARES, lambda x: abs(x) ** 2, out=random(SHAPE, FLOAT32))


def angle() -> Contest:
    operations: pieces.Operations = {
        "numpy": lambda x, out: np.arctan2(x.imag, x.real, out=out),
        "torch": torch.angle,
    }
    return contest(sipblas.angle, operations, np.angle, out=random(SHAPE, FLOAT32))


def to_iq() -> Contest:
    operations: pieces.Operations = {
        "numpy": lambda x, out: np.rint(x.view(FLOAT32) * 4096).clip(-32768, 32767),
        "torch": lambda x, out: x.view(torch.float32).mul_(4096).round_().clamp_(-32768, 32767),
    }
    return contest(
        partial(sipblas.to_iq, scale=1 / 4096),
        operations,
        lambda x: np.rint(x.view(float) * 4096).clip(-32768, 32767),
        out=np.zeros((*SHAPE[:-1], 2 * SHAPE[-1]), np.int16),
    )


def mix(axis: int) -> Contest:
    """The peers are given the phasors."""
    turns = FREQUENCY * np.indices(SHAPE, sparse=True)[axis]
    x, out = random(SHAPE, COMPLEX32), random(SHAPE, COMPLEX32)
    phasors = np.broadcast_to(
        np.exp(2j * np.pi * turns).astype(COMPLEX64), (SHAPE[0], *turns.shape[1:])
    ).copy()
    return Contest(
        lambda: sipblas.signal.mix(x, FREQUENCY, axis=axis, out=out),
        lambda: pieces.forms({"numpy": np.multiply, "torch": torch.mul}, [x, phasors], out),
        error_from(sample(wide(x) * np.exp(2j * np.pi * turns))),
        TOLERANCE["complex32"],
        traffic=x.nbytes + out.nbytes,
    )


def reduction(name: str, axis: int | None) -> Contest:
    x, norm = random(SHAPE, COMPLEX32), name == "vector_norm"
    exact = getattr(np.linalg if norm else np, name)(wide(x), axis=axis)
    widened = x.astype(COMPLEX64)

    def by_widening(function: Callable[..., Any], seen: Any) -> Any:
        parts(widened).copy_(parts(x))
        return function(seen)

    def in_halves() -> torch.Tensor:
        axes = (0, 1, 2) if axis is None else (axis,)
        if norm:
            return torch.linalg.vector_norm(parts(x), dim=(*axes, 3), dtype=torch.float32)
        return torch.view_as_complex(getattr(torch, name)(parts(x), axes, dtype=torch.float32))

    in_numpy = partial(getattr(np.linalg if norm else np, name), axis=axis)
    in_torch = partial(getattr(torch.linalg if norm else torch, name), dim=axis)
    return Contest(
        lambda: getattr(sipblas, name)(x, axis=axis),
        lambda: {
            "numpy": partial(by_widening, in_numpy, widened),
            "torch": partial(by_widening, in_torch, tensor(widened)),
            "torch: halves": in_halves,
        },
        error_from(sample(np.asarray(exact))),
        TOLERANCE["complex32"],
        traffic=x.nbytes + 4 * exact.size,
        same_types=False,
    )


def cases() -> Iterator[Case]:
    builds: dict[str, Callable[[], Contest]] = {"add": add, "abs2": abs2, "to_iq": to_iq}
    builds |= {f"mix, axis {axis}": partial(mix, axis) for axis in range(3)}
    for name in ("sum", "mean", "vector_norm"):
        builds |= {
            f"{name}, axis {axis}": partial(reduction, name, axis) for axis in (0, 1, 2, None)
        }
    for name, build in builds.items():
        yield Case(f"cube {name}", None, build, 0.7)
    yield Case("cube angle", None, angle)

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import sipblas
from benchmarks.data import COMPLEX32, COMPLEX64, random, relative_error, sample, tensor, wide
from benchmarks.harness import Call, Case, Contest
from examples import uplink

# Random square matrices are ill-conditioned now and then.
TOLERANCE = 1e-3


def widening(operate: Callable[..., torch.Tensor], out: np.ndarray, *inputs: np.ndarray) -> Call:
    """The PyTorch form, by way of complex64 if the arrays are complex32."""
    tensors, target = [tensor(x) for x in inputs], tensor(out)
    if out.dtype == COMPLEX64:
        return lambda: operate(*tensors)
    parts = [torch.view_as_real(x) for x in tensors]
    return lambda: torch.view_as_real(target).copy_(
        torch.view_as_real(
            operate(*(torch.view_as_complex(x.float()) for x in parts)).resolve_conj()
        )
    )


def contest(
    ours: Callable[..., Any],
    in_numpy: Callable[..., np.ndarray],
    in_torch: dict[str, Callable[..., torch.Tensor]],
    inputs: list[np.ndarray],
    flops: float,
) -> Contest:
    out = ours(*inputs)
    peers = {name: widening(form, out, *inputs) for name, form in in_torch.items()}
    if out.dtype == COMPLEX64:
        peers["numpy"] = lambda: in_numpy(*inputs)
    return Contest(
        lambda: ours(*inputs, out=out),
        peers,
        lambda result: relative_error(sample(result), in_numpy(*map(sample, inputs))),
        TOLERANCE,
        flops=8 * len(out) * flops,
        traffic=sum(x.nbytes for x in (*inputs, out)),
    )


def inverse(batch: int, n: int, dtype: np.dtype) -> Contest:
    forms = {"torch": lambda a: torch.linalg.inv_ex(a)[0]}
    return contest(sipblas.inv_batched, np.linalg.inv, forms, [random((batch, n, n), dtype)], n**3)


def solve(batch: int, n: int, dtype: np.dtype) -> Contest:
    inputs = [random((batch, n, n), dtype), random((batch, n, 1), dtype)]
    forms = {"torch": lambda a, b: torch.linalg.solve_ex(a, b)[0]}
    return contest(sipblas.solve_batched, np.linalg.solve, forms, inputs, n**3 / 3 + n**2)


def torch_ridge(
    a: torch.Tensor, reg: float, form: str, b: torch.Tensor | None = None
) -> torch.Tensor:
    gram, right = a.mH @ a, a.mH if b is None else a.mH @ b
    gram.diagonal(0, -2, -1).add_(reg)
    if form == "cholesky":
        return torch.cholesky_solve(right, torch.linalg.cholesky_ex(gram)[0])
    if form == "inverse":
        return torch.linalg.inv_ex(gram)[0] @ right
    return torch.linalg.solve_ex(gram, right)[0]


FORMS = "cholesky", "inverse", "solve"


def ridge(batch: int, m: int, n: int, dtype: np.dtype) -> Contest:
    reg = 0.1

    def in_numpy(a: np.ndarray) -> np.ndarray:
        adjoint = a.conj().mT
        return np.linalg.inv(adjoint @ a + reg * np.eye(n, dtype=a.dtype)) @ adjoint

    forms = {f"torch: {form}": partial(torch_ridge, reg=reg, form=form) for form in FORMS}
    flops = 1.5 * m * n**2 + n**3 / 6
    ours = partial(sipblas.ridge_batched, reg=reg)
    return contest(ours, in_numpy, forms, [random((batch, m, n), dtype)], flops)


def receiver() -> Contest:
    slot = uplink.transmit(np.random.default_rng(0), snr_db=10)
    single = wide(slot.channel).astype(COMPLEX64)
    samples, channel = torch.from_numpy(slot.samples), torch.from_numpy(single)

    def in_torch(form: str) -> torch.Tensor:
        received = torch.view_as_complex(samples.unflatten(-1, (-1, 2)) * (1 / 32768))
        return torch_ridge(channel, slot.noise, form, received)

    return Contest(
        lambda: uplink.receive(slot),
        {
            "numpy": lambda: uplink.receive_in_numpy(slot.samples, single, slot.noise),
            **{f"torch: {form}": partial(in_torch, form) for form in FORMS},
        },
        lambda result: relative_error(
            result, uplink.receive_in_numpy(slot.samples, wide(single), slot.noise)
        ),
        TOLERANCE,
    )


def cases() -> Iterator[Case]:
    targets = {2: 15, 4: 12, 8: 8, 16: 5, 32: 4}
    batches = {n: 26208 if n <= 8 else 3276 for n in range(1, 65)}
    for dtype in (COMPLEX32, COMPLEX64):
        for n, target in targets.items():
            yield Case(f"inv {dtype} n={n}", target, partial(inverse, batches[n], n, dtype))
        for n in targets:
            yield Case(f"solve {dtype} n={n}", 4, partial(solve, batches[n], n, dtype))
        for batch, m, n, target in [(45864, 4, 4, 10), (3276, 64, 16, 4)]:
            yield Case(f"ridge {dtype} {m}x{n}", target, partial(ridge, batch, m, n, dtype))
    for n in sorted({*range(1, 33)} - {*targets}):
        yield Case(f"each inv complex64 n={n}", 4, partial(inverse, batches[n], n, COMPLEX64))
    for batch, n in [(3276, 64), (1, 4), (1, 64), (64, 128)]:
        yield Case(
            f"inv complex64 n={n}, batch {batch}", None, partial(inverse, batch, n, COMPLEX64)
        )
    for m, n in [(256, 32), (1024, 64)]:
        yield Case(f"ridge complex64 {m}x{n}, batch 64", None, partial(ridge, 64, m, n, COMPLEX64))
    yield Case("receiver", 4, receiver)

"""Sionna and PyTorch's own operators under `sipblas.torch.backend`, beside the same without it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import sipblas
from benchmarks.checks import error_from
from benchmarks.data import COMPLEX64, as_array, random, tensor, wide
from benchmarks.harness import Case, Contest


def contest(stock: Callable[[], Any], ours: Callable[[], Any] | None = None) -> Contest:
    """Entering the context counts too, so the work must be far longer than that."""

    def inside() -> Any:
        with sipblas.torch.backend():
            return (ours or stock)()

    return Contest(
        inside, lambda: {"torch": stock}, error_from(wide(as_array(stock())), wide), 1e-4
    )


def pusch(antennas: int, with_equalizer: bool) -> Contest:
    from examples.sionna_link import equalizer, link

    stock = link(antennas, slots=128 // max(antennas, 32))
    ours = link(antennas, equalizer, 128 // max(antennas, 32)) if with_equalizer else stock
    return contest(lambda: stock()[1], lambda: ours()[1])


def training() -> Contest:
    """A step of learning the channel's estimate, through the equaliser and the demapper."""
    from sionna.phy import mapping, mimo

    y, h = (tensor(random((8, 14, 192, *shape), COMPLEX64)) for shape in [(16,), (16, 4)])
    s = torch.eye(16, dtype=h.dtype).expand(8, 14, 192, 16, 16)
    weights, demap = (
        torch.eye(16, dtype=h.dtype, requires_grad=True),
        mapping.Demapper("app", "qam", 4),
    )
    bits = torch.randint(2, (8, 14, 192, 16)).float()

    @torch.enable_grad()
    def step() -> torch.Tensor:
        logits = demap(*mimo.lmmse_equalizer(y, weights @ h, s))
        loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, bits)
        return torch.autograd.grad(loss, weights)[0]

    return contest(step)


def cases() -> Iterator[Case]:
    for antennas, target in [(8, 1), (32, 1), (64, 1.4)]:
        yield Case(f"Sionna PUSCH, {antennas} antennas", target, partial(pusch, antennas, False))
    yield Case("Sionna PUSCH, 64 antennas, with lmmse_batched", 1.4, partial(pusch, 64, True))
    yield Case("Sionna training step through the equaliser", 1.25, training)

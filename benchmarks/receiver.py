"""Equalisers for a 5G slot, and the whole uplink example."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy.fft
import torch

import sipblas
from benchmarks import pieces, solvers
from benchmarks.checks import error_from, relative_error
from benchmarks.data import COMPLEX32, COMPLEX64, random, rng, sample, tensor, wide
from benchmarks.factorisations import positive
from benchmarks.harness import THREADS, Case, Contest, Peers
from examples import uplink
from examples.uplink import BLOCKS, PILOTS, SYMBOLS, WIDTH

SCALE = 1 / 32768
# How PyTorch removes the covariance, and how it then solves for the streams.
METHODS = list(product(("whiten", "invert"), ("inverse", "cholesky")))


def mmse(dtype: np.dtype) -> Contest:
    """int16 samples and a known channel in, symbols of the channel's type out."""
    count, noise = BLOCKS * WIDTH, 1e-3
    channel = (random((count, 64, 16), COMPLEX64) / 45).astype(dtype)
    samples = rng.normal(0, 3000, (count, 64, 2 * SYMBOLS)).astype(np.int16)

    def receive(form: str, channel: Any, samples: Any, out: Any) -> Any:
        if isinstance(samples, torch.Tensor):
            received = samples.float().mul_(SCALE).view(torch.complex64)
        else:
            received = np.multiply(samples, SCALE, dtype=np.float32).view(COMPLEX64)
        return solvers.ridge_by(form, channel, received, reg=noise, out=out)

    def peers() -> Peers:
        operations = {form: partial(receive, form) for form in solvers.NORMAL_EQUATIONS}
        out = np.zeros((count, 16, SYMBOLS), dtype)
        return pieces.forms(operations, [channel, samples], out, temporaries=True)

    received = (sample(samples).real * SCALE).view(complex)
    return Contest(
        lambda: sipblas.ridge_batched(channel, sipblas.from_iq(samples, dtype), reg=noise),
        peers,
        error_from(solvers.ridge_by("numpy", sample(channel), received, reg=noise)),
        solvers.TOLERANCE,
    )


def lmmse_in_torch(h: Any, y: Any, covariance: Any, method: tuple[str, str]) -> tuple[Any, Any]:
    """A block's channels stand side by side, and meet its covariance in one product."""
    blocks, width, antennas, layers = h.shape
    beside = h.transpose(1, 2).reshape(blocks, antennas, -1)
    factor = torch.linalg.cholesky_ex(covariance[:, 0])[0]
    if method[0] == "whiten":
        weighted = torch.cholesky_solve(beside, factor)
    else:
        weighted = torch.cholesky_inverse(factor) @ beside
    adjoint = weighted.reshape(blocks, antennas, width, layers).permute(0, 2, 3, 1).conj()
    adjoint = adjoint.contiguous()
    gram = adjoint @ h
    gram.diagonal(0, -2, -1).add_(1)
    if method[1] == "inverse":
        inverse = torch.linalg.inv_ex(gram)[0]
    else:
        inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(gram)[0])
    errors = inverse.diagonal(0, -2, -1).real
    return inverse * (1 / (1 - errors))[..., None] @ (adjoint @ y), errors / (1 - errors)


def by_blocks(step: int, method: tuple[str, str], *operands: Any) -> tuple[Any, ...]:
    if step == BLOCKS:
        return lmmse_in_torch(*operands, method=method)
    splits = zip(*(x.split(step) for x in operands), strict=True)
    parts = [lmmse_in_torch(*piece, method=method) for piece in splits]
    return tuple(map(torch.cat, zip(*parts, strict=True)))


def lmmse(antennas: int, layers: int) -> Contest:
    h, y = (random((BLOCKS, WIDTH, antennas, cols), COMPLEX64) for cols in (layers, SYMBOLS))
    covariance = positive(BLOCKS, 1, antennas) / antennas
    tensors = [tensor(x) for x in (h, y, covariance)]
    exact = lmmse_in_torch(*(tensor(sample(x)) for x in (h, y, covariance)), method=METHODS[0])
    return Contest(
        lambda: sipblas.lmmse_batched(h, y, noise_cov=covariance),
        lambda: {
            f"torch: {method} by {step}": partial(by_blocks, step, method, *tensors)
            for method in METHODS
            for step in (13, 39, BLOCKS)
        },
        lambda *parts: max(map(relative_error, map(sample, parts), (x.numpy() for x in exact))),
        1e-5,
        flops=8 * h.size * (antennas + layers / 2 + SYMBOLS),
    )


def uplink_in_torch(samples: Any, noise: float, fft: str, step: int, method: Any) -> Any:
    time = samples[..., 2 * uplink.PREFIX :].float().mul_(SCALE).view(torch.complex64)
    if fft == "scipy":
        spectrum = tensor(
            scipy.fft.fft(time.numpy(), norm="ortho", overwrite_x=True, workers=THREADS)
        )
    else:
        spectrum = torch.fft.fft(time, norm="ortho")
    half = BLOCKS * WIDTH // 2
    grid = torch.cat([spectrum[..., -half:], spectrum[..., :half]], -1)
    grid = grid.reshape(-1, SYMBOLS, BLOCKS, WIDTH).permute(2, 3, 0, 1)
    pilots = grid[..., :PILOTS] * tensor(uplink.SCRAMBLER).conj()
    pilots = pilots.transpose(1, 2).reshape(BLOCKS, -1, WIDTH * PILOTS)
    channel = pilots @ tensor(uplink.FIT).transpose(0, 1).flatten(1)
    channel = channel.unflatten(-1, (WIDTH, -1)).transpose(1, 2)
    rest = pilots @ tensor(uplink.REST)
    covariance = rest @ rest.mH
    covariance.diagonal(0, -2, -1).add_(2 * noise)
    return by_blocks(step, method, channel, grid[..., PILOTS:], covariance[:, None])[0]


def whole_uplink() -> Contest:
    """The peers keep complex64. Within the tolerance, all make the same decisions."""
    samples, noise, _ = uplink.transmit(rng, snr_db=18)
    return Contest(
        lambda: uplink.receive(samples, noise),
        lambda: (
            {
                f"torch: {form}": partial(uplink_in_torch, tensor(samples), noise, *form)
                for form in product(("scipy", "torch"), (39, BLOCKS), METHODS)
            }
            | {"numpy": lambda: uplink.receive_in_numpy(samples, noise)}
        ),
        error_from(uplink.receive_in_numpy(samples, noise), wide),
        2e-3,
        same_types=False,
    )


def cases() -> Iterator[Case]:
    yield Case("receiver", 4, partial(mmse, COMPLEX32))
    yield Case("receiver complex64", 4, partial(mmse, COMPLEX64))
    for antennas, layers in [(16, 4), (64, 16)]:
        yield Case(f"lmmse complex64 {antennas}x{layers}", 5, partial(lmmse, antennas, layers))
    yield Case("uplink", 4, whole_uplink)

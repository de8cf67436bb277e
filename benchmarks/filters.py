"""Filters and resamplers in complex32, beside peers that are given complex64."""

from collections.abc import Iterator
from functools import partial

import ducc0
import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.signal
import torch

import sipblas
from benchmarks import pieces
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, FLOAT32, random, sample
from benchmarks.harness import THREADS, Case, Contest, Peers

BATCH, LONG = (160, 26208), (1, 2**22)
# Direct sums over more taps are far behind the transforms.
MOST_DIRECT_TAPS = 128


def operations(h: np.ndarray) -> pieces.Operations:
    """Each gives SciPy's "same" convolution of rows."""
    taps, weights = len(h), torch.from_numpy(h[::-1].copy()).expand(2, 1, 1, -1).contiguous()

    def overlap_add(x: np.ndarray, out: np.ndarray) -> np.ndarray:
        with scipy.fft.set_workers(THREADS):
            return scipy.signal.oaconvolve(x, h[None], "same", axes=1)

    def circular(x: np.ndarray, out: np.ndarray) -> np.ndarray:
        n = x.shape[1]
        rows = np.pad(x, [(0, 0), (0, ducc0.fft.good_size(n + taps) - n)])
        kernel = np.pad(h, (0, rows.shape[1] - taps)).astype(COMPLEX64)
        return ducc0.fft.convolve_axis(rows, rows, 1, kernel, THREADS)[:, (taps - 1) // 2 :][:, :n]

    def depthwise(x: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        channels = torch.view_as_real(x).mT[:, :, None]
        sums = torch.conv2d(channels, weights, padding=(0, taps // 2), groups=2)
        return torch.view_as_complex(sums[:, :, 0, : x.shape[1]].mT.contiguous())

    direct: pieces.Operations = {
        "scipy: ndimage": lambda x, out: scipy.ndimage.convolve1d(
            x, h, 1, out, "constant", origin=taps % 2 - 1
        ),
        "torch": depthwise,
    }
    return {"scipy: oaconvolve": overlap_add, "ducc": circular} | (
        direct if taps <= MOST_DIRECT_TAPS else {}
    )


def convolve(shape: tuple[int, int], taps: int) -> Contest:
    x, h, out = random(shape, COMPLEX32), random((taps,), FLOAT32), random(shape, COMPLEX32)
    return Contest(
        lambda: sipblas.signal.convolve(x, h, "same", out=out),
        lambda: pieces.forms(
            operations(h), [x.astype(COMPLEX64)], out.astype(COMPLEX64), temporaries=True
        ),
        error_from(scipy.signal.oaconvolve(sample(x), h[None].astype(float), "same", axes=1)),
        TOLERANCE["complex32"],
        traffic=x.nbytes + out.nbytes,
        same_types=False,
    )


def resample(up: int, down: int) -> Contest:
    x = random(LONG, COMPLEX32)
    exact = scipy.signal.resample_poly(sample(x), up, down, 1)

    def peers() -> Peers:
        whole = x.astype(COMPLEX64)
        parts = np.stack([whole.real, whole.imag])

        def part_by_part() -> np.ndarray:
            real, imag = scipy.signal.resample_poly(parts, up, down, 2)
            return np.stack([real, imag], -1).view(COMPLEX64)[..., 0]

        return {
            "scipy": lambda: scipy.signal.resample_poly(whole, up, down, 1),
            "scipy: parts": part_by_part,
        }

    return Contest(
        lambda: sipblas.signal.resample_poly(x, up, down, 1),
        peers,
        error_from(exact),
        TOLERANCE["complex32"],
        flops=4 * exact.size * (20 * max(up, down) + 1) / up,
        traffic=x.nbytes + 4 * exact.size,
        same_types=False,
    )


def cases() -> Iterator[Case]:
    for shape in (BATCH, LONG):
        for taps, target in [(16, 6), (32, 6), (128, 3), (1024, 2.5)]:
            name = f"convolve {shape[0]}x{shape[1]}, {taps} taps"
            yield Case(name, target, partial(convolve, shape, taps))
    for up, down in [(1, 8), (3, 2), (160, 147)]:
        yield Case(f"resample_poly {up}/{down}", 20, partial(resample, up, down))

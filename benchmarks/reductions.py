"""Squared magnitudes and inner products."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import sipblas
from benchmarks import pieces, streams
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, FLOAT32, random, sample
from benchmarks.harness import Case, Contest
from benchmarks.pieces import Operations

SQUARES: Operations = {
    "numpy: parts": lambda x, out: np.add(np.square(x.real, out=out), np.square(x.imag), out=out),
    "numpy: abs": lambda x, out: np.square(np.abs(x, out=out), out=out),
    "torch: parts": lambda x, out: torch.mul(x.real, x.real, out=out).addcmul_(x.imag, x.imag),
    "torch: product": lambda x, out: out.copy_((x * x.conj()).real),
}
INNER_PRODUCTS: Operations = {
    "numpy: vecdot": np.vecdot,
    "numpy: einsum": lambda x, y, out: np.einsum("ij,ij->i", x.conj(), y, out=out),
    "numpy: sum": lambda x, y, out: np.sum(x.conj() * y, -1, out=out),
    "torch: vecdot": torch.linalg.vecdot,
    "torch: einsum": lambda x, y, out: torch.einsum("ij,ij->i", x.conj(), y),
}


def abs2(n: int, dtype: np.dtype) -> Contest:
    x, out = random((n,), dtype), random((n,), FLOAT32)
    return Contest(
        lambda: sipblas.abs2(x, out=out),
        lambda: pieces.forms(SQUARES, [x], out, temporaries=True),
        error_from(abs(sample(x)) ** 2),
        TOLERANCE["float32"],
        traffic=x.nbytes + out.nbytes,
    )


def vecdot(shape: tuple[int, int], axis: int, dtype: np.dtype) -> Contest:
    x, y = random(shape, dtype), random(shape, dtype)
    rows = [np.moveaxis(operand, axis, -1) for operand in (x, y)]
    out = random((len(rows[0]),), dtype)
    return Contest(
        lambda: sipblas.vecdot(x, y, axis=axis, out=out),
        lambda: pieces.forms(INNER_PRODUCTS, rows, out, temporaries=True),
        error_from(np.vecdot(*map(sample, rows))),
        TOLERANCE[str(dtype)],
        traffic=x.nbytes + y.nbytes + out.nbytes,
    )


def long_vecdot(n: int, dtype: np.dtype) -> Contest:
    return streams.dot(lambda x, y: sipblas.vecdot(x, y, axis=-1), n, dtype)


def cases() -> Iterator[Case]:
    for dtype in (COMPLEX32, COMPLEX64):
        for power in (16, 24):
            yield Case(f"abs2 {dtype} 2**{power}", None, partial(abs2, 2**power, dtype))
        for m, n, axis in [(26208, 4, -1), (3276, 64, -1), (64, 3276, 0)]:
            name = f"vecdot {dtype} {m}x{n}" + ", axis 0" * (axis == 0)
            yield Case(name, None, partial(vecdot, (m, n), axis, dtype))
        yield Case(f"vecdot {dtype} 2**24", None, partial(long_vecdot, 2**24, dtype))

"""Calls as users make them: any layout, mixed types, one small matrix, and no `out=`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import scipy.linalg
import torch

import sipblas
from benchmarks import pieces, solvers
from benchmarks.checks import error_from
from benchmarks.data import COMPLEX32, COMPLEX64, FLOAT32, random, tensor, wide
from benchmarks.harness import Case, Contest, Peers

Layout = Callable[[np.ndarray], np.ndarray]
LAYOUTS: dict[str, Layout] = {
    "C order": lambda a: a,
    "batch last": lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
    "Fortran order": np.asfortranarray,
    "transposed": lambda a: a.mT.copy().mT,
    "every other": lambda a: np.repeat(a, 2, axis=0)[::2],
}
# sipblas, NumPy and PyTorch; the number of operands; and the operations for each of n**3.
OPERATORS = {
    "mul": (sipblas.mul, np.multiply, torch.mul, 2, 0),
    "gemm": (sipblas.gemm_batched, np.matmul, torch.matmul, 2, 8),
    "inv": (sipblas.inv_batched, np.linalg.inv, lambda a: torch.linalg.inv_ex(a)[0], 1, 8),
}


def contest(
    name: str, batch: int, n: int, layout: str = "C order", first: np.dtype = COMPLEX64
) -> Contest:
    ours, in_numpy, in_torch, count, operations = OPERATORS[name]
    arrays = [LAYOUTS[layout](random((batch, n, n), dtype)) for dtype in (first, COMPLEX64)[:count]]

    def peers() -> Peers:
        tensors = [tensor(array) for array in arrays]
        forms = {"numpy": lambda: in_numpy(*arrays)}
        if name == "inv":
            forms["scipy"] = lambda: scipy.linalg.inv(*arrays, **solvers.GENERAL)
        # PyTorch's products take no mixed types.
        if first == COMPLEX64 or name == "mul":
            forms["torch: directly"] = lambda: in_torch(*tensors)
        if first == FLOAT32:
            forms["torch: widened"] = lambda: in_torch(tensors[0].to(torch.complex64), tensors[1])
        if first == COMPLEX32:
            forms |= pieces.forms({"torch": in_torch}, arrays, np.zeros_like(arrays[1]))
        if layout != "C order":
            forms["torch: copied"] = lambda: in_torch(*(t.contiguous() for t in tensors))
        return forms

    return Contest(
        lambda: ours(*arrays),
        peers,
        error_from(in_numpy(*(wide(a[-99:]) for a in arrays)), lambda result: result[-99:]),
        1e-3 if name == "inv" else 1e-5,
        flops=operations * batch * n**3,
        traffic=sum(array.nbytes for array in arrays) + 8 * batch * n * n,
    )


def after_blas(n: int) -> Contest:
    """Each contender's time includes a product that leaves OpenBLAS's threads spinning."""
    plain, square = contest("gemm", 26208, n), random((128, 128), COMPLEX64)

    def following(call: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
        return lambda: (square @ square, call())[1]

    def peers() -> Peers:
        return {name: following(call) for name, call in plain.peers().items()}

    return Contest(following(plain.ours), peers, plain.error, plain.tolerance)


def cases() -> Iterator[Case]:
    for name in OPERATORS:
        for batch, n in [(26208, 4), (3276, 16)]:
            for layout in LAYOUTS:
                build = partial(contest, name, batch, n, layout)
                yield Case(f"as found {name} n={n}, {layout}", 1 if name == "mul" else None, build)
        for n in (4, 32):
            yield Case(f"as found {name} n={n}, one matrix", None, partial(contest, name, 1, n))
    for name in ("mul", "gemm"):
        for first in (COMPLEX32, FLOAT32):
            build = partial(contest, name, 26208, 8, first=first)
            yield Case(f"as found {name} n=8, {first} by complex64", None, build)
    for n in (4, 16):
        yield Case(f"as found gemm n={n}, after NumPy's BLAS", None, partial(after_blas, n))

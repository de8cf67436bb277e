"""Calls as users make them: any layout, mixed types, one small matrix, and no `out=`."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

import sipblas
from benchmarks import elementwise
from benchmarks.data import COMPLEX32, COMPLEX64, random, relative_error, tensor, wide
from benchmarks.harness import Case, Contest

Layout = Callable[[np.ndarray], np.ndarray]
FLOAT32 = np.dtype(np.float32)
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
    tensors = [tensor(array) for array in arrays]

    def widened() -> torch.Tensor:
        """Its products take no mixed types, and it widens fastest through the real view."""
        left = tensors[0]
        if first == COMPLEX32:
            left = torch.view_as_complex(torch.view_as_real(left).float())
        return in_torch(left.to(torch.complex64), *tensors[1:])

    peers = {"numpy": lambda: in_numpy(*arrays), "torch: as it is": widened}
    if first == COMPLEX64 or name == "mul":
        peers["torch: directly"] = lambda: in_torch(*tensors)
    if layout != "C order":
        peers["torch: copied"] = lambda: in_torch(*(t.contiguous() for t in tensors))
    return Contest(
        lambda: ours(*arrays),
        peers,
        lambda result: relative_error(result[-99:], in_numpy(*(wide(a[-99:]) for a in arrays))),
        1e-3 if name == "inv" else 1e-5,
        flops=operations * batch * n**3,
        traffic=sum(array.nbytes for array in arrays) + 8 * batch * n * n,
    )


def after_blas(n: int) -> Contest:
    """Each contender's time includes a product that leaves OpenBLAS's threads spinning."""
    plain, square = contest("gemm", 26208, n), random((128, 128), COMPLEX64)

    def following(call: Callable[[], np.ndarray]) -> Callable[[], np.ndarray]:
        return lambda: (square @ square, call())[1]

    peers = {name: following(call) for name, call in plain.peers.items()}
    return Contest(following(plain.ours), peers, plain.error, plain.tolerance)


def into_like(n: int, layout: str) -> Contest:
    """The peers' results keep the layout of their operands; ours does if `out` has it."""
    x, y = (LAYOUTS[layout](random((3276, n, n), COMPLEX64)) for _ in range(2))
    out = np.empty_like(x)
    return elementwise.contest(lambda: sipblas.mul(x, y, out=out), x, y, out)


def cases() -> Iterator[Case]:
    for name in OPERATORS:
        for batch, n in [(26208, 4), (3276, 16)]:
            for layout in LAYOUTS:
                build = partial(contest, name, batch, n, layout)
                yield Case(f"as found {name} n={n}, {layout}", None, build)
        for n in (4, 32):
            yield Case(f"as found {name} n={n}, one matrix", None, partial(contest, name, 1, n))
    yield Case("as found mul n=16, batch last, out too", None, partial(into_like, 16, "batch last"))
    for name in ("mul", "gemm"):
        for first in (COMPLEX32, FLOAT32):
            build = partial(contest, name, 26208, 8, first=first)
            yield Case(f"as found {name} n=8, {first} by complex64", None, build)
    for n in (4, 16):
        yield Case(f"as found gemm n={n}, after NumPy's BLAS", None, partial(after_blas, n))

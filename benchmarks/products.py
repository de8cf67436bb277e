from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

import sipblas
from benchmarks.data import (
    COMPLEX32,
    COMPLEX64,
    TOLERANCE,
    random,
    relative_error,
    sample,
    tensor,
    wide,
)
from benchmarks.harness import Call, Case, Contest

BATCH = 26208
CHUNK_ELEMENTS = 1 << 16


def peers(a: np.ndarray, b: np.ndarray, out: np.ndarray, trans: str) -> dict[str, Call]:
    def operate(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> None:
        torch.matmul(a.mH if trans[0] == "C" else a, b.mH if trans[1] == "C" else b, out=out)

    ta, tb, tout = tensor(a), tensor(b), tensor(out)
    if out.dtype == COMPLEX64:

        def in_numpy() -> None:
            left, right = (
                x.mT.conj() if t == "C" else x for x, t in zip((a, b), trans, strict=True)
            )
            np.matmul(left, right, out=out)

        return {"numpy": in_numpy, "torch": lambda: operate(ta, tb, tout)}

    # Neither has a complex32 product. PyTorch widens fastest through the real view, and in
    # chunks that stay in the cache; NumPy's conversions are scalar, and far behind.
    def widened(step: int) -> Call:
        buffers = [torch.empty(x[:step].shape, dtype=torch.complex64) for x in (a, b, out)]
        halves = [torch.view_as_real(t) for t in (ta, tb, tout)]

        def run() -> None:
            for start in range(0, len(out), step):
                parts = [half[start : start + step] for half in halves]
                wides = [buffer[: len(parts[0])] for buffer in buffers]
                for i in range(2):
                    torch.view_as_real(wides[i]).copy_(parts[i])
                operate(*wides)
                parts[2].copy_(torch.view_as_real(wides[2]))

        return run

    step = max(CHUNK_ELEMENTS // a[0].size, 1)
    return {"torch: whole": widened(len(out)), "torch: chunks": widened(step)}


def gemm(
    batch: int, m: int, n: int, k: int, dtype: np.dtype, trans: str = "NN", shared: str = ""
) -> Contest:
    a_core, b_core = (k, m) if trans[0] == "C" else (m, k), (n, k) if trans[1] == "C" else (k, n)
    a = random(a_core if shared == "a" else (batch, *a_core), dtype)
    b = random(b_core if shared == "b" else (batch, *b_core), dtype)
    out = random((batch, m, n), dtype)

    def error(result: np.ndarray) -> float:
        factors = [sample(x) if x.ndim == 3 else wide(x) for x in (a, b)]
        left, right = (x.mT.conj() if t == "C" else x for x, t in zip(factors, trans, strict=True))
        return relative_error(sample(result), left @ right)

    return Contest(
        lambda: sipblas.gemm_batched(a, b, trans_a=trans[0], trans_b=trans[1], out=out),
        peers(a, b, out, trans),
        error,
        TOLERANCE[str(dtype)],
        flops=8 * batch * m * n * k,
        traffic=a.nbytes + b.nbytes + out.nbytes,
    )


def gemv(n: int, dtype: np.dtype, trans: str = "N") -> Contest:
    a, x, out = random((BATCH, n, n), dtype), random((BATCH, n), dtype), random((BATCH, n), dtype)
    contest = Contest(
        lambda: sipblas.gemv_batched(a, x, trans=trans, out=out),
        peers(a, x[..., None], out[..., None], trans + "N"),
        lambda result: relative_error(
            sample(result), np.matvec(sample(a).mT.conj() if trans == "C" else sample(a), sample(x))
        ),
        TOLERANCE[str(dtype)],
        traffic=a.nbytes + x.nbytes + out.nbytes,
    )
    if dtype == COMPLEX64 and trans == "N":
        contest.peers["numpy: matvec"] = lambda: np.matvec(a, x, out=out)
    return contest


def scaling() -> Contest:
    contest = gemm(26208, 32, 32, 32, COMPLEX32)
    a, b, out = (random((BATCH, 32, 32), COMPLEX32) for _ in range(3))
    contest.peers = {"1 thread": lambda: sipblas.gemm_batched(a, b, out=out, workers=1)}
    return contest


def cases() -> Iterator[Case]:
    for dtype in (COMPLEX32, COMPLEX64):
        for n, target in [(2, 5), (4, 6), (8, 2.5), (16, 2.5), (32, 1.8)]:
            build = partial(gemm, BATCH, n, n, n, dtype)
            yield Case(f"gemm {dtype} n={n}", target, build, least_share=0.75 * (n == 32))
    for n in (4, 16):
        yield Case(
            f"gemm complex32 n={n}, 10x batch", None, partial(gemm, 10 * BATCH, n, n, n, COMPLEX32)
        )
    yield Case("gemm complex32 n=8, batch 12", None, partial(gemm, 12, 8, 8, 8, COMPLEX32))
    yield Case("gemm complex32 n=32, all threads", 1.8, scaling)
    for n in range(1, 33):
        yield Case(f"sweep complex64 n={n}", 1.5, partial(gemm, BATCH, n, n, n, COMPLEX64))
    for m, n, k in [(2, 16, 4), (16, 2, 4), (4, 4, 32), (32, 14, 16), (64, 16, 16), (16, 16, 64)]:
        yield Case(
            f"sweep complex64 {m}x{k} @ {k}x{n}", 1.5, partial(gemm, BATCH, m, n, k, COMPLEX64)
        )
    for batch, m, n, k in [(14, 16, 16, 3276), (3276, 1, 1, 1024), (1, 2048, 1, 2048)]:
        for dtype in (COMPLEX32, COMPLEX64):
            name = f"long {dtype} {m}x{k} @ {k}x{n}"
            yield Case(name, None, partial(gemm, batch, m, n, k, dtype))
    for n in (4, 16):
        square = partial(gemm, BATCH, n, n, n, COMPLEX64)
        for trans in ("CN", "NC"):
            yield Case(f"sweep complex64 n={n}, trans {trans}", 1.5, partial(square, trans))
        for shared in "ab":
            yield Case(
                f"sweep complex64 n={n}, shared {shared}", 1.5, partial(square, "NN", shared)
            )
    for dtype in (COMPLEX32, COMPLEX64):
        for n, trans in [(4, "N"), (8, "N"), (13, "N"), (16, "N"), (32, "N"), (32, "C")]:
            yield Case(f"gemv {dtype} n={n} {trans}", 1.5, partial(gemv, n, dtype, trans), 0.9)
    for n in (64, 128, 192, 256, 512, 1024, 2048):
        batch = max(2**28 // n**3, 1)
        yield Case(f"large complex64 n={n}", 1, partial(gemm, batch, n, n, n, COMPLEX64))

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import sipblas
from benchmarks import compiled, pieces, scaling
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, random, sample, wide
from benchmarks.harness import CONFIG, Case, Contest, Peers

BATCH = 26208


def product(matmul: Callable[..., Any], trans: str, a: Any, b: Any, out: Any = None) -> Any:
    left = a.mT.conj() if trans[0] == "C" else a
    return matmul(left, b.mT.conj() if trans[1] == "C" else b, out=out)


def peers(a: np.ndarray, b: np.ndarray, out: np.ndarray, trans: str) -> Peers:
    operations = {
        library.__name__: partial(product, library.matmul, trans) for library in (np, torch)
    }
    if out.dtype == COMPLEX32 and len(out) == 1 and trans == "NN":
        # A lone matrix is widened by rows.
        return returning(out, pieces.forms(operations, [a[0]], out[0], [b[0]]))
    if trans == "NN" and a.ndim == b.ndim == 3:
        operations |= compiled.products(*out.shape[1:], a.shape[2])
    return pieces.forms(operations, [a, b], out, temporaries="C" in trans)


def returning(out: np.ndarray, forms: Peers) -> Peers:
    """For forms that fill a view of `out` in another shape."""
    return {form: lambda call=call: (call(), out)[1] for form, call in forms.items()}


def gemm(
    batch: int, m: int, n: int, k: int, dtype: np.dtype, trans: str = "NN", shared: str = ""
) -> Contest:
    a_core, b_core = (k, m) if trans[0] == "C" else (m, k), (n, k) if trans[1] == "C" else (k, n)
    a = random(a_core if shared == "a" else (batch, *a_core), dtype)
    b = random(b_core if shared == "b" else (batch, *b_core), dtype)
    out = random((batch, m, n), dtype)
    factors = (sample(x) if x.ndim == 3 else wide(x) for x in (a, b))
    return Contest(
        partial(sipblas.gemm_batched, a, b, trans_a=trans[0], trans_b=trans[1], out=out),
        lambda: peers(a, b, out, trans),
        error_from(product(np.matmul, trans, *factors)),
        TOLERANCE[str(dtype)],
        flops=8 * batch * m * n * k,
        traffic=a.nbytes + b.nbytes + out.nbytes,
    )


def gemv(n: int, dtype: np.dtype, trans: str = "N", batch: int = BATCH) -> Contest:
    a, x, out = random((batch, n, n), dtype), random((batch, n), dtype), random((batch, n), dtype)

    def all_forms() -> Peers:
        forms = returning(out, peers(a, x[..., None], out[..., None], trans + "N"))
        if trans == "N":
            return forms | pieces.forms({"numpy: matvec": np.matvec}, [a, x], out)
        # Conjugating the vectors is cheaper than conjugating the matrices.
        flipped = {
            "numpy: flipped": lambda a, x, out: np.conjugate(np.vecmat(x, a, out=out), out=out),
            "torch: flipped": lambda a, x, out: torch.conj_physical(
                (x.conj()[:, None] @ a)[:, 0], out=out
            ),
        }
        return forms | pieces.forms(flipped, [a, x], out)

    return Contest(
        lambda: sipblas.gemv_batched(a, x, trans=trans, out=out),
        all_forms,
        error_from(product(np.matmul, trans + "N", sample(a), sample(x)[..., None])[..., 0]),
        TOLERANCE[str(dtype)],
        traffic=a.nbytes + x.nbytes + out.nbytes,
    )


def into_transposed(m: int, n: int, k: int, dtype: np.dtype) -> Contest:
    """Rows a power of two long share the sets of the caches, and padded ones do not."""
    a, b = random((14, m, k), dtype), random((14, k, n), dtype)
    plain, padded = (np.zeros((14, n, m + gap), dtype)[..., :m].mT for gap in (0, 16))
    return Contest(
        partial(sipblas.gemm_batched, a, b, out=plain),
        lambda: {"padded": partial(sipblas.gemm_batched, a, b, out=padded)},
        error_from(sample(a) @ sample(b)),
        TOLERANCE[str(dtype)],
    )


def large(n: int) -> Contest:
    contest = gemm(max(2**28 // n**3, 1), n, n, n, COMPLEX64)
    if n > 256 and CONFIG["tier"] != CONFIG["tiers"][-1]:
        # SciPy's BLAS computes these with the CPU's widest vectors, so a forced tier's peak is
        # no limit to them.
        contest.flops = contest.traffic = 0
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
    yield scaling.case("gemm complex32 n=32", partial(gemm, BATCH, 32, 32, 32, COMPLEX32))
    for n in (*range(1, 33), 33, 40, 48, 57, 64):
        build = partial(gemm, BATCH if n <= 32 else 3276, n, n, n, COMPLEX64)
        yield Case(
            f"sweep complex64 n={n}", 1.5 if n <= 32 else 1, build, least_share=0.8 * (n >= 8)
        )
    for dtype in (COMPLEX32, COMPLEX64):
        for n, k in [(16, 16), (64, 4)]:
            build = partial(into_transposed, 4096, n, k, dtype)
            yield Case(f"gemm {dtype} 4096x{k} @ {k}x{n}, out transposed", 1 / 1.3, build)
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
        for n, batch in [(512, 100), (4096, 1)]:
            yield Case(
                f"gemv {dtype} n={n} C, batch {batch}", 1, partial(gemv, n, dtype, "C", batch)
            )
    for n in (65, 96, 128, 192, 256, 512, 1024, 2048):
        yield Case(f"large complex64 n={n}", 1, partial(large, n))

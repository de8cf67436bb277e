"""Inputs that invite a slow path, or scratch as large as an operand."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import sipblas
from benchmarks import pieces, solvers
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, COMPLEX128, FLOAT32, random, sample, wide
from benchmarks.harness import Case, Contest, Peers

numpy_ridge = partial(solvers.ridge_by, "numpy")
# sipblas and NumPy; and the shape of each operand, given the side.
SOLVERS = {
    "inv": (sipblas.inv_batched, np.linalg.inv, lambda n: [(n, n)]),
    "solve": (sipblas.solve_batched, np.linalg.solve, lambda n: [(n, n), (n, 1)]),
    "ridge": (sipblas.ridge_batched, numpy_ridge, lambda n: [(2 * n, n), (2 * n, 1)]),
}
BATCHES = {4: 4096, 16: 512, 32: 128, 64: 32}


def broadcast_rows() -> Contest:
    row, x = random((4000,), COMPLEX64), random((4000,), np.dtype(float))
    a = np.broadcast_to(row, (5000, len(row)))
    return Contest(
        lambda: sipblas.gemv_batched(a, x),
        lambda: {"numpy: matmul": lambda: a @ x, "numpy: einsum": lambda: np.einsum("ij,j", a, x)},
        error_from(sample(a) @ x),
        TOLERANCE["complex128"],
    )


def adjoint_in_double() -> Contest:
    a, x = random((3000, 3000), COMPLEX128), random((3000,), COMPLEX128)
    return Contest(
        lambda: sipblas.gemv_batched(a, x, trans="C"),
        lambda: {"numpy": lambda: (x.conj() @ a).conj()},
        error_from(sample(a.T).conj() @ x),
        TOLERANCE["complex128"],
    )


def tall_product() -> Contest:
    a, b, out = (random((m, 300), COMPLEX32) for m in (30000, 300, 30000))
    return Contest(
        lambda: sipblas.gemm_batched(a, b, out=out),
        lambda: pieces.forms({"numpy": np.matmul}, [a], out, [b]),
        error_from(sample(a) @ wide(b)),
        TOLERANCE["complex32"],
    )


def shared_matrix(name: str, a_shape: tuple[int, ...], b_shape: tuple[int, ...]) -> Contest:
    """The last batch axis of `b` is one that `a` broadcasts over."""
    ours, in_numpy, _ = SOLVERS[name]
    a, b = random(a_shape, COMPLEX64), random(b_shape, COMPLEX64)
    matrices = a.reshape(*b_shape[:-3], *a_shape[-2:])

    def folded(solve: Callable[..., np.ndarray], a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return solve(a, b[..., 0].mT).mT[..., None]

    return Contest(
        lambda: ours(a, b),
        lambda: {"folded": lambda: folded(ours, matrices, b)},
        error_from(folded(in_numpy, wide(matrices), wide(b)), wide),
        solvers.TOLERANCE,
    )


def against_numpy(name: str, *inputs: np.ndarray) -> Contest:
    ours, in_numpy, _ = SOLVERS[name]
    return Contest(
        lambda: ours(*inputs),
        lambda: {"numpy": lambda: in_numpy(*inputs)},
        error_from(in_numpy(*map(sample, inputs))),
        TOLERANCE["complex128"] if inputs[0].dtype == COMPLEX128 else solvers.TOLERANCE,
    )


def graded(batch: int) -> Contest:
    scales = np.logspace(0, -14, 4, dtype=FLOAT32)
    a = random((batch, 4, 4), COMPLEX64) * scales[:, None]
    contest = against_numpy("inv", a)
    # Unscaled, the last column would hide the errors of the others.
    contest.error = error_from(np.linalg.inv(sample(a)) * scales, lambda x: sample(x) * scales)
    return contest


def double_inverses(batch: int, n: int) -> Contest:
    return against_numpy("inv", random((batch, n, n), COMPLEX128))


def zero_right_side() -> Contest:
    a = random((256, 1024, 8), COMPLEX64)
    return against_numpy("ridge", a, np.zeros_like(a[..., :1]))


def operands(name: str, n: int) -> list[np.ndarray]:
    return [random((BATCHES[n], *shape), COMPLEX64) for shape in SOLVERS[name][2](n)]


def singular(name: str, n: int, zero: bool) -> Contest:
    ours, in_numpy, _ = SOLVERS[name]
    a, *b = operands(name, n)
    a[..., -1] = a[..., 0]
    a *= not zero
    # NumPy raises only for a pivot of exactly zero, and only after the whole batch.
    a[-1, :, -1] = 0
    refused = np.broadcast_to(COMPLEX64.type(np.nan), (len(a), n, 1 if b else n))

    def caught() -> np.ndarray:
        try:
            return in_numpy(a, *b)
        except np.linalg.LinAlgError:
            return refused

    return Contest(
        lambda: ours(a, *b, errors="nan"),
        lambda: {"numpy": caught},
        lambda result: 0 if result.shape == refused.shape and np.isnan(result).all() else math.inf,
        0,
    )


def tiny(name: str, n: int) -> Contest:
    a, *b = operands(name, n)
    a *= 1e-25
    contest = against_numpy(name, a, *b)

    def rescaled() -> np.ndarray:
        scale = 1 / abs(a).max((-2, -1), keepdims=True)
        return numpy_ridge(a * scale, *b) * scale

    def without_underflow() -> Peers:
        return {
            "numpy: rescaled": rescaled,
            "numpy: double": lambda: numpy_ridge(wide(a), *b).astype(COMPLEX64),
        }

    if name == "ridge":
        contest.peers = without_underflow
    return contest


def double_factor(factor: np.ndarray, name: str, narrow: float | np.ndarray) -> Contest:
    x, out = (random((224, 4096), COMPLEX32) for _ in range(2))
    return Contest(
        lambda: sipblas.mul(x, factor, out=out),
        lambda: {name: lambda: sipblas.mul(x, narrow, out=out)},
        error_from(sample(x) * factor),
        TOLERANCE["complex32"],
    )


def builds() -> Iterator[tuple[str, float | None, Callable[[], Contest]]]:
    yield "gemv complex64 5000x4000 of one row, by float64", None, broadcast_rows
    yield "gemv complex128 3000x3000 C", None, adjoint_in_double
    yield "gemm complex32 30000x300 @ 300x300", None, tall_product
    for name, shapes, shown in [
        ("solve", [(200, 200), (300, 200, 1)], "n=200, one matrix for 300 vectors"),
        ("ridge", [(273, 1, 64, 16), (273, 168, 64, 1)], "64x16, each matrix for 168 vectors"),
    ]:
        yield f"{name} {shown}", 0.8, partial(shared_matrix, name, *shapes)
    yield "inv complex64 n=4, rows scaled from 1 to 1e-14", 1, partial(graded, BATCHES[4])
    yield "inv complex128 n=4, one matrix", 1, partial(double_inverses, 1, 4)
    for n in (4, 32):
        yield f"inv complex128 n={n}", 1, partial(double_inverses, BATCHES[n], n)
    yield "ridge complex64 1024x8, b all zero", 1, zero_right_side
    root, window = 1 / np.sqrt(2), np.hanning(4096)
    for shown, *arguments in [
        ("scalar", root, "Python float", float(root)),
        ("window", window, "float32", window.astype(FLOAT32)),
    ]:
        yield (
            f"mul complex32 224x4096 by a float64 {shown}",
            0.5,
            partial(double_factor, *arguments),
        )
    for name in SOLVERS:
        for n in (4, 16, 64):
            shown = f"{name} complex64 " + (f"{2 * n}x{n}" if name == "ridge" else f"n={n}")
            yield f"{shown}, all singular", 1, partial(singular, name, n, zero=False)
            yield f"{shown}, all zero", 1, partial(singular, name, n, zero=True)
            yield f"{shown}, scaled by 1e-25", 1, partial(tiny, name, n)


def cases() -> Iterator[Case]:
    return (Case(f"cliff {name}", target, build) for name, target, build in builds())

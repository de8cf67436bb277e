"""Calls so small that the call is the cost, beside NumPy with the same keywords."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from numpy.linalg import inv

from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX64, COMPLEX128, random, wide
from benchmarks.harness import Case, Contest
from benchmarks.timing import Call
from sipblas import gemm_batched, inv_batched, mul

# By the end of a row's name: sipblas's call and NumPy's, which does without `workers` and `errors`.
Calls = dict[str, tuple[Call, Call]]


def multiplications(x: np.ndarray, y: np.ndarray, out: np.ndarray, *_: np.ndarray) -> Calls:
    strided_x, strided_y = (np.repeat(operand, 2)[::2] for operand in (x, y))
    return {
        "": (lambda: mul(x, y), lambda: np.multiply(x, y)),
        ", out=": (lambda: mul(x, y, out=out), lambda: np.multiply(x, y, out=out)),
        ", workers=1": (lambda: mul(x, y, workers=1), lambda: np.multiply(x, y)),
        ", strided": (lambda: mul(strided_x, strided_y), lambda: np.multiply(strided_x, strided_y)),
    }


def products(a: np.ndarray, b: np.ndarray, c: np.ndarray, out: np.ndarray) -> Calls:
    def typed(dtype: np.dtype) -> tuple[Call, Call]:
        return lambda: gemm_batched(a, b, dtype=dtype), lambda: np.matmul(a, b, dtype=dtype)

    return {
        "": (lambda: gemm_batched(a, b), lambda: a @ b),
        ", out=": (lambda: gemm_batched(a, b, out=out), lambda: np.matmul(a, b, out=out)),
        ", workers=1": (lambda: gemm_batched(a, b, workers=1), lambda: a @ b),
        **{f", dtype={dtype}": typed(dtype) for dtype in (COMPLEX64, COMPLEX128)},
        ", trans_a=C": (lambda: gemm_batched(a, b, trans_a="C"), lambda: a.conj().T @ b),
        ", alpha, beta and c": (
            lambda: gemm_batched(a, b, alpha=2j, beta=0.5, c=c),
            lambda: 2j * (a @ b) + 0.5 * c,
        ),
    }


def inverses(a: np.ndarray, out: np.ndarray, *_: np.ndarray) -> Calls:
    def typed(dtype: np.dtype) -> tuple[Call, Call]:
        return lambda: inv_batched(a, dtype=dtype), lambda: inv(np.asarray(a, dtype))

    def into_out() -> np.ndarray:
        out[...] = inv(a)
        return out

    return {
        "": (lambda: inv_batched(a), lambda: inv(a)),
        ", out=": (lambda: inv_batched(a, out=out), into_out),
        ", workers=1": (lambda: inv_batched(a, workers=1), lambda: inv(a)),
        **{f", dtype={dtype}": typed(dtype) for dtype in (COMPLEX64, COMPLEX128)},
        ", errors=nan": (lambda: inv_batched(a, errors="nan"), lambda: inv(a)),
    }


def contest(calls: Callable[..., Calls], shape: tuple[int, ...], keywords: str) -> Contest:
    arrays = [random(shape, COMPLEX64) for _ in range(4)]
    ours, in_numpy = calls(*arrays)[keywords]
    # NumPy's call on wide copies; `dtype=complex64` would narrow them again.
    _, exact = calls(*map(wide, arrays))["" if "dtype" in keywords else keywords]
    return Contest(
        ours, lambda: {"numpy": in_numpy}, error_from(exact(), wide), TOLERANCE["complex64"]
    )


def cases() -> Iterator[Case]:
    for name, calls, shape, plain, other in [
        ("mul complex64 8", multiplications, (8,), 0.9, 0.75),
        ("gemm complex64 n=4", products, (4, 4), 1, 1),
        ("inv complex64 n=4", inverses, (4, 4), 1, 1),
    ]:
        for keywords in calls(*np.empty((4, *shape))):
            build = partial(contest, calls, shape, keywords)
            target = plain if keywords in ("", ", out=") else other
            yield Case(f"call {name}{keywords}", target, build)

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import torch

import sipblas
from benchmarks import pieces
from benchmarks.checks import error_from
from benchmarks.data import COMPLEX32, COMPLEX64, random, sample
from benchmarks.harness import Case, Contest
from benchmarks.pieces import Operations

# Random square matrices are ill-conditioned now and then.
TOLERANCE = 1e-3
# Without `assume_a`, SciPy searches each matrix for structure.
GENERAL = {"assume_a": "gen", "check_finite": False}

# The solvers of NumPy and SciPy have no `out=`.
INVERSES: Operations = {
    "numpy": lambda a, out: np.linalg.inv(a),
    "scipy": lambda a, out: scipy.linalg.inv(a, **GENERAL),
    "torch: new": lambda a, out: torch.linalg.inv_ex(a)[0],
    # LAPACK stores by columns, so inverting the transpose saves two transpositions.
    "torch: out=": lambda a, out: torch.linalg.inv_ex(a.mT, out=(out.mT, status()))[0].mT,
}
SOLUTIONS: Operations = {
    "numpy": lambda a, b, out: np.linalg.solve(a, b),
    "scipy": lambda a, b, out: scipy.linalg.solve(a, b, **GENERAL),
    "torch: new": lambda a, b, out: torch.linalg.solve_ex(a, b)[0],
    "torch: out=": lambda a, b, out: torch.linalg.solve_ex(a, b, out=(out, status()))[0],
}
# From the Gram matrix and the right-hand side to the solution.
NORMAL_EQUATIONS: Operations = {
    **{form: solve for form, solve in SOLUTIONS.items() if form != "scipy"},
    "numpy: inverse": lambda a, b, out: np.matmul(np.linalg.inv(a), b, out=out),
    "scipy: solve": lambda a, b, out: scipy.linalg.solve(a, b, assume_a="pos", check_finite=False),
    "scipy: inverse": lambda a, b, out: np.matmul(
        scipy.linalg.inv(a, assume_a="pos", check_finite=False), b, out=out
    ),
    "torch: inverse": lambda a, b, out: torch.matmul(torch.linalg.inv_ex(a)[0], b, out=out),
    # Its `out=` is only a further copy.
    "torch: cholesky": lambda a, b, out: torch.cholesky_solve(b, torch.linalg.cholesky_ex(a)[0]),
}


def status() -> torch.Tensor:
    return torch.empty(0, dtype=torch.int32)


def ridge_by(form: str, a: Any, b: Any = None, *, reg: float = 0, out: Any = None) -> Any:
    adjoint = a.conj().mT
    gram = adjoint @ a
    gram.reshape(*gram.shape[:-2], -1)[..., :: a.shape[-1] + 1] += reg
    return NORMAL_EQUATIONS[form](gram, adjoint if b is None else adjoint @ b, out)


def contest(
    ours: Callable[..., Any],
    operations: Operations,
    inputs: list[np.ndarray],
    out: np.ndarray,
    flops: float,
    temporaries: bool = False,
) -> Contest:
    return Contest(
        partial(ours, *inputs, out=out),
        lambda: pieces.forms(operations, inputs, out, temporaries=temporaries),
        error_from(operations["numpy"](*map(sample, inputs), out=None)),
        TOLERANCE,
        flops=8 * len(out) * flops,
        traffic=sum(x.nbytes for x in (*inputs, out)),
    )


def inverse(batch: int, n: int, dtype: np.dtype) -> Contest:
    a, out = (random((batch, n, n), dtype) for _ in range(2))
    return contest(sipblas.inv_batched, INVERSES, [a], out, n**3)


def solve(batch: int, n: int, dtype: np.dtype) -> Contest:
    a, b, out = (random((batch, n, k), dtype) for k in (n, 1, 1))
    return contest(sipblas.solve_batched, SOLUTIONS, [a, b], out, n**3 / 3 + n**2)


def ridge(batch: int, m: int, n: int, dtype: np.dtype) -> Contest:
    a, out, reg = random((batch, m, n), dtype), random((batch, n, m), dtype), 0.1
    ours = partial(sipblas.ridge_batched, reg=reg)
    operations = {form: partial(ridge_by, form, reg=reg) for form in NORMAL_EQUATIONS}
    return contest(ours, operations, [a], out, 1.5 * m * n**2 + n**3 / 6, temporaries=True)


def cases() -> Iterator[Case]:
    targets = {2: 15, 4: 12, 8: 8, 16: 5, 32: 4}
    batches = {n: 26208 if n <= 8 else 3276 for n in range(1, 65)}
    for dtype in (COMPLEX32, COMPLEX64):
        for n, target in targets.items():
            yield Case(f"inv {dtype} n={n}", target, partial(inverse, batches[n], n, dtype))
        for n in targets:
            yield Case(f"solve {dtype} n={n}", 4, partial(solve, batches[n], n, dtype))
        for batch, m, n, target in [(45864, 4, 4, 10), (26208, 16, 4, 4), (3276, 64, 16, 4)]:
            yield Case(f"ridge {dtype} {m}x{n}", target, partial(ridge, batch, m, n, dtype))
    for n in sorted({*range(1, 33)} - {*targets}):
        yield Case(f"each inv complex64 n={n}", 4, partial(inverse, batches[n], n, COMPLEX64))
    for batch, n in [(3276, 64), (1, 4), (1, 64), (64, 128)]:
        yield Case(
            f"inv complex64 n={n}, batch {batch}", None, partial(inverse, batch, n, COMPLEX64)
        )
    for m, n in [(256, 32), (1024, 64)]:
        yield Case(f"ridge complex64 {m}x{n}, batch 64", None, partial(ridge, 64, m, n, COMPLEX64))

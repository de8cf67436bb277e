"""Plain NumPy code on `sipblas.Array`s, beside the same code on complex64."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import sipblas
from benchmarks.checks import TOLERANCE, error_from
from benchmarks.data import COMPLEX32, COMPLEX64, random, wide
from benchmarks.harness import Case, Contest

# a and b have 100000 values each. Some of these have a kernel, and the others are widened.
EXPRESSIONS = """
    a * b; a + 1; a * b.conj(); a.conj() + 0; -a; a / b; abs(a); np.angle(a); a == b; np.exp(a)
    a.sum(); a.mean(0); a.var(); a.copy(); a[order]; a.astype(complex); np.concatenate([a,b])
    np.zeros_like(a); np.isnan(a); np.roll(a,1); np.diff(a); np.vdot(a,b); a.T @ b; np.fft.fft(a)
"""


def equaliser(h: Any, y: Any) -> Any:
    hh = h.conj().mT
    return np.linalg.solve(hh @ h + 0.1 * np.eye(h.shape[-1], dtype="f"), hh @ y)


def radar(cube: Any) -> Any:
    """Its axes are antennas, chirps and samples."""
    cube = cube - cube.mean(axis=1, keepdims=True)
    ranges = np.fft.fft(cube * np.hanning(cube.shape[2]).astype("f"), axis=2)
    speeds = np.fft.fft(ranges * np.hanning(cube.shape[1]).astype("f")[:, None], axis=1)
    return np.fft.fftshift((np.abs(speeds) ** 2).sum(axis=0), axes=0)


def contest(code: Callable[..., Any], storage: np.dtype, *shapes: tuple[int, ...]) -> Contest:
    stored = [random(shape, storage) for shape in shapes]
    plain = [each.astype(COMPLEX64) for each in stored]

    def ours() -> Any:
        # Results are read, so that no conjugate is left to be made later.
        found = code(*wrapped)
        return found.stored if isinstance(found, sipblas.Array) else found

    wrapped = list(map(sipblas.asarray, stored))
    error = error_from(wide(code(*map(wide, stored))), wide)
    peers = {"numpy": partial(code, *plain)}
    return Contest(ours, lambda: peers, error, 10 * TOLERANCE["complex64"], same_types=False)


def expression(text: str, storage: np.dtype) -> Contest:
    code = eval(f"lambda a, b: {text}", {"np": np, "order": np.arange(400)[::-1]})
    return contest(code, storage, (400, 250), (400, 250))


def cases() -> Iterator[Case]:
    for name, storage in [("complex64", COMPLEX64), ("complex32", COMPLEX32)]:
        shapes = (26208, 16, 4), (26208, 16, 1)
        yield Case(f"array equaliser {name}", 3, partial(contest, equaliser, storage, *shapes))
        yield Case(f"array radar {name}", 2, partial(contest, radar, storage, (16, 256, 512)))
        for text in (part.strip() for line in EXPRESSIONS.split("\n") for part in line.split(";")):
            if text:
                yield Case(f"array {name}: {text}", 0.5, partial(expression, text, storage))

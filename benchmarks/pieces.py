"""Runs a peer over pieces that stay in the cache, widening complex32 on the way.

PyTorch converts for every peer, as NumPy's own conversions are scalar, and far behind.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from benchmarks.data import COMPLEX32, COMPLEX64, parts, tensor
from benchmarks.harness import Peers
from benchmarks.timing import Call

# By the name of a peer's form. Each takes the operands and `out=`, which it may ignore, and returns
# the result. PyTorch's get tensors, and the others arrays.
Operations = dict[str, Callable[..., Any]]

# Elements of the first operand in a piece: for the second level of cache, and for the third.
PIECE_SIZES = 2**16, 2**19
# A sum keeps no result in the cache, so a size between these may suit it best.
SUM_SIZES = 2**16, 2**17, 2**19


def native(form: str, array: np.ndarray) -> Any:
    return tensor(array) if form.startswith("torch") else array


def split(array: np.ndarray, step: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each piece, and what a peer sees of it: itself, or a buffer that all the pieces share."""
    pieces = [array[start : start + step] for start in range(0, len(array), step)]
    if array.dtype != COMPLEX32:
        return [(piece, piece) for piece in pieces]
    buffer = np.zeros_like(pieces[0], COMPLEX64)
    return [(piece, buffer[: len(piece)]) for piece in pieces]


def widener(
    form: str, arrays: Sequence[np.ndarray], step: int
) -> Callable[[], Iterator[list[Any]]]:
    """A generator function of the operands of each piece. Its views are made beforehand."""
    plan = [
        (
            [(parts(seen), parts(piece)) for piece, seen in pairs if seen is not piece],
            [native(form, seen) for _, seen in pairs],
        )
        for pairs in zip(*(split(array, step) for array in arrays), strict=True)
    ]

    def widened() -> Iterator[list[Any]]:
        for copies, operands in plan:
            for target, source in copies:
                target.copy_(source)
            yield operands

    return widened


def steps(array: np.ndarray, sizes: Sequence[int] = PIECE_SIZES) -> list[int]:
    """The lengths of piece to try, the whole among them."""
    lengths = (max(size * len(array) // array.size, 1) for size in (*sizes, array.size))
    return sorted({min(length, len(array)) for length in lengths})


def in_pieces(
    form: str,
    operate: Callable[..., Any],
    inputs: Sequence[np.ndarray],
    shared: Sequence[np.ndarray],
    out: np.ndarray,
    step: int,
) -> Call:
    widened, wholes = widener(form, inputs, step), [widener(form, [x], len(x)) for x in shared]
    targets = [(tensor(piece), native(form, seen)) for piece, seen in split(out, step)]
    narrows = out.dtype == COMPLEX32

    def run() -> np.ndarray:
        common = [operand for whole in wholes for (operand,) in whole()]
        for operands, (piece, target) in zip(widened(), targets, strict=True):
            result = operate(*operands, *common, out=target)
            if narrows:
                wide = torch.view_as_real(torch.as_tensor(result).resolve_conj())
                torch.view_as_real(piece).copy_(wide)
            elif result is not target:
                piece.copy_(torch.as_tensor(result))
        return out

    return run


def forms(
    operations: Operations,
    inputs: Sequence[np.ndarray],
    out: np.ndarray,
    shared: Sequence[np.ndarray] = (),
    temporaries: bool = False,
) -> Peers:
    """Each operation on the whole batch, and in pieces if it must widen or makes `temporaries`.

    Pieces are cut along the first axis of `inputs` and `out`. `shared` operands follow, uncut.
    """
    widens = any(x.dtype == COMPLEX32 for x in (*inputs, *shared, out))
    peers = {}
    for form, operate in operations.items():
        lengths = steps(inputs[0]) if widens or temporaries else []
        if not widens:
            operands = (native(form, x) for x in (*inputs, *shared))
            peers[form], lengths = partial(operate, *operands, out=native(form, out)), lengths[:-1]
        for step in lengths:
            peers[f"{form}: by {step}"] = in_pieces(form, operate, inputs, shared, out, step)
    return peers


def sums(operations: Operations, vectors: Sequence[np.ndarray]) -> Peers:
    """Each operation's sum over the pieces of the vectors. These operations take no `out=`."""

    def total(operate: Callable[..., Any], widened: Callable[[], Iterator[list[Any]]]) -> Call:
        return lambda: sum(operate(*operands).item() for operands in widened())

    # Widened whole, a long vector leaves the cache, and its float32 sum drifts.
    longest = max(SUM_SIZES) if vectors[0].dtype == COMPLEX32 else len(vectors[0])
    return {
        f"{form}: by {step}": total(operate, widener(form, vectors, step))
        for form, operate in operations.items()
        for step in steps(vectors[0], SUM_SIZES)
        if step <= longest
    }

"""Ridge regression where the fused kernel does not suit: products around a square system."""

import numpy as np

from sipblas._dtypes import COMPLEX64, Array
from sipblas._machine._threads import default_threads
from sipblas._products import _batched
from sipblas._solvers import _systems

# Of the small systems that a thread holds at once: enough to fill the lanes.
_ELEMENTS_PER_THREAD = 1 << 17
# Between this and its reciprocal, a sum has lost no term that matters to the range of float32.
_MODERATE = 2.0**64


def matrices_at_once(side: int, k: int, workers: int | None) -> int:
    return max(_ELEMENTS_PER_THREAD // (side * (side + k)), 1) * (workers or default_threads())


def solve(
    method: int,
    a: Array,
    b: Array | None,
    reg: Array,
    out: Array,
    workers: int | None,
    uncertainty: float,
) -> Array:
    """Fill `out`, and return which matrices of it are in doubt. Without b, a is tall."""

    def new(shape: tuple[int, ...], *operands: Array) -> Array:
        batch = np.broadcast_shapes(*(operand.shape[:-2] for operand in operands))
        return np.empty(batch + shape, COMPLEX64)

    def multiply(x: Array, y: Array, into: Array, conj_x: bool, conj_y: bool) -> Array:
        _batched.gemm(x, y, into, into, 1, 0, conj_x, conj_y, workers)
        return into

    wide, side = a.shape[-2] < a.shape[-1], min(a.shape[-2:])
    rows = a if wide else a.mT
    gram = multiply(rows, rows.mT, new((side, side), a, reg), not wide, wide)
    diagonal = np.einsum("...ii->...i", gram)
    doubted = _is_extreme(diagonal[..., None])
    diagonal += reg[..., 0].astype(COMPLEX64)
    # Even singular normal equations have a moderate solution, so only the inverse shows them.
    inverse = np.empty_like(gram)
    doubted = doubted | _systems.solve(method, gram, None, None, inverse, workers, uncertainty)

    if b is None:
        # Its columns are accurate as solutions, so it multiplies from the left as its adjoint.
        multiply(inverse.mT, a.mT, out, True, True)
    else:
        small = (side, b.shape[-1])
        right = b if wide else multiply(a.mT, b, new(small, a, b), True, False)
        x = new(small, out)
        doubted = doubted | _systems.solve(method, gram, right, None, x, workers, 1)
        doubted = doubted | _is_extreme(right) | _is_extreme(x)
        if wide:
            multiply(a.mT, x, out, True, False)
        else:
            out[...] = x
    return np.broadcast_to(doubted, out.shape[:-2])


def _is_extreme(matrices: Array) -> Array:
    size = abs(matrices.astype(COMPLEX64, copy=False)).max((-2, -1))
    extreme: Array = ~((size > 1 / _MODERATE) & (size < _MODERATE))
    return extreme

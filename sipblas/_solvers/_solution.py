"""Solves a batch in single precision, and again in double wherever that is in doubt.

Double precision holds the square of any float32, so it covers every scale, and it has the digits
to tell a singular matrix from an ill-conditioned one.
"""

import math

import numpy as np

from sipblas._arrays import kernels_read
from sipblas._blocks import BLOCK_ELEMENTS, run_in_blocks
from sipblas._dtypes import COMPLEX64, COMPLEX128, FLOAT32, KERNEL_TYPES, Array, DType, Shape
from sipblas._solvers import _by_scipy, _systems, _unfused

# Bounds the flags of a block, one byte for each matrix, and the copy of `reg`.
_MOST_MATRICES = 1 << 18


class Solution:
    def __init__(self, precision: DType, raises: bool, workers: int | None) -> None:
        self._precision, self._raises, self._workers = precision, raises, workers
        self._first_singular: Shape | None = None

    def fill(self, a: Array, b: Array | None, reg: Array | None, out: Array) -> None:
        """out = a^-1 b, or with `reg` the ridge regression. Without b it is the identity."""
        if out.size == 0 or a.size == 0:
            out[...] = 0
            return
        if b is None and a.shape[-2] < a.shape[-1]:
            a, out = a.mT, out.mT
        self._batch, self._done = out.shape[:-2], 0
        single = self._precision is COMPLEX64
        (m, n), k = a.shape[-2:], 0 if b is None else b.shape[-1]
        count, side = math.prod(self._batch), min(m, n)
        fused = None if reg is None else _systems.ridge_method(count, m, n, k)
        self._by_products = reg is not None and fused is None
        self._method = _systems.square_method(count, side) if fused is None else fused
        self._uncertainty = (
            1 if reg is None else _systems.gram_uncertainty(max(m, n), fused is not None)
        )
        if single and reg is not None and reg.size <= _MOST_MATRICES:
            with np.errstate(all="ignore"):
                reg = reg.astype(FLOAT32)
        inputs = [array for array in (a, b, reg) if array is not None]

        def solve_block(*parts: Array) -> None:
            last = None if reg is None else parts[-2]
            self._solve_block(parts[0], None if b is None else parts[1], last, parts[-1])

        elements = BLOCK_ELEMENTS
        in_kernels = single and self._method is not None
        if in_kernels and kernels_read(out, *inputs):
            most = _MOST_MATRICES
            if self._by_products:
                most = _unfused.matrices_at_once(side, k, self._workers)
            if count <= most:
                return solve_block(*inputs, out)
            elements = most * sum(math.prod(array.shape[-2:]) for array in (*inputs, out))
        accepted = KERNEL_TYPES if in_kernels else {self._precision}
        run_in_blocks(solve_block, inputs, out, 2, accepted, self._precision, elements)

    def check(self) -> None:
        if self._first_singular is not None:
            index = self._first_singular
            where = f" at index {index[0] if len(index) == 1 else index}" if index else ""
            raise np.linalg.LinAlgError(
                f'the matrix{where} is singular or not finite; errors="nan" gives NaN for it'
            )

    def _solve_block(self, a: Array, b: Array | None, reg: Array | None, out: Array) -> None:
        if self._first_singular is not None:
            return
        if self._precision is not COMPLEX64:
            doubted = np.ones(out.shape[:-2], bool)
        elif self._method is None:
            doubted = _by_scipy.solve_in_single(a, b, reg, out, self._uncertainty)
        elif reg is not None and self._by_products:
            with np.errstate(all="ignore"):
                doubted = _unfused.solve(
                    self._method, a, b, reg, out, self._workers, self._uncertainty
                )
        else:
            doubted = _systems.solve(self._method, a, b, reg, out, self._workers, self._uncertainty)
        if np.count_nonzero(doubted):
            self._solve_in_double(a, b, reg, out[None], np.flatnonzero(doubted))
        self._done += doubted.size

    def _solve_in_double(
        self, a: Array, b: Array | None, reg: Array | None, out: Array, chosen: Array
    ) -> None:
        batch = out.shape[:-2]
        size = sum(x.shape[-2] * x.shape[-1] for x in (a, b, out) if x is not None)
        step = max(BLOCK_ELEMENTS // 2 // size, 1)

        def take(array: Array, index: tuple[Array, ...]) -> Array:
            return np.broadcast_to(array, batch + array.shape[-2:])[index].astype(COMPLEX128)

        for start in range(0, len(chosen), step):
            index = np.unravel_index(chosen[start : start + step], batch)
            with np.errstate(all="ignore"):
                right, shift = (None if y is None else take(y, index) for y in (b, reg))
                x, singular = _by_scipy.solve_in_double(
                    take(a, index), right, shift, self._precision
                )
                x[singular] = complex(np.nan, np.nan)
                out[index] = x
            if self._raises and singular.any():
                place = self._done + chosen[start + singular.argmax()]
                self._first_singular = tuple(map(int, np.unravel_index(place, self._batch)))
                return

"""What lies beyond the ends of a signal, by SciPy's names."""

from typing import Any, NamedTuple

import numpy as np

from sipblas._call._axes import with_length
from sipblas._call._convert import as_type, converted
from sipblas._call._dtypes import FLOAT64, Array, DType, in_precision, is_real
from sipblas._call._overflow import noting_overflow
from sipblas._call._slices import block_of, blocks

MODES = [
    "constant",
    "edge",
    "wrap",
    "symmetric",
    "reflect",
    "antisymmetric",
    "antireflect",
    "smooth",
    "line",
]
LEVELS: dict[str, Any] = {
    "mean": lambda x, **axes: np.mean(x, dtype=in_precision(x.dtype, FLOAT64), **axes),
    "median": np.median,
    "minimum": np.min,
    "maximum": np.max,
}
_PIECE = 1 << 16


class Extension(NamedTuple):
    mode: str = "constant"
    # One constant, or a level for each signal.
    value: Array = np.zeros(())

    @property
    def is_zero(self) -> bool:
        return self.mode == "constant" and not self.value

    @property
    def is_level(self) -> bool:
        """A level is taken from the signal before it is filtered, and added to the result."""
        return self.mode in LEVELS

    def of_signals(self, index: tuple[slice, ...]) -> "Extension":
        return self._replace(value=block_of(self.value, index)) if self.is_level else self

    def samples(self, x: Array, low: int, high: int, precision: DType) -> Array:
        """Return those from `low` to before `high` along the last axis, less any level."""
        n = x.shape[-1]
        dtype = in_precision(x.dtype if is_real(self.value.dtype) else self.value.dtype, precision)
        inside = as_type(x[..., max(low, 0) : max(high, 0)], dtype)
        if self.is_level:
            inside = inside - self.value
        if low >= 0 and high <= n:
            return inside
        samples = np.zeros((*x.shape[:-1], high - low), dtype)
        samples[..., max(-low, 0) :][..., : inside.shape[-1]] = inside
        if not (self.is_zero or self.is_level):
            for first, end in (low, min(high, 0)), (max(low, n), high):
                if first < end:
                    beyond = self._beyond(x, np.arange(first, end), dtype)
                    samples[..., first - low : end - low] = beyond
        return samples

    def _beyond(self, x: Array, indices: Array, dtype: DType) -> Any:
        """The indices are all before the signal, or all after it."""
        n = x.shape[-1]

        def at(picks: Array | list[int]) -> Array:
            return converted(x[..., picks], dtype)

        if self.mode == "constant":
            return self.value
        if self.mode == "wrap":
            return at(indices % n)
        if self.mode.endswith("symmetric"):
            turns, rest = np.divmod(indices, n)
            values = at(np.where(turns % 2, n - 1 - rest, rest))
            return values if self.mode == "symmetric" else np.where(turns % 2, -values, values)
        end = 0 if indices[0] < 0 else n - 1
        if self.mode == "edge" or n == 1:
            return at([end])
        first, last = at([0]), at([-1])
        if self.mode.endswith("reflect"):
            turns, rest = np.divmod(indices, n - 1)
            values = at(np.where(turns % 2, n - 1 - rest, rest))
            if self.mode == "reflect":
                return values
            # Each pair of reflections moves the signal by twice its rise.
            pairs = (turns + 1) // 2
            return np.where(turns % 2, 2 * first - values, values) + 2 * pairs * (last - first)
        if self.mode == "line":
            slope = (last - first) / (n - 1)
        else:
            slope = last - at([-2]) if end else at([1]) - first
        return at([end]) + (indices - end) * slope


def around_level(x: Array, mode: str, precision: DType) -> Extension:
    dtype = in_precision(x.dtype, precision)
    levels = np.empty(with_length(x.shape, x.ndim - 1, 1), dtype)
    with noting_overflow():
        for index in blocks(x.shape[:-1], _PIECE // x.shape[-1]):
            signals = np.ascontiguousarray(as_type(x[index], dtype))
            levels[index] = LEVELS[mode](signals, axis=-1, keepdims=True)
    return Extension(mode, levels)

"""A filter, and the forms of it that each method reads."""

import math
from typing import NamedTuple

import numpy as np

from sipblas._call._convert import as_type, converted
from sipblas._call._dtypes import Array, DType, in_precision, is_real
from sipblas._call._slices import block_of


class Taps(NamedTuple):
    """`h` has the signals' rank, and its taps along the last axis. The rest may be broadcast."""

    h: Array
    # The sums are in this real type, or in its complex one.
    precision: DType
    up: int = 1
    down: int = 1
    conj: bool = False
    # Whether errors must stay local, by the names of SciPy's methods.
    method: str = "direct"

    @property
    def length(self) -> int:
        return int(self.h.shape[-1])

    @property
    def depth(self) -> int:
        """How many samples one output meets."""
        return -(-self.length // self.up)

    @property
    def keeps_rate(self) -> bool:
        return self.up == self.down == 1

    def of_signals(self, index: tuple[slice, ...]) -> "Taps":
        return self._replace(h=block_of(self.h, index))

    def values(self) -> Array:
        """Real taps stay real, as they cost half as much."""
        dtype = in_precision(self.h.dtype, self.precision)
        if not self.conj or is_real(dtype):
            return as_type(self.h, dtype)
        values = converted(self.h, dtype)
        return np.conjugate(values, out=values)

    def phases(self) -> Array:
        """Each phase gets a row of taps, oldest sample first. One of zeros stands for any more."""
        values, batch = self.values(), self.h.shape[:-1]
        depth, rows = self.depth, min(self.up, self.length + 1)
        padded = np.zeros((math.prod(batch), depth * rows), values.dtype)
        padded[:, : self.length] = values.reshape(-1, self.length)
        table = padded.reshape(-1, depth, rows)[:, ::-1].swapaxes(1, 2)
        return np.ascontiguousarray(table).reshape(*batch, rows, depth)

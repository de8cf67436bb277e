"""The second half of the block: it holds both projections, and fills the result slab by slab."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sipblas._blocks._workspace import reused
from sipblas._blocks.outer_product import _contract, _tuning
from sipblas._call._dtypes import FLOAT32, Array
from sipblas._call._overflow import noting_overflow
from sipblas._call._slices import blocks
from sipblas._gemm._panels import Packed, padded
from sipblas._machine._threads import default_threads

if TYPE_CHECKING:
    from sipblas._blocks.outer_product._weights import Weights


class Contraction:
    """The result's `rows` and `cols` are computed; all other pairs have no sequence in common.

    The caller fills `left` and `right`, each (residues, c_i, n_seq), and then calls `run` once.
    """

    def __init__(
        self, weights: "Weights", rows: Array, cols: Array, n_seq: int, bfloat16: bool, workers: int
    ) -> None:
        assert weights.c_z is not None
        self._weights, self._rows, self._cols = weights, rows, cols
        self._bfloat16, self._workers = bfloat16, workers
        c_i = weights.c_i
        self._left = Packed(
            len(rows) * c_i, n_seq, right=False, bfloat16=bfloat16, allocate=partial(reused, "left")
        )
        self._right = Packed(
            len(cols) * c_i,
            n_seq,
            right=True,
            bfloat16=bfloat16,
            allocate=partial(reused, "factors"),
        )
        self.left = self._left.matrix.reshape(len(rows), c_i, n_seq)
        self.right = self._right.matrix.reshape(len(cols), c_i, n_seq)
        self._bias = np.zeros(weights.c_z, FLOAT32) if weights.outer_b is None else weights.outer_b
        self._boltz = weights.variant == "boltz"

    def run(
        self,
        out: Array,
        norm_of: Callable[[slice], Array],
        report: Callable[[int], None],
        adds: bool = False,
    ) -> None:
        """norm_of(band) gives the normalisers of rows[band]; report(n) follows n more rows."""
        hidden_cols = np.delete(np.arange(out.shape[1]), self._cols)
        with noting_overflow():
            lone_bias = self._bias * np.float32(_contract.scales(0, self._boltz)[1])
            lone_bias = lone_bias.astype(out.dtype)
        computed = set(self._rows.tolist()) if self.right.size else set()
        done, hides = 0, hidden_cols.size or len(computed) < len(out)
        for stop in self._compute(out, norm_of, adds) if computed else [len(out)]:
            for row in range(done, stop) if hides else ():
                lone = row, hidden_cols if row in computed else slice(None)
                out[lone] = out[lone] + lone_bias if adds else lone_bias
            report(stop - done)
            done = stop

    def _compute(self, out: Array, norm_of: Callable[[slice], Array], adds: bool) -> Iterator[int]:
        """After each slab, yield how many rows of `out` lie before the next."""
        slab_rows, compute = self._folded() if self._folding_is_cheaper() else self._direct()
        band_rows = max(_tuning.BAND_PAIRS // len(self._cols) // slab_rows, 1) * slab_rows
        ends = [*self._rows[slab_rows::slab_rows].tolist(), len(out)]
        for first, end in zip(range(0, len(self._rows), slab_rows), ends, strict=True):
            if first % band_rows == 0:
                band = norm_of(slice(first, first + band_rows))
            slab = slice(first, first + slab_rows)
            norm = band[first % band_rows :][:slab_rows]
            rows = self._rows[slab]
            compute(
                slab, _contract.Pairs(out, rows, self._cols, norm, self._bias, self._boltz, adds)
            )
            yield end

    def _folding_is_cheaper(self) -> bool:
        """Compare the multiply-adds for one right residue, padding included."""
        (n_left, c_i, n_seq), c_z = self.left.shape, len(self._bias)
        c_i_padded, n_seq_padded = (padded(k, self._bfloat16) for k in (c_i, n_seq))
        direct = n_left * c_i * (c_i * n_seq_padded + c_i_padded * c_z)
        folded = (n_left + c_i) * n_seq * c_i_padded * c_z
        scratch = max(n_seq, _tuning.MOST_FOLDED_PANELS * self._left.panel_rows) * c_i_padded * c_z
        fits = n_seq <= _tuning.MOST_FOLDED_SEQUENCES and scratch <= _tuning.MOST_FOLDED_FLOATS
        return folded < direct and fits

    def _direct(self) -> tuple[int, Callable[[slice, _contract.Pairs], None]]:
        c_i, workers = self._weights.c_i, self._workers
        layer = self._weights._output(False, self._bfloat16)
        self._left.pack(workers)
        self._right.pack(workers)

        def compute(slab: slice, pairs: _contract.Pairs) -> None:
            _contract.direct(self._left, slab.start, self._right, layer, c_i, pairs, workers)

        pairs_wanted = _tuning.SLAB_PAIRS_PER_THREAD * (workers or default_threads())
        tile_rows, _ = _contract.direct_tile_shape(self._left, c_i, len(self._bias))
        return _round_up(pairs_wanted / len(self._cols), _tuning.SLAB_TILES * tile_rows), compute

    def _folded(self) -> tuple[int, Callable[[slice, _contract.Pairs], None]]:
        (n_right, c_i, n_seq), bfloat16, workers = self.right.shape, self._bfloat16, self._workers
        layer = self._weights._output(True, bfloat16)
        right = Packed(n_right * n_seq, c_i, right=False, bfloat16=bfloat16)
        right.matrix.reshape(n_right, n_seq, c_i)[...] = self.right.swapaxes(1, 2)
        right.pack(workers)

        def compute(slab: slice, pairs: _contract.Pairs) -> None:
            source, depth = self.left[slab].swapaxes(1, 2), padded(c_i, bfloat16)
            left = Packed(len(source), n_seq * depth, right=False, bfloat16=bfloat16)
            channels = left.matrix.reshape(len(source), n_seq, depth)
            channels[..., :c_i], channels[..., c_i:] = source, 0
            left.pack(workers)
            _contract.folded(left, right, layer, pairs, workers)

        least, most = (ratio * c_i for ratio in _tuning.FOLDED_SLAB_RATIOS)
        rows = max(min(most, _tuning.BAND_PAIRS // n_right), least, _tuning.LEAST_FOLDED_SLAB_ROWS)
        return _round_up(rows, self._left.panel_rows), compute


def _round_up(number: float, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def copy_projection(source: Array, residues: Array, sequences: Array, target: Array) -> None:
    """Copy source[residues][:, :, sequences], in pieces that keep the temporaries small."""
    whole = len(sequences) == source.shape[2]
    with noting_overflow():
        for (piece,) in blocks(residues.shape, _tuning.PIECE_ELEMENTS // max(source[:1].size, 1)):
            part = source[residues[piece]]
            target[piece] = part if whole else part[..., sequences]

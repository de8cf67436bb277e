"""What a mask hides, and its normaliser, a piece at a time: no copy of a whole mask is made."""

import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from sipblas._blocks._arrays import dense, mask_or_ones
from sipblas._blocks.outer_product import _tuning
from sipblas._call._dtypes import FLOAT32, Array, Shape
from sipblas._call._overflow import noting_overflow
from sipblas._call._slices import blocks
from sipblas._gemm import _panels


def checked(mask: Any, core: Shape) -> Array:
    """`core` has the numbers of sequences and of residues."""
    array = mask_or_ones(mask, core)
    if array.shape[-2:] != core:
        lengths = ", ".join(map(str, core))
        raise ValueError(f"mask must have shape (..., {lengths}) to match act, got {array.shape}")
    return array


def _pieces(mask: Array) -> Iterator[tuple[slice, slice, Array]]:
    for down, across in blocks(mask.shape, _tuning.PIECE_ELEMENTS):
        yield down, across, dense(mask[down, across])


def shown(mask: Array) -> tuple[Array, Array]:
    """The sequences and the residues that are not wholly masked."""
    sequences, residues = (np.zeros(length, bool) for length in mask.shape)
    for down, across, piece in _pieces(mask):
        counts = piece != 0
        sequences[down] |= counts.any(axis=1)
        residues[across] |= counts.any(axis=0)
    return np.flatnonzero(sequences), np.flatnonzero(residues)


def checksum(mask: Array) -> int:
    total = 0
    for index in np.ndindex(mask.shape[:-2]):
        for _, _, piece in _pieces(mask[index]):
            total = zlib.crc32(piece.data, total)
    return total


def by_residue(mask: Array, sequences: Array, residues: Array) -> Array:
    """A non-empty part of the mask as contiguous float32, (residues, sequences)."""
    span = mask[sequences[0] : sequences[-1] + 1, residues[0] : residues[-1] + 1]
    has_gaps = span.shape != (len(sequences), len(residues))
    return dense((mask[np.ix_(sequences, residues)] if has_gaps else span).T)


def normaliser(left_mask: Array, right_mask: Array, out: Array, workers: int) -> Array:
    """The kernel computes left_mask @ right_mask.T, as BLAS's threads would spin against ours."""
    left = _panels.Packed.of(left_mask, right=False, bfloat16=False, workers=workers)
    right = _panels.Packed.of(right_mask, right=True, bfloat16=False, workers=workers)
    _panels.product(left, right, out, workers)
    return out


def band_normaliser(
    mask: Array, sequences: Array, rows: Array, cols: Array, workers: int, band: slice
) -> Array:
    """The normaliser between the residues `rows[band]` and `cols`."""
    rows = rows[band]
    norm = np.zeros((len(rows), len(cols)), FLOAT32)
    for (piece,) in blocks(sequences.shape, _tuning.PIECE_ELEMENTS // len(cols)):
        left, right = (by_residue(mask, sequences[piece], residues) for residues in (rows, cols))
        with noting_overflow():
            norm += normaliser(left, right, np.empty_like(norm), workers)
    return norm

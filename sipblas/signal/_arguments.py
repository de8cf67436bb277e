"""Checks that the filters share."""

import math
from typing import Any

import numpy as np

from sipblas._call._arguments import as_array, as_index
from sipblas._call._axes import with_length, with_rank
from sipblas._call._dtypes import Array

# These bound a rate as it is given, and once resample_poly has put its two in their lowest terms.
_LARGEST_GIVEN, LARGEST_FACTOR = 1 << 53, 1 << 22
MOST_TAPS = 1 << 27
# No index into the upsampled signal may pass 64 bits.
_LONGEST = 1 << 61


def as_factor(name: str, value: Any, most: int = LARGEST_FACTOR) -> int:
    # SciPy takes whole floats, and raises ValueError for anything else.
    try:
        is_whole = isinstance(value, float | np.floating) and value.is_integer()
        factor = as_index(name, int(value) if is_whole else value)
    except TypeError as error:
        raise ValueError(str(error)) from None
    if not 1 <= factor <= most:
        raise ValueError(f"{name} must be from 1 to {most}, got {factor}")
    return factor


def lowest_terms(up: Any, down: Any) -> tuple[int, int]:
    up, down = as_factor("up", up, _LARGEST_GIVEN), as_factor("down", down, _LARGEST_GIVEN)
    common, terms = math.gcd(up, down), " in lowest terms"
    return as_factor(f"up{terms}", up // common), as_factor(f"down{terms}", down // common)


def require_few_taps(name: str, count: int) -> None:
    if count > MOST_TAPS:
        raise ValueError(f"{name} must have at most 2**27 taps, got {count}")


def upsampled_length(samples: int, up: int) -> int:
    """It runs from the first sample to the last."""
    if samples * up > _LONGEST:
        raise ValueError(f"up times the length of x must be at most 2**61, got {samples * up}")
    return (samples - 1) * up + 1


def as_taps(name: str, value: Any) -> Array:
    taps = as_array(name, value)
    if taps.ndim != 1 or not taps.size:
        raise ValueError(f"{name} must be a vector of at least one tap, got shape {taps.shape}")
    require_few_taps(name, taps.size)
    return taps


def length_beside(name: str, vectors: Array, x: Array, axis: int) -> int:
    """`vectors` is one vector, or has one for each signal."""
    if vectors.ndim == 1:
        return len(vectors)
    pairs = zip(with_length(vectors.shape, axis, 1), x.shape, strict=False)
    if vectors.ndim != x.ndim or any(n not in (1, full) for n, full in pairs):
        raise ValueError(
            f"{name} must be a vector, or broadcast to the shape of x, {x.shape}, along all axes "
            f"but {axis}, got {vectors.shape}"
        )
    return int(vectors.shape[axis])


def along_last(axis: int, x: Array, *others: Array) -> list[Array]:
    """Return views of one rank with that axis last. Unit axes go, as NumPy limits the rank."""
    units = tuple([i for i, n in enumerate(x.swapaxes(axis, -1).shape[:-1]) if n == 1])
    moved = (
        array.swapaxes(axis, -1) if array.ndim == x.ndim else with_rank(array, x.ndim)
        for array in (x, *others)
    )
    return [array.squeeze(units) for array in moved]

"""Checks that the filters share."""

from typing import Any

from sipblas._call._arguments import as_array, as_index
from sipblas._call._axes import with_length, with_rank
from sipblas._call._convert import converted
from sipblas._call._dtypes import COMPLEX128, FLOAT64, Array, is_real

# So that no index into the upsampled signal passes 64 bits.
_LARGEST_FACTOR, _LONGEST = 1 << 31, 1 << 61


def as_factor(name: str, value: Any) -> int:
    # SciPy takes whole floats.
    factor = as_index(
        name, int(value) if isinstance(value, float) and value.is_integer() else value
    )
    if not 1 <= factor <= _LARGEST_FACTOR:
        raise ValueError(f"{name} must be from 1 to {_LARGEST_FACTOR}, got {factor}")
    return factor


def upsampled_length(samples: int, up: int) -> int:
    """From the first sample to the last."""
    if samples * up > _LONGEST:
        raise ValueError(f"up times the length of x must be at most 2**61, got {samples * up}")
    return (samples - 1) * up + 1


def as_taps(name: str, value: Any) -> Array:
    taps = as_array(name, value)
    if taps.ndim != 1 or not taps.size:
        raise ValueError(f"{name} must be a vector of at least one tap, got shape {taps.shape}")
    return taps


def as_double_taps(name: str, value: Any) -> Array:
    """A copy in double precision. Real taps stay real, as they cost half as much."""
    taps = as_taps(name, value)
    return converted(taps, FLOAT64 if is_real(taps.dtype) else COMPLEX128)


def length_beside(name: str, vectors: Array, x: Array, axis: int) -> int:
    """Of one vector, or of one for each signal."""
    if vectors.ndim == 1:
        return len(vectors)
    pairs = zip(with_length(vectors.shape, axis, 1), x.shape, strict=False)
    if vectors.ndim != x.ndim or any(n not in (1, full) for n, full in pairs):
        raise ValueError(
            f"{name} must be a vector, or broadcast to the shape of x, {x.shape}, along all axes "
            f"but {axis}, got {vectors.shape}"
        )
    return int(vectors.shape[axis])


def outputs_of_convolution(x: Array, h: Array, mode: Any, axis: int) -> tuple[int, int]:
    """The first of the full convolution's outputs that the mode keeps, and their count."""
    n, taps = x.shape[axis], length_beside("h", h, x, axis)
    if not taps:
        raise ValueError(f"h must have at least one tap, got shape {h.shape}")
    ranges = {
        "full": (0, n + taps - 1),
        "same": ((taps - 1) // 2, n),
        "valid": (min(n, taps) - 1, abs(n - taps) + 1),
    }
    if not isinstance(mode, str) or mode not in ranges:
        raise ValueError(f'mode must be "full", "same" or "valid", got {mode!r}')
    return ranges[mode] if n else (0, 0)


def along_last(axis: int, x: Array, *others: Array) -> list[Array]:
    """Views of one rank with that axis last. Batch axes of length 1 go, to leave room for more."""
    units = tuple([i for i, n in enumerate(x.swapaxes(axis, -1).shape[:-1]) if n == 1])
    moved = (
        array.swapaxes(axis, -1) if array.ndim == x.ndim else with_rank(array, x.ndim)
        for array in (x, *others)
    )
    return [array.squeeze(units) for array in moved]

"""The public interpolator."""

from numbers import Integral
from typing import Any

import numpy as np

from sipblas._call._arguments import as_real_array, as_stored, unbroadcast
from sipblas._call._axes import NativeOrder, as_axis, with_length
from sipblas._call._convert import converted, kernels_read, store
from sipblas._call._dtypes import FLOAT32, FLOAT64, Array, in_precision
from sipblas._call._overflow import noting_overflow
from sipblas._call._slices import block_of, blocks, broadcast_index
from sipblas.signal import _design, _loops, _types
from sipblas.signal._arguments import along_last, length_beside, require_few_taps

_MOST_TAPS = 1024
# So many positions are widened to double precision at once, and so many terms summed by NumPy.
_POSITIONS, _TERMS = 1 << 18, 1 << 16


def interpolate(
    x: Any,
    positions: Any,
    *,
    taps: Any = 16,
    axis: int = -1,
    out: Any = None,
    dtype: Any = None,
    workers: int | None = None,
) -> Any:
    """Compute each signal between its samples. Beyond its ends, the end samples are repeated.

    Parameters
    ----------
    x : array_like
    positions : array_like
        Real and finite, in samples: one vector, or an array of the rank of `x` that broadcasts over
        its other axes.
    taps : int or array_like, optional
        The even length, up to 1024, of a sinc under a Kaiser window. Or a real table of shape
        ``(phases + 1, taps)``: a position `p` takes row ``round((p - floor(p)) * phases)``, for the
        samples from ``floor(p) - taps // 2 + 1`` on.
    axis : int, optional
    out, dtype, workers : optional
        As in `sipblas.mul`.

    Returns
    -------
    ndarray or Tensor
        With a sample for each position along `axis`. It is real if `x` is.

    Examples
    --------
    >>> x = np.array([0, 2j, 4], np.complex64)
    >>> sipblas.signal.interpolate(x, [0.5, 1, 7], taps=[[1, 0], [0.5, 0.5], [0, 1]])
    array([0.+1.j, 0.+2.j, 4.+0.j], dtype=complex64)
    """
    array, positions = as_stored("x", x), as_real_array("positions", positions)
    axis = as_axis(axis, array.ndim)
    shape = with_length(array.shape, axis, length_beside("positions", positions, array, axis))
    blends, table = isinstance(taps, Integral), _weights(taps)
    if shape[axis] and not array.shape[axis]:
        raise ValueError(f"x must have a sample along axis {axis}, got shape {array.shape}")
    default = _types.result_type(array.dtype, table.dtype)
    call = _types.bind("interpolate", default, shape, (array, positions), out, dtype, workers, x)
    _require_finite(unbroadcast(positions))
    array, positions, result = along_last(axis, *call.inputs, *call.results)
    if _types.precision_of(call, table) != FLOAT32 or not kernels_read(array):
        _in_numpy(array, positions, table, blends, result)
    elif result.size:
        with NativeOrder(result) as native:
            _in_kernels(array, positions, table, blends, native, call.workers)
    return call.finish()


def _weights(taps: Any) -> Array:
    if isinstance(taps, Integral):
        if int(taps) not in range(2, _MOST_TAPS + 1, 2):
            raise ValueError(f"taps must be even, from 2 to {_MOST_TAPS}, got {taps}")
        return _design.sinc_table(int(taps))
    table = as_real_array("taps", taps)
    if table.ndim != 2 or not table.size:
        raise ValueError(
            f"taps must be an integer or have shape (phases + 1, taps), got {table.shape}"
        )
    require_few_taps("taps", table.size)
    return converted(table, FLOAT64)


def _require_finite(positions: Array) -> None:
    for index in blocks(positions.shape, _TERMS):
        with np.errstate(all="ignore"):
            if not np.isfinite(positions[index].astype(float, copy=False)).all():
                raise ValueError("positions must be finite, got NaN or an infinity")


def _in_kernels(
    x: Array, positions: Array, table: Array, blends: bool, out: Array, workers: int
) -> None:
    rows, taps = table.shape
    pairs = np.zeros((rows, -(-2 * taps // _loops.LANES) * _loops.LANES), FLOAT32)
    store(pairs[:, : 2 * taps], table.repeat(2, 1))
    for index in blocks(positions.shape, _POSITIONS):
        cuts = broadcast_index(positions.shape, index)
        times = positions[index].astype(float, copy=False)
        _loops.interpolate(x[cuts[:-1]], times, pairs, taps, blends, out[cuts], workers)


def _in_numpy(x: Array, positions: Array, table: Array, blends: bool, out: Array) -> None:
    phases, taps = len(table) - 1, table.shape[1]
    for index in blocks(out.shape, _TERMS // taps):
        times = block_of(positions, index).astype(float).clip(-(2.0**52), 2.0**52)
        whole = np.floor(times)
        fraction = (times - whole) * phases
        row = (np.minimum(fraction, phases - 1) if blends else np.rint(fraction)).astype(int)
        weights = table[row]
        if blends:
            weights += (table[row + 1] - weights) * (fraction - row)[..., None]
        picks = whole.astype(int)[..., None] + np.arange(1 - taps // 2, 1 - taps // 2 + taps)
        samples = np.take_along_axis(x[index[:-1]][..., None], picks.clip(0, x.shape[-1] - 1), -2)
        samples = converted(samples, in_precision(x.dtype, FLOAT64))
        with noting_overflow():
            store(out[index], (weights[..., None, :] @ samples[..., None])[..., 0, 0])

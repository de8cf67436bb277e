"""A filter that keeps its state from block to block."""

import os
import threading
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from sipblas._call import _dtypes
from sipblas._call._arguments import as_array, as_index
from sipblas._call._axes import as_axis, with_length
from sipblas._call._convert import converted
from sipblas._call._dtypes import FLOAT32, FLOAT64, Array
from sipblas._call._wrapped import like, unwrapped
from sipblas.signal import _types
from sipblas.signal._arguments import along_last, as_factor, as_taps, upsampled_length
from sipblas.signal._fir import fir
from sipblas.signal._taps import Taps

# Format 2 had no number, and was the attributes by their names.
_PICKLE_FORMAT = 3

# A forked child would wait for ever for a lock that another thread held, so it gets new ones.
_locks: WeakKeyDictionary["Filter", Any] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_locks.clear)


class _Stream(NamedTuple):
    """It is replaced whole, so a call that fails leaves it as it was."""

    # The last samples, with the axis last.
    history: Array
    # The next output lies so many upsampled steps after the start of the next block.
    time: int
    # A block of no samples, like the last result.
    nothing: Any


class Filter:
    """Filter and resample a stream, block by block.

    The results of the calls, followed by that of `flush`, are the pieces of one `upfirdn` of the
    whole stream. Blocks may have any length. A filter serves one stream, and calls from several
    threads take turns.

    Parameters
    ----------
    h, up, down, axis
        As in `upfirdn`. The taps are copied.

    Examples
    --------
    >>> decimator = sipblas.signal.Filter([1, 2, 3, 4], down=3)
    >>> x = np.arange(1, 11, dtype=np.float32)
    >>> [y.tolist() for y in (decimator(x[:4]), decimator(x[4:]), decimator.flush())]
    [[1.0, 20.0], [50.0, 80.0], [40.0]]
    """

    def __init__(self, h: Any, up: int = 1, down: int = 1, *, axis: int = -1) -> None:
        self._h = as_taps("h", h).copy()
        self._up, self._down = as_factor("up", up), as_factor("down", down)
        self._axis = as_index("axis", axis)
        self._stream: _Stream | None = None

    def __getstate__(self) -> tuple[Any, ...]:
        stream = self._stream and tuple(self._stream)
        return _PICKLE_FORMAT, self._h, self._up, self._down, self._axis, stream

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            stream = [state[name] for name in ("_history", "_time", "_nothing")]
            settings = (state[name] for name in ("_h", "_up", "_down", "_axis"))
            state = 2, *settings, None if stream[0] is None else stream
        if state[0] > _PICKLE_FORMAT:
            raise ValueError(f"this filter is in format {state[0]}, from a later sipblas")
        _, self._h, self._up, self._down, self._axis, stream = state
        self._stream = stream and _Stream(*stream)

    def __call__(
        self, x: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None
    ) -> Any:
        """Take the next block, and return the outputs that no later sample affects.

        The other axes of `x` are those of the earlier blocks. The result is real if the taps are,
        and all blocks so far. It and the other arguments are otherwise as in `upfirdn`.
        """
        with self._lock():
            reach = min(len(self._h), self._up)
            result, self._stream = self._advance(x, reach, out, dtype, workers)
        return result

    def flush(self, *, out: Any = None, dtype: Any = None, workers: int | None = None) -> Any:
        """End the stream: return the filter's tail, and be ready for a new one.

        The arguments are as in a call, but by default the type is that of the last result.
        """
        with self._lock():
            if self._stream:
                nothing, reach = self._stream.nothing, len(self._h)
                dtype = unwrapped(nothing).dtype if dtype is None and out is None else dtype
            else:
                nothing, reach = np.zeros((0,) * (max(self._axis, ~self._axis) + 1), FLOAT32), 0
            result, _ = self._advance(nothing, reach, out, dtype, workers)
            self._stream = None
        return result

    def _lock(self) -> Any:
        return _locks.get(self) or _locks.setdefault(self, threading.RLock())

    def _advance(
        self, given: Any, reach: int, out: Any, dtype: Any, workers: Any
    ) -> tuple[Any, _Stream]:
        """Compute the outputs that are less than `reach` steps after the block's last sample."""
        x, up, down = as_array("x", unwrapped(given)), self._up, self._down
        axis = as_axis(self._axis, x.ndim)
        shape, default = with_length(x.shape, axis, 0), _types.result_type(x.dtype, self._h.dtype)
        history, time, nothing = self._stream or (None, 0, None)
        if nothing is not None and shape != tuple(nothing.shape):
            raise ValueError(
                f"x must have the shape of the earlier blocks, {tuple(nothing.shape)}, "
                f"along all axes but {axis}, got {x.shape}"
            )
        if history is not None and not _dtypes.is_real(history.dtype):
            default = _dtypes.promote(default)
        count = max(-((time + 1 - upsampled_length(x.shape[axis], up) - reach) // down), 0)
        whole = with_length(shape, axis, count)
        call = _types.bind("Filter", default, whole, (x, self._h), out, dtype, workers, given)
        x, h, result = along_last(axis, *call.inputs, *call.results)
        taps = Taps(h, _types.precision_of(call, h), up, down)

        # Only the outputs at the seam need the samples of both blocks in one array.
        depth, exact = taps.depth, FLOAT64 if _dtypes.is_double(x.dtype) else FLOAT32
        seam, seam_time = converted(x[..., :depth], _dtypes.in_precision(x.dtype, exact)), time
        if history is not None:
            seam, seam_time = np.concatenate([history, seam], -1), time + history.shape[-1] * up
        early = min(max(-((time - (depth - 1) * up) // down), 0), count)
        fir(seam, taps, result[..., :early], seam_time, call.workers)
        fir(x, taps, result[..., early:], time + early * down, call.workers)
        returned = call.finish()

        if x.shape[-1] > depth:
            seam = converted(x[..., -depth:], _dtypes.in_precision(seam.dtype, exact))
        nothing = like(returned, np.zeros(shape, _dtypes.native(result.dtype)))
        time += count * down - x.shape[-1] * up
        return returned, _Stream(seam[..., -depth:], time, nothing)

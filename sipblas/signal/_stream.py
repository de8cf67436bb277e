"""A filter that keeps its state from block to block."""

import os
import threading
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from sipblas._call._arguments import as_index
from sipblas._call._dtypes import FLOAT32
from sipblas._call._wrapped import unwrapped
from sipblas.signal._arguments import as_factor, as_taps
from sipblas.signal._steps import Stepper

# Format 2 had no number, and was the attributes by their names.
_PICKLE_FORMAT = 3

# A forked child would wait for ever for a lock that another thread held, so it gets new ones.
_locks: WeakKeyDictionary["Filter", Any] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_locks.clear)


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
        self._stream: tuple[Any, ...] | None = None
        self._stepper = Stepper(self._h, self._up, self._down, self._axis)

    def __getstate__(self) -> tuple[Any, ...]:
        return _PICKLE_FORMAT, self._h, self._up, self._down, self._axis, self._stream

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            stream = [state[name] for name in ("_history", "_time", "_nothing")]
            settings = (state[name] for name in ("_h", "_up", "_down", "_axis"))
            state = 2, *settings, None if stream[0] is None else stream
        if state[0] > _PICKLE_FORMAT:
            raise ValueError(f"this filter is in format {state[0]}, from a later sipblas")
        _, self._h, self._up, self._down, self._axis, stream = state
        self._stream = stream and tuple(stream)
        self._stepper = Stepper(self._h, self._up, self._down, self._axis)

    def __call__(
        self, x: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None
    ) -> Any:
        """Take the next block, and return the outputs that no later sample affects.

        The other axes of `x` are those of the earlier blocks. The result is real if the taps are,
        and all blocks so far. It and the other arguments are otherwise as in `upfirdn`.
        """
        with self._lock():
            reach = min(len(self._h), self._up)
            result, self._stream = self._stepper.advance(
                self._stream, x, reach, out, dtype, workers
            )
        return result

    def flush(self, *, out: Any = None, dtype: Any = None, workers: int | None = None) -> Any:
        """End the stream: return the filter's tail, and be ready for a new one.

        The arguments are as in a call, but by default the type is that of the last result.
        """
        with self._lock():
            if self._stream:
                nothing, reach = self._stream[-1], len(self._h)
                dtype = unwrapped(nothing).dtype if dtype is None and out is None else dtype
            else:
                nothing, reach = np.zeros((0,) * (max(self._axis, ~self._axis) + 1), FLOAT32), 0
            result, _ = self._stepper.advance(self._stream, nothing, reach, out, dtype, workers)
            self._stream = None
        return result

    def _lock(self) -> Any:
        return _locks.get(self) or _locks.setdefault(self, threading.RLock())

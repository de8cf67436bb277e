"""A filter that keeps its state from block to block."""

from typing import Any

import numpy as np

from sipblas._call import _dtypes, _tensors
from sipblas._call._arguments import as_array, as_index
from sipblas._call._axes import as_axis, with_length
from sipblas._call._convert import converted
from sipblas._call._dtypes import COMPLEX64, COMPLEX128, Array
from sipblas._call._signature import Signature
from sipblas.signal._arguments import along_last, as_double_taps, as_factor, upsampled_length
from sipblas.signal._fir import fir

_SIGNATURE = Signature("Filter", "x() -> ()")


class Filter:
    """Filter and resample a stream, block by block.

    The results of the calls, followed by that of `flush`, are the pieces of one `upfirdn` of the
    whole stream. Blocks may have any length. A filter serves one stream, from one thread at a time.

    Parameters
    ----------
    h, up, down, axis
        As in `upfirdn`. The taps are copied.

    Examples
    --------
    >>> decimator = sipblas.signal.Filter([1, 2, 3, 4], down=3)
    >>> x = np.arange(1, 11, dtype=np.complex64)
    >>> [y.real.tolist() for y in (decimator(x[:4]), decimator(x[4:]), decimator.flush())]
    [[1.0, 20.0], [50.0, 80.0], [40.0]]
    """

    def __init__(self, h: Any, up: int = 1, down: int = 1, *, axis: int = -1) -> None:
        self._h = as_double_taps("h", h)
        self._up, self._down = as_factor("up", up), as_factor("down", down)
        self._axis = as_index("axis", axis)
        self._restart()

    def _restart(self) -> None:
        # The last samples, with the axis last; the time of the next output, in the upsampled
        # signal, from the start of the next block; and a block of no samples, like the last result.
        self._history: Array | None = None
        self._time = 0
        self._nothing: Any = np.zeros((0,) * (max(self._axis, ~self._axis) + 1), COMPLEX64)

    def __call__(
        self, x: Any, *, out: Any = None, dtype: Any = None, workers: int | None = None
    ) -> Any:
        """Take the next block, and return the outputs that no later sample affects.

        Parameters
        ----------
        x : array_like
            Its other axes are those of the earlier blocks.
        out, dtype, workers : optional
            As in `sipblas.mul`.

        Returns
        -------
        ndarray or Tensor
        """
        return self._advance(x, min(len(self._h), self._up), out, dtype, workers)

    def flush(self, *, out: Any = None, dtype: Any = None, workers: int | None = None) -> Any:
        """End the stream: return the filter's tail, and be ready for a new one.

        Parameters
        ----------
        out, dtype, workers : optional
            As in `sipblas.mul`. By default the type is that of the last result.

        Returns
        -------
        ndarray or Tensor
        """
        reach = 0 if self._history is None else len(self._h)
        result = self._advance(self._nothing, reach, out, dtype, workers)
        self._restart()
        return result

    def _advance(self, given: Any, reach: int, out: Any, dtype: Any, workers: Any) -> Any:
        """Compute the outputs that are less than `reach` steps after the block's last sample."""
        x, up, down = as_array("x", given), self._up, self._down
        axis = as_axis(self._axis, x.ndim)
        shape = with_length(x.shape, axis, 0)
        if self._history is not None and shape != tuple(self._nothing.shape):
            raise ValueError(
                f"x must have the shape of the earlier blocks, {tuple(self._nothing.shape)}, "
                f"along all axes but {axis}, got {x.shape}"
            )
        count = max(-((self._time + 1 - upsampled_length(x.shape[axis], up) - reach) // down), 0)
        call = _SIGNATURE.bind_to(with_length(shape, axis, count), (x,), out, dtype, workers, given)
        x, h, result = along_last(axis, call.inputs[0], self._h, call.results[0])

        # Only the outputs at the seam need the samples of both blocks in one array.
        depth, exact = (
            -(-len(self._h) // up),
            COMPLEX128 if call.promoted.itemsize > 8 else COMPLEX64,
        )
        history = x[..., :0].astype(exact) if self._history is None else self._history
        seam = np.concatenate([history, converted(x[..., :depth], exact)], -1)
        early = min(max(-((self._time - (depth - 1) * up) // down), 0), count)
        seam_time = self._time + history.shape[-1] * up
        fir(seam, h, result[..., :early], up, down, seam_time, call.wide, call.workers)
        fir(x, h, result[..., early:], up, down, self._time + early * down, call.wide, call.workers)
        returned = call.finish()

        if x.shape[-1] > depth:
            seam = converted(x[..., -depth:], exact)
        self._history = seam[..., -depth:]
        self._time += count * down - x.shape[-1] * up
        self._nothing = np.zeros(shape, _dtypes.native(result.dtype))
        if _tensors.is_tensor(returned):
            self._nothing = _tensors.from_array(self._nothing)
        return returned

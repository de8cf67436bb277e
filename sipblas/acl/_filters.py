"""The public convolution. SiP's has only the mode "same", and a narrow range of sizes."""

from functools import partial
from typing import Any

import numpy as np

from sipblas._call._arguments import as_array
from sipblas._call._dtypes import COMPLEX32, COMPLEX64, Array, is_real, promote_real
from sipblas.acl import _launches, _moves
from sipblas.acl._array import DeviceArray
from sipblas.acl._call import ATLAS_CHIPS, SignalCall
from sipblas.acl._torch_npu import takes_tensors
from sipblas.signal._convolution import kept_outputs
from sipblas.signal._types import result_type, signature_for

_FEWEST_TAPS, _MOST_TAPS = 8, 32
_SHORTEST, _LONGEST = 12, 26208


@takes_tensors
def convolve(
    x: Any,
    h: Any,
    mode: str = "full",
    method: str = "auto",
    *,
    axis: int | None = None,
    out: Any = None,
    dtype: Any = None,
) -> Any:
    """Compute `sipblas.signal.convolve` by direct sums along one axis, on the current device.

    `x`, `out`, `dtype` and the result are as in `fft`, but a device array may also be complex32,
    if `axis` is its last. `h` is one filter of at most 32 real taps, on the host. For complex32
    on the device, float16 must hold them.
    """
    taps, given = as_array("h", h), x if isinstance(x, DeviceArray) else as_array("x", x)
    default = result_type(given.dtype, taps.dtype)
    if dtype is None and out is None and not isinstance(x, DeviceArray):
        dtype = default
    signature = signature_for("convolve", default)
    call = SignalCall("signal.convolve", signature, ATLAS_CHIPS, x, out, dtype, taps)
    axis, offset, shape = kept_outputs(call.x, taps, mode, method, axis)
    is_one_filter = axis is not None and taps.size == taps.shape[min(axis, taps.ndim - 1)]
    call.require(
        is_one_filter and is_real(taps.dtype) and taps.size <= _MOST_TAPS,
        f"h must be one filter of at most {_MOST_TAPS} real taps, "
        f"got shape {taps.shape} and dtype {taps.dtype}",
    )
    call.require_single("h", taps)
    values = taps.astype(np.float32).ravel()
    if isinstance(x, DeviceArray) and x.dtype == COMPLEX32:
        with np.errstate(over="ignore"):
            exact = np.array_equal(values.astype(np.float16), values, equal_nan=True)
        call.require(exact, "h must be exact in float16 beside complex32, so round it first")
    assert axis is not None
    types = {COMPLEX64: COMPLEX64, COMPLEX32: COMPLEX32}
    work = partial(_convolve, values, offset, shape[axis])
    return call.run(work, {axis: call.x.shape[axis]}, shape, types)


def _convolve(taps: Array, offset: int, count: int, x: DeviceArray) -> DeviceArray:
    """`count` outputs of the full convolution along the last axis, from `offset` on."""
    # SiP needs 8 taps. As many zeros at each end leave the centre where it was.
    padding = max(_FEWEST_TAPS - len(taps) + 1, 0) // 2
    h = _moves.constant(np.pad(taps, padding).astype(promote_real(x.dtype)))
    n, offset, centre = x.shape[-1], offset + padding, (h.size - 1) // 2
    if (offset, count) == (centre, n) and _SHORTEST <= n <= _LONGEST:
        return _launches.convolve(x, h)

    # Each frame holds all the samples that `hop` outputs meet, with zeros beyond the signal.
    frames, reach, rows = -(-count // (_LONGEST - h.size + 1)), h.size - 1, x.size // n
    hop = -(-count // frames)
    length = max(hop + reach, _SHORTEST)

    def samples(frame: int) -> _moves.Run:
        row, oldest = frame // frames, frame % frames * hop + offset - reach
        start = max(oldest, 0)
        return frame * length + start - oldest, row * n + start, min(oldest + length, n) - start

    def outputs(frame: int) -> _moves.Run:
        row, first = frame // frames, frame % frames * hop
        return row * count + first, frame * length + reach - centre, min(hop, count - first)

    framed = DeviceArray((rows * frames, length), x.dtype)
    _moves.copy_runs(framed, x, map(samples, range(rows * frames)), True)
    out = DeviceArray((*x.shape[:-1], count), x.dtype)
    return _moves.copy_runs(
        out, _launches.convolve(framed, h), map(outputs, range(rows * frames)), False
    )

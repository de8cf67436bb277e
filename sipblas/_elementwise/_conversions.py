"""The public conversions between types."""

from typing import Any

import numpy as np

from sipblas import _core
from sipblas._call import _dtypes
from sipblas._call._arguments import as_array

_SAMPLE_TYPES = frozenset(map(_dtypes.native, _core.PAIR_FORMATS))
# An object of its own, so that the default can give way to `out` and a caller's complex32 cannot.
_DEFAULT_TYPE = np.dtype(_dtypes.COMPLEX32, metadata={"default": True})


def cast(
    x: Any, dtype: Any, *, scale: complex = 1, out: Any = None, workers: int | None = None
) -> Any:
    """Convert to another complex type: ``scale * x``, rounded once.

    Parameters
    ----------
    x : array_like
        Complex or real, in either byte order.
    dtype : {complex32, bcomplex32, complex64, complex128}
        The result's type. It may be None if `out` is given.
    scale : complex, optional
        Applied before rounding, so it can bring values into the range of complex32.
    out, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor
        Always a new array, unless it is `out`.

    Examples
    --------
    >>> x = np.array([1e6 + 5e5j], np.complex64)
    >>> complex(sipblas.cast(x, sipblas.complex32, scale=1e-3)[0])
    (1000+500j)
    """
    return _core.cast(x, scale, out, dtype, workers)


def from_iq(
    samples: Any,
    dtype: Any = _DEFAULT_TYPE,
    *,
    scale: complex | None = None,
    out: Any = None,
    workers: int | None = None,
) -> Any:
    """Read interleaved I and Q samples as complex numbers.

    Parameters
    ----------
    samples : array_like, shape (..., 2 * n)
        int8, uint8, int16, float16 or float32, in either byte order. uint8 is centred on 128.
    dtype : {complex32, bcomplex32, complex64, complex128}, optional
        The result's type; by default that of `out`, if it is given. complex32 keeps 11 bits, so
        only complex64 holds every int16.
    scale : complex, optional
        Multiplies the centred samples. The default is SigMF's, which brings integers into
        [-1, 1): 1/128 for 8 bits, 1/32768 for 16, and 1 for floats.
    out, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., n)

    Examples
    --------
    >>> sipblas.from_iq(np.array([16384, -32768], np.int16), np.complex64)
    array([0.5-1.j], dtype=complex64)
    """
    array = as_array("samples", samples)
    shape = array.shape
    if array.dtype not in _core.PAIR_FORMATS:
        _dtypes.checked("the dtype of samples", array.dtype, _SAMPLE_TYPES)
    if not shape or shape[-1] % 2:
        raise ValueError(
            "samples must have shape (..., 2 * n): an even last axis, with I and Q in turn, "
            f"got {shape}"
        )
    if scale is None:
        scale = 1 if array.dtype.kind == "f" else 2.0 ** (1 - 8 * array.itemsize)
    if dtype is None or dtype is _DEFAULT_TYPE:
        dtype = _dtypes.COMPLEX32 if out is None else None
    pairs = array.reshape((*shape[:-1], shape[-1] // 2, 2))
    return _core.from_iq(pairs, scale, out, dtype, workers, samples)

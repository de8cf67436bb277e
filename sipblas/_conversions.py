"""The public conversions between types."""

from typing import Any

import numpy as np

from sipblas import _core, _dtypes
from sipblas._arrays import PAIR_TYPES, SOURCE_TYPES, kernels_read
from sipblas._blocks import run_in_blocks
from sipblas._dtypes import COMPLEX32, COMPLEX64, COMPLEX128, COMPLEX_TYPES, KERNEL_TYPES, Array
from sipblas._machine._threads import resolve_workers
from sipblas._operands import Operands, Result, as_array, as_scalar, require_ndim
from sipblas._products import scale_in_place

_SAMPLE_TYPES = frozenset(map(_dtypes.native, PAIR_TYPES))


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
    if workers is None and (plain := _core.scale_if_plain(scale, x, out, dtype, False)) is not None:
        return plain
    operands = Operands(x=x)
    [x] = operands.arrays
    factor, workers = as_scalar("scale", scale), resolve_workers(workers)
    result = operands.result(x.shape, out, dtype)
    if x.size == 0:
        return result.finish()
    x = result.protect(x, elementwise=True)

    def in_single(x: Array, out: Array) -> None:
        _core.scale(factor, x, out, workers)

    def in_double(x: Array, out: Array) -> None:
        out[...] = x
        scale_in_place(out, factor)

    if operands.precision(result) is COMPLEX128:
        run_in_blocks(in_double, [x], result.array, 0, {COMPLEX128}, COMPLEX128)
    elif x.dtype in SOURCE_TYPES and kernels_read(result.array):
        in_single(x, result.array)
    else:
        run_in_blocks(in_single, [x], result.array, 0, KERNEL_TYPES, COMPLEX64)
    return result.finish()


def from_iq(
    samples: Any,
    dtype: Any = COMPLEX32,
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
    if scale is None:
        scale = 1 if array.dtype.kind == "f" else 2.0 ** (1 - 8 * array.itemsize)
    if dtype is COMPLEX32 and out is not None:
        dtype = None
    if workers is None:
        plain = _core.scale_if_plain(scale, samples, out, dtype, True)
        if plain is not None:
            return plain
    _dtypes.checked("the dtype of samples", array.dtype, _SAMPLE_TYPES)
    require_ndim("samples", array, "2 * n")
    if array.shape[-1] % 2:
        raise ValueError(f"samples must have an even last axis, I and Q in turn, got {array.shape}")
    factor, workers = as_scalar("scale", scale), resolve_workers(workers)
    shape = (*array.shape[:-1], array.shape[-1] // 2)
    result = Result(shape, out, dtype, COMPLEX32, COMPLEX_TYPES, samples)
    if array.size == 0:
        return result.finish()
    pairs, target = result.protect(array).reshape(*shape, 2), result.array

    def convert(pairs: Array, out: Array) -> None:
        pairs = np.ascontiguousarray(pairs)
        if out.dtype == COMPLEX128:
            out[...] = (pairs.astype(float) - 128 * (pairs.dtype.kind == "u")).view(COMPLEX128)
            scale_in_place(out, factor)
        else:
            _core.scale(factor, pairs[..., 0], out[..., 0], workers, pairs=True)

    if pairs.strides[-1] == pairs.itemsize and kernels_read(target):
        _core.scale(factor, pairs[..., 0], target, workers, pairs=True)
    else:
        precision = COMPLEX128 if target.itemsize > 8 else COMPLEX64
        accepted = PAIR_TYPES | COMPLEX_TYPES
        run_in_blocks(convert, [pairs], target[..., None], 1, accepted, precision)
    return result.finish()

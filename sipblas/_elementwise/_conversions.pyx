"""The public conversions between types."""

import numpy as np

cimport numpy as cnp

from sipblas._call._arguments cimport as_array, as_scalar
from sipblas._call._arrays cimport view_at
from sipblas._call._operands cimport MAX_AXES, Operands
from sipblas._call._signature cimport Call, Signature
from sipblas._core cimport SCALE, Operation, apply, convert_pairs
from sipblas.kernels.common.types cimport Size

from sipblas import _core
from sipblas._call import _dtypes

cnp.import_array()

cdef dict PAIR_FORMATS = _core.PAIR_FORMATS
cdef Signature CAST = Signature("cast", "in_place x() -> ()")
cdef Signature FROM_IQ = Signature("from_iq", "real samples(parts) -> ()")
# An object of its own, so that the default can give way to `out` and a caller's complex32 cannot.
cdef object DEFAULT_TYPE = np.dtype(_dtypes.COMPLEX32, metadata={"default": True})


def cast(x, dtype, *, scale=1, out=None, workers=None):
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
    cdef Operands o
    cdef Call call = CAST.start(&o, (x,), out, dtype, workers)
    apply(&o, Operation(SCALE, as_scalar("scale", scale)))
    return call.finish()


def from_iq(samples, dtype=DEFAULT_TYPE, *, scale=None, out=None, workers=None):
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
    cdef cnp.ndarray array = as_array("samples", samples)
    if array.descr not in PAIR_FORMATS:
        _dtypes.checked("the dtype of samples", array.descr,
                        frozenset(map(_dtypes.native, PAIR_FORMATS)))
    cdef double complex factor = 1
    if scale is not None:
        factor = as_scalar("scale", scale)
    elif cnp.PyArray_ISINTEGER(array):
        factor = 2.0 / (1 << 8 * cnp.PyArray_ITEMSIZE(array))
    if dtype is None or dtype is DEFAULT_TYPE:
        dtype = _dtypes.COMPLEX32 if out is None else None
    cdef Operands o
    cdef Call call = FROM_IQ.start(&o, (in_pairs(array),), out, dtype, workers, 0, -1, samples)
    convert_pairs(&o, factor)
    return call.finish()


cdef cnp.ndarray in_pairs(cnp.ndarray samples):
    """A view with one more axis, for I and Q. It is valid for as long as `samples` is."""
    cdef Size[MAX_AXES] shape, strides
    cdef int axis, last = samples.ndim - 1
    if last < 0 or samples.shape[last] % 2:
        raise ValueError(
            "samples must have shape (..., 2 * n): an even last axis, with I and Q in turn, "
            f"got {np.shape(samples)}"
        )
    for axis in range(samples.ndim):
        shape[axis], strides[axis] = samples.shape[axis], samples.strides[axis]
    shape[last], shape[last + 1] = shape[last] // 2, 2
    strides[last], strides[last + 1] = 2 * strides[last], strides[last]
    return view_at(samples.data, samples.descr, last + 2, shape, strides)

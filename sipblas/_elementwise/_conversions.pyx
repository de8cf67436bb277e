"""The public conversions between types."""

import numpy as np

cimport numpy as cnp

from sipblas._call._arguments cimport as_any_array, as_array, as_flag, as_scalar, as_stored
from sipblas._call._arrays cimport view_at
from sipblas._call._operands cimport MAX_AXES, Operands
from sipblas._call._signature cimport Call, Signature
from sipblas._core cimport SCALE, Operation, apply, from_pairs, to_pairs
from sipblas.kernels.common.types cimport Size

from sipblas._call import _dtypes, _tensors

cnp.import_array()

cdef frozenset SAMPLE_TYPES = frozenset(map(np.dtype, "i1 u1 i2 u2 i4 u4 f2 f4 f8".split()))
cdef frozenset READ_TYPES = SAMPLE_TYPES | {_dtypes.BFLOAT16}
cdef Signature CAST = Signature("cast", "in_place x() -> ()", keeps_order=True)
cdef Signature FROM_IQ = Signature("from_iq", "real samples(parts) -> ()", keeps_order=True)
cdef Signature TO_IQ = Signature("to_iq", "x() -> real ()", result_types=SAMPLE_TYPES)
cdef Signature TO_PAIRS = Signature("to_iq", "x() -> real (parts)", result_types=SAMPLE_TYPES)
# The default is an object of its own, so that it can give way to `out` where a choice cannot.
cdef object DEFAULT_SAMPLES = np.dtype(np.int16, metadata={"default": True})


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
    apply(&o, Operation(SCALE, as_scalar("scale", scale), 0))
    return call.finish()


def from_iq(samples, dtype=None, *, frames=None, scale=None, offset=None, out=None, workers=None):
    """Read I and Q samples as complex numbers.

    Parameters
    ----------
    samples : array_like, shape (..., 2 * n) or (..., n, 2)
        Integers of 8, 16 or 32 bits, signed or not, or floats of 16, 32 or 64, in either byte
        order. ``bytes`` are uint8. Each record of two such fields is one number, as is each
        element of a complex array.
    dtype : {complex32, bcomplex32, complex64, complex128}, optional
        The result's type. By default it is that of `out`, or else complex64, or complex128 for
        samples in double precision.
    frames : bool, optional
        Whether the last axis is one frame of I and Q, and so is dropped, as in a WAV file and
        in ``torch.view_as_real``. By default it is if it has length 2 and is not the only axis,
        unless `out` has that axis.
    scale : complex, optional
        Multiplies the centred samples. The default is SigMF's, which brings integers into
        [-1, 1): 1/128 for 8 bits, 1/32768 for 16, 2**-31 for 32, and 1 for floats.
    offset : float or complex, optional
        Subtracted from the samples first: a real one from I and Q alike, a complex one part by
        part. The default is the middle of an unsigned type, such as 128, and otherwise 0.
    out, workers : optional
        As in `mul`.

    Returns
    -------
    ndarray or Tensor, shape (..., n)

    Examples
    --------
    >>> sipblas.from_iq(np.array([16384, -32768], np.int16))
    array([0.5-1.j], dtype=complex64)
    """
    cdef cnp.ndarray array = as_any_array(
        "samples", np.frombuffer(samples, np.uint8) if isinstance(samples, bytes) else samples
    )
    part = part_of_element(array)
    if part is not None:
        array, frames = array[..., None].view(part), True
    if array.descr not in READ_TYPES:
        _dtypes.checked("the dtype of samples", array.descr, READ_TYPES)
    cdef double complex factor = scale_for(array, scale), centre = offset_for(array, offset)
    if dtype is None and out is None:
        dtype = _dtypes.COMPLEX128 if cnp.PyArray_ITEMSIZE(array) == 8 else _dtypes.COMPLEX64
    pairs = array if has_frames(array, frames, out) else in_pairs(array)
    cdef Operands o
    cdef Call call = FROM_IQ.start(&o, (pairs,), out, dtype, workers, 0, -1, samples)
    from_pairs(&o, factor, centre)
    return call.finish()


def to_iq(x, dtype=DEFAULT_SAMPLES, *, frames=False, scale=None, offset=None, out=None,
          workers=None):
    """Write complex numbers as interleaved I and Q samples: the inverse of `from_iq`.

    Samples are rounded to nearest even, and saturate where ``astype`` would wrap. NaN gives the
    offset.

    Parameters
    ----------
    x : array_like, shape (..., n)
    dtype : dtype, optional
        Any type and byte order that `from_iq` reads; by default that of `out`, or else int16.
    frames : bool, optional
        Put I and Q along a new last axis, as a WAV file has them.
    scale, offset, out, workers : optional
        As in `from_iq`: a sample is ``x / scale + offset``.

    Returns
    -------
    ndarray or Tensor, shape (..., 2 * n) or (..., n, 2)

    Examples
    --------
    >>> sipblas.to_iq(np.array([0.5 - 2j], np.complex64))
    array([ 16384, -32768], dtype=int16)
    """
    array = as_stored("x", x)
    if dtype is None or dtype is DEFAULT_SAMPLES:
        dtype = np.int16 if out is None else None
    cdef bint in_frames = as_flag("frames", frames)
    if in_frames:
        shape = (*np.shape(array), 2)
    else:
        array = np.atleast_1d(array)
        shape = (*np.shape(array)[:-1], 2 * np.shape(array)[-1])
    cdef Call call = TO_IQ.bind_to(shape, (array,), out, dtype, workers, x)
    cdef cnp.ndarray samples = call.results[0]
    cdef bint swapped = out is None and not np.dtype(_tensors.numpy_dtype(dtype)).isnative
    if swapped:
        if call.as_tensors:
            raise TypeError(f"dtype must be in native byte order for a tensor, got {dtype}")
        samples = samples.view(dtype)
    cdef double complex factor = scale_for(samples, scale), centre = offset_for(samples, offset)
    if factor == 0 or not np.isfinite([factor, centre]).all():
        raise ValueError(
            f"scale and offset must be finite, and scale not 0, got {scale} and {offset}"
        )
    cdef Operands o
    _arrays = TO_PAIRS.start(&o, tuple(call.inputs), samples if in_frames else in_pairs(samples),
                             None, workers, 0, -1, None, {"parts": 2})
    to_pairs(&o, factor, centre)
    result = call.finish()
    return samples if swapped else result


cdef double complex scale_for(cnp.ndarray samples, scale) except *:
    if scale is not None:
        return as_scalar("scale", scale)
    cdef Size bits = 8 * cnp.PyArray_ITEMSIZE(samples)
    return 2.0 / (<Size>1 << bits) if cnp.PyArray_ISINTEGER(samples) else 1


cdef double complex offset_for(cnp.ndarray samples, offset) except *:
    """The real part is the offset of I, and the imaginary part that of Q."""
    if offset is None:
        return (1 + 1j) / scale_for(samples, None) if cnp.PyArray_ISUNSIGNED(samples) else 0
    cdef double complex value = as_scalar("offset", offset)
    if isinstance(offset, int) or _dtypes.is_real(as_array("offset", offset).descr):
        value.imag = value.real
    return value


cdef object part_of_element(cnp.ndarray samples):
    """The type of I and of Q, if each element holds both."""
    if samples.descr in SAMPLE_TYPES:
        return None
    dtype = _dtypes.native(samples.descr)
    if dtype not in _dtypes.COMPLEX_TYPES:
        return _dtypes.part_type(samples.descr)
    part = _dtypes.promote_real(dtype)
    return part if dtype == samples.descr else part.newbyteorder()


cdef bint has_frames(cnp.ndarray samples, frames, out) except -1:
    cdef bint ends_in_two = samples.ndim > 0 and samples.shape[samples.ndim - 1] == 2
    if frames is None:
        return ends_in_two and samples.ndim > 1 and getattr(out, "ndim", 0) != samples.ndim
    if as_flag("frames", frames) and not ends_in_two:
        raise ValueError(f"samples must have shape (..., 2) for frames, got {np.shape(samples)}")
    return frames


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

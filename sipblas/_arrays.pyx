"""NumPy arrays as the kernels see them."""

import numpy as np

cimport numpy as cnp

from sipblas._kernels cimport BCOMPLEX32, BFLOAT16, COMPLEX32, COMPLEX64, FLOAT16, FLOAT32, Size

from sipblas import _dtypes

cnp.import_array()

cdef enum:
    ALIGNMENT = 64
    # Smaller results are not worth the time that aligning them takes.
    ALIGNED_FROM = 4096

cdef dict formats = {
    _dtypes.COMPLEX64: COMPLEX64,
    _dtypes.COMPLEX32: COMPLEX32,
    _dtypes.BCOMPLEX32: BCOMPLEX32,
    _dtypes.FLOAT32: FLOAT32,
    _dtypes.FLOAT16: FLOAT16,
    _dtypes.BFLOAT16: BFLOAT16,
}


cdef int format_of(cnp.ndarray array) except -2:
    """The kernels' name for the array's type, or -1 if they cannot read it."""
    return formats.get(array.descr, -1)


def kernels_read(*arrays):
    for array in arrays:
        if format_of(array) < 0:
            return False
    return True


cpdef cnp.ndarray empty(tuple shape, cnp.dtype dtype):
    """Like numpy.empty, but aligned to a cache line when large."""
    size = dtype.itemsize
    for length in shape:
        size *= length
    if size < ALIGNED_FROM:
        return np.empty(shape, dtype)
    if size >> 62:
        raise MemoryError(f"cannot allocate {size} bytes for an array of shape {shape}")
    cdef cnp.ndarray memory = np.empty(size + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, -<Size>memory.data & (ALIGNMENT - 1))

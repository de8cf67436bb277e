"""Large products, by SciPy's BLAS and without the GIL. Imported on first use, as SciPy is slow."""

import numpy as np

cimport numpy as cnp
from libc.limits cimport INT_MAX
from scipy.linalg.cython_blas cimport cgemm, zgemm

from sipblas._arrays cimport stride_from_end
from sipblas._kernels cimport Size
from sipblas._walk cimport Tile, Walk, count_tiles, locate, start_walk

cnp.import_array()


cdef int row_pitch(cnp.ndarray array) noexcept:
    """Elements from row to row, or 0 if BLAS cannot read the matrices as rows."""
    cdef Size rows = array.shape[array.ndim - 2], cols = array.shape[array.ndim - 1]
    cdef Size item = cnp.PyArray_ITEMSIZE(array)
    cdef Size stride = stride_from_end(array, -2) if rows > 1 else item * cols
    if not cnp.PyArray_ISALIGNED(array) or (cols > 1 and stride_from_end(array, -1) != item):
        return 0
    return stride // item if stride % item == 0 and cols <= stride // item <= INT_MAX else 0


cdef tuple for_blas(cnp.ndarray array, bint conj):
    """The array, or a copy if it must be, with BLAS's operation code and leading dimension."""
    if row_pitch(array.mT) and (conj or not row_pitch(array)):
        return array, ord("C" if conj else "T"), row_pitch(array.mT)
    if conj:
        array = np.conjugate(array, order="C")
    elif not row_pitch(array):
        array = array.copy()
    return array, ord("N"), row_pitch(array)


def matmul(cnp.ndarray a, cnp.ndarray b, cnp.ndarray out, bint conj_a, bint conj_b):
    """out = a @ b, all complex64 or all complex128, with no empty axis."""
    if max((<object>a).shape[-2:] + (<object>b).shape[-1:]) > INT_MAX:
        np.matmul(a.conj() if conj_a else a, b.conj() if conj_b else b, out=out)
        return
    cdef cnp.ndarray result = out if row_pitch(out) else np.empty_like(out, order="C")
    cdef int m = out.shape[out.ndim - 2], n = out.shape[out.ndim - 1], k = a.shape[a.ndim - 1]
    cdef int a_pitch, b_pitch, result_pitch = row_pitch(result)
    cdef char a_code, b_code
    a, a_code, a_pitch = for_blas(a, conj_a)
    b, b_code, b_pitch = for_blas(b, conj_b)

    cdef Walk walk
    cdef Tile tile
    cdef float complex one = 1, zero = 0
    cdef double complex wide_one = 1, wide_zero = 0
    cdef bint single = cnp.PyArray_TYPE(out) == cnp.NPY_COMPLEX64
    start_walk(&walk, (result, a, b), 2)
    cdef Size index, count = count_tiles(&walk)
    with nogil:
        for index in range(count):
            tile = locate(&walk, index)
            # BLAS reads columns, so it is asked for the transpose: b.T @ a.T.
            if single:
                cgemm(&b_code, &a_code, &n, &m, &k, &one, <float complex *>tile.data[2], &b_pitch,
                      <float complex *>tile.data[1], &a_pitch, &zero,
                      <float complex *>tile.data[0], &result_pitch)
            else:
                zgemm(&b_code, &a_code, &n, &m, &k, &wide_one, <double complex *>tile.data[2],
                      &b_pitch, <double complex *>tile.data[1], &a_pitch, &wide_zero,
                      <double complex *>tile.data[0], &result_pitch)
    if result is not out:
        out[...] = result

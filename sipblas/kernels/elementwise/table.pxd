from sipblas.kernels.common.types cimport Run, Scalar, Size


cdef extern from "kernels/elementwise/table.h" namespace "sipblas::elementwise" nogil:
    cppclass Table:
        void mul(const Run *x, const Run *y, const Run *out, Size n, bint conj, bint stream) const
        void mul_rows(const Run *x, const Run *y, const Run *out, Size, Size n, bint conj) const
        void axpy(Scalar, const Run *x, const Run *y, const Run *out, Size n, bint stream) const
        void abs2(const Run *x, const Run *out, Size n) const

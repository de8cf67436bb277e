from sipblas.kernels.common.types cimport Run, Scalar, Size, View


cdef extern from "kernels/elementwise/table.h" namespace "sipblas::elementwise" nogil:
    const Size MOST_SUMS

    struct Converter:
        Scalar gain, offset
        float low, high

    cppclass Table:
        void mul(const Run *x, const Run *y, const Run *out, Size n, bint conj, bint stream) const
        void mul_rows(const Run *x, const Run *y, const Run *out, Size, Size n, bint conj) const
        void mul_tile(const View *x, const View *y, const View *out, const Size *, bint conj) const
        void axpy(Scalar, const Run *x, const Run *y, const Run *out, Size n, bint stream) const
        void abs2(const Run *x, const Run *out, Size n) const
        void angle(const Run *x, const Run *out, Size n) const
        void centre(const Scalar *offset, const Run *x, char *out, Size n) const
        void quantize(const Converter *, const Run *x, const Run *out, Size n) const
        void add_terms(const View *x, Size sums, Size terms, bint squares, double *to) const
        void store_sums(double *sums, Size count, double divisor, const Run *out) const

from sipblas.kernels.common.types cimport Run, Scalar, Size, View


cdef extern from "kernels/products/table.h" namespace "sipblas" nogil:
    const Size LONGEST_SUM, ENGINE_SIDE

    struct Product:
        View a, b, c, out
        Size count, m, n, k
        Scalar alpha, beta
        bint conj_a, conj_b, by_dots
        int word_format
        Size l1_bytes

    bint streams_rows(Size m, const View *b)

    cppclass Table "sipblas::products::Table":
        Size gemm_scratch(const Product *) const
        void gemm(const Product *, char *scratch) const
        Size row_multiple
        void dot(const Run *x, const Run *y, Size n, float *sums) const

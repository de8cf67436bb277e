# Declarations of kernels/table.h, where they are documented.

from libcpp cimport bool as cpp_bool


cdef extern from "kernels/table.h" namespace "sipblas" nogil:
    ctypedef Py_ssize_t Size

    enum Format:
        COMPLEX64, COMPLEX32, BCOMPLEX32, FLOAT32, FLOAT16, BFLOAT16,
        IQ_INT8, IQ_UINT8, IQ_INT16,
        SWAPPED_IQ_INT16, SWAPPED_COMPLEX64, SWAPPED_COMPLEX32, SWAPPED_BCOMPLEX32

    bint is_complex(int format)
    bint is_real(int format)

    struct View:
        char *data
        Size stride[3]
        int format

    struct Run:
        char *data
        int format
        bint repeats

    struct Scalar:
        float re, im

    const Size LONGEST_SUM

    struct Product:
        View a, b, c, out
        Size count, m, n, k
        Scalar alpha, beta
        bint conj_a, conj_b, by_dots

    enum Method:
        PIVOTING, RIDGE, BY_ROWS

    const Size MAX_PIVOTING_SIDE, MAX_RIDGE_SIDE, MAX_ROW_SIDE
    const float SINGLE_CANCELLATION, SINGLE_GROWTH
    float probe_margin(float uncertainty)
    Scalar probe_element(Size i)

    struct Systems:
        View a, b, reg, out
        cpp_bool *doubted
        Size doubted_stride, count, m, n, k
        int method
        float uncertainty

    struct Rows:
        char *data
        Size stride
        int format

    struct Panels:
        char *data
        Size stride
        Size count

    cppclass RealGemm:
        Size left_rows, right_rows, block_depth, block_bytes
        void pack_left(Rows, Size rows, Size k, Panels) const
        void pack_right(Rows, Size rows, Size k, Panels) const
        void multiply(Panels, Panels, Size blocks, float *out, Size pitch) const

    cppclass Kernels:
        Size lanes
        void copy(const View *to, const View *source, const Size *size, bint conj) const
        void mul(const Run *x, const Run *y, const Run *out, Size n, bint conj, bint stream) const
        void mul_rows(const Run *x, const Run *y, const Run *out, Size, Size n, bint conj) const
        void axpy(Scalar, const Run *x, const Run *y, const Run *out, Size n, bint stream) const
        void dot(const Run *x, const Run *y, Size n, float *sums) const
        Size solve_scratch(const Systems *) const
        void solve(const Systems *, char *scratch) const
        Size gemm_scratch(const Product *) const
        void gemm(const Product *, char *scratch) const
        RealGemm float32_gemm, bfloat16_gemm
        void read_activations(const char *, int format, Size n, bint normalize, float *to) const
        void write_projection(const float *, Size pitch, Size sequences, Size channels,
                              const float *bias, const float *mask, Rows to) const
        void write_pair(const float *sums, float scale, const float *bias, float bias_scale,
                        Size channels, char *to, int format) const
        double spin(Size rounds, bint bfloat16) const

    struct Tier:
        const char *name
        const Kernels *kernels

    enum:
        MAX_TIERS

    int runnable_tiers(Tier *)
    bint streaming_pays()


cdef inline Size ceil_div(Size a, Size b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Size round_up(Size a, Size b) noexcept nogil:
    return ceil_div(a, b) * b

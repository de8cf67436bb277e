# Declarations of types.h, where they are documented.

cdef extern from "kernels/common/types.h" namespace "sipblas" nogil:
    ctypedef Py_ssize_t Size

    enum Format:
        COMPLEX64, COMPLEX32, BCOMPLEX32, FLOAT32, FLOAT16, BFLOAT16,
        SWAPPED_FLOAT32, SWAPPED_FLOAT16, SWAPPED_BFLOAT16,
        SWAPPED_COMPLEX64, SWAPPED_COMPLEX32, SWAPPED_BCOMPLEX32,
        IQ_INT8, IQ_UINT8, IQ_INT16, SWAPPED_IQ_INT16,
        COMPLEX128, FLOAT64, OTHER_FORMAT

    bint is_complex(int format)
    bint is_real(int format)
    bint is_readable(int format)
    Size element_bytes(int format)

    struct View:
        char *data
        Size stride[3]
        int format

    struct Run:
        char *data
        int format
        Size step

    struct Rows:
        char *data
        Size stride
        int format

    struct Scalar:
        float re, im

    struct Caches:
        Size l1, l2


cdef inline Size ceil_div(Size a, Size b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Size round_up(Size a, Size b) noexcept nogil:
    return ceil_div(a, b) * b

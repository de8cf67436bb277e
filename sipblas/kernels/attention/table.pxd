from sipblas.kernels.common.types cimport Size

ctypedef void (*HeadKernel)(const Head *head) noexcept nogil

cdef extern from "kernels/attention/table.h" namespace "sipblas::attention" nogil:
    enum:
        HEAD_STEP

    struct Head:
        float *queries
        float scale
        const float *keys
        const float *values
        const float *bias
        const Size *indices
        const float *offsets
        Size query_count, key_count, width
        float *out
        char *scratch
        float *softmax

    cppclass Kernels:
        Size scratch(Size width) const
        HeadKernel attend, average

    cppclass Table:
        Kernels float32, bfloat16
        Size query_block

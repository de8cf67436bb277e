from libcpp cimport bool as cpp_bool

from sipblas.kernels.common.types cimport Caches, Rows, Size


cdef extern from "kernels/gemm/table.h" namespace "sipblas" nogil:
    struct Panels:
        char *data
        Size stride, count

    struct Factors:
        Panels panels
        Size first, count

    struct Sources:
        const char **rows
        Size count, bytes

    struct Gemm:
        Factors left, right
        Size k
        cpp_bool (*pack)(void *context, Size first, Size rows, Panels to) noexcept nogil
        Size pack_unit
        void (*epilogue)(void *context, float *sums, Size pitch) noexcept nogil
        void *context
        Caches caches
        Sources sources

    Size block_bytes(Caches)

    cppclass Engine:
        Size mr, nr, kr, kr_bytes
        void pack_left(Rows, Size rows, Size k, Panels) const
        void pack_right(Rows, Size rows, Size k, Panels) const
        Size scratch(const Gemm *) const
        void multiply(const Gemm *, char *scratch) const

    cppclass Table "sipblas::gemm::Table":
        Engine float32, bfloat16

from libcpp cimport bool as cpp_bool

from sipblas.kernels.common.types cimport Size, View


cdef extern from "kernels/linalg/table.h" namespace "sipblas" nogil:
    enum Method:
        REGULARIZE, LANES_SQUARE, LANES_RIDGE, BY_ROWS, BLOCKED, BLOCKED_DOUBLE

    const Size MAX_LANES_SQUARE, MAX_LANES_RIDGE, MAX_BY_ROWS

    enum Status:
        SOLVED, DOUBTFUL, SINGULAR

    struct Subtraction:
        bint in_double
        Size m, n, k
        const void *a
        const void *b
        void *c
        Size lda, ldb, ldc

    struct Systems:
        View a, b, reg, out
        char *status
        Size status_stride, count, m, n, k
        int method
        bint is_retry, is_hard
        Size gram_depth, l1_bytes
        void (*subtract)(const Subtraction *) noexcept nogil
        cpp_bool (*carry_on)() noexcept nogil

    cppclass Table "sipblas::linalg::Table":
        Size solve_scratch(const Systems *) const
        void solve(const Systems *, char *scratch) const

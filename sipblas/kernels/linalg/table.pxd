from libcpp cimport bool as cpp_bool

from sipblas.kernels.common.types cimport Size, View


cdef extern from "kernels/linalg/table.h" namespace "sipblas::linalg" nogil:
    enum Operation:
        SOLVE, SOLVE_TRIANGULAR, RIDGE, CHOLESKY, EIGH, QR, SVD, PINV, LMMSE, OPERATIONS

    enum Input:
        MATRIX, RIGHT_SIDES, DAMPING, NOISE_COV, INPUTS

    enum Method:
        IN_LANES, IN_DOUBLE, BLOCKED, BY_ROWS, REGULARIZE, METHODS

    const Size LONGEST_SIDE, LONGEST_RIDGE_SIDE, LONGEST_BY_ROWS

    enum Status:
        SOLVED, DOUBTFUL, SINGULAR

    struct Stack:
        View view
        Size rows, cols
        const char *next

    enum Kept:
        NOTHING, COVARIANCE, ALL_BUT_RIGHT_SIDES

    struct Lapack:
        void (*enter)() noexcept nogil
        void (*leave)() noexcept nogil
        (void *)[2] gemm
        (void *)[2][2] trsv, trsm
        (void *) zpotrf, zheevd, zgeqrf, zungqr, zgesdd

    struct Batch:
        Stack results[3]
        Stack inputs[4]
        char *status
        Size status_stride, count
        int operation, method, kept
        bint lower, conj, whitens_y, is_retry, is_hard
        Size gram_depth, l1_bytes
        const Lapack *lapack
        cpp_bool (*carry_on)() noexcept nogil

    cppclass Kernel:
        Size scratch(const Batch *) const
        void run(const Batch *, char *scratch) const

    cppclass Table:
        const Kernel **kernels

from sipblas.kernels.common.types cimport Size, View


cdef extern from "kernels/factor/table.h" namespace "sipblas::factor" nogil:
    enum Operation:
        CHOLESKY, SOLVE_TRIANGULAR, EIGH, QR, SVD, PINV, LMMSE

    const Size LONGEST_SIDE, MOST_ELEMENTS, MOST_SOLVED

    struct Stack:
        View view
        Size rows, cols
        const char *next

    enum Kept:
        NOTHING, COVARIANCE, ALL_BUT_RIGHT_SIDES

    struct Batch:
        int operation
        Stack results[3]
        Stack inputs[4]
        char *status
        Size status_stride, count
        bint lower, conj, whitens_y
        int kept

    cppclass Table:
        Size scratch(const Batch *) const
        void run(const Batch *, char *scratch) const

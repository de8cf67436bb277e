from libc.stdint cimport int32_t

from sipblas.kernels.common.types cimport Size, View


cdef extern from "kernels/fft/table.h" namespace "sipblas::fft" nogil:
    enum:
        LARGEST_RADIX
        STEPS

    struct Pass:
        Size radix
        const float *roots
        const float *twiddles

    struct Passes:
        Size n, count
        Pass *each
        const int32_t *order

    struct Plan:
        Size n
        Passes first, second
        const float *twiddles
        const double *roots

    struct End:
        View view
        Size length
        const float *window
        Size real[2]

    struct Transform:
        const Plan *plan
        End input "in", out
        float scale
        bint inverse
        const float *spectrum

    cppclass Table:
        Size scratch(const Transform *) const
        void transform(const Transform *, Size count, char *scratch) const
        Size shared_bytes(const Transform *, Size count) const
        Size step_scratch(const Transform *) const
        Size tasks(const Transform *, Size count, int step) const
        void run_task(const Transform *, Size count, int step, Size task, char *shared,
                      char *scratch) const

from sipblas.kernels.common.types cimport Rows, Run, Scalar, Size, View


cdef extern from "kernels/filter/table.h" namespace "sipblas::filter" nogil:
    struct Signal:
        View view
        Size length, hop

    struct Polyphase:
        Signal x, out
        const float *taps
        Size phases, depth
        bint complex_taps
        Size up, down, offset
        Size first, count, lanes

    struct Interpolation:
        Run x, positions, out
        Size length, count
        const float *table
        Size phases, taps, pitch
        bint blends

    struct Recursion:
        View x, out
        Size signals, parts, length
        const double *sections
        Size count
        char *state
        Size state_stride

    cppclass Table:
        Size lanes
        Size chunk(const Polyphase *) const
        Size scratch(const Polyphase *) const
        void polyphase(const Polyphase *, char *scratch) const
        Scalar sample(const Run *x, Size index) const
        void interpolate(const Interpolation *, char *scratch) const
        Size recursion_scratch(Size sections) const
        void recurse(const Recursion *, char *scratch) const
        void taper(const Rows *x, Size rows, Size n, const float *window, bint centres,
                   const Rows *out) const
        void untangle(const Rows *z, Size rows, Size half, const Scalar *twiddles,
                      const Rows *out) const

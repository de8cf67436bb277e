from sipblas.kernels.common.types cimport Run, Scalar, Size, View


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

    cppclass Table:
        Size lanes
        Size chunk(const Polyphase *) const
        Size scratch(const Polyphase *) const
        void polyphase(const Polyphase *, char *scratch) const
        Scalar sample(const Run *x, Size index) const
        void interpolate(const Interpolation *, char *scratch) const

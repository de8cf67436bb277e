from sipblas.kernels.common.types cimport Size, View


cdef extern from "kernels/common/table.h" namespace "sipblas::common" nogil:
    cppclass Table:
        Size lanes
        void copy(const View *to, const View *source, const Size *size, bint conj) const
        void widen(const float *source, double *to, Size n) const
        void narrow(const double *source, float *to, Size n, bint to_odd) const

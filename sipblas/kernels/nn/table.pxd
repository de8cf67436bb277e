from sipblas.kernels.common.types cimport Rows, Size


cdef extern from "kernels/nn/table.h" namespace "sipblas::nn" nogil:
    cppclass Table:
        void read_activations(const char *, int format, Size n, bint normalize, float *to) const
        void write_projection(const float *, Size pitch, Size sequences, Size channels,
                              const float *bias, const float *mask, Rows to) const
        void write_pair(const float *sums, float scale, const float *bias, float bias_scale,
                        Size channels, char *to, int format) const

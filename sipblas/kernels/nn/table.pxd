from sipblas.kernels.common.types cimport Rows, Size


cdef extern from "kernels/nn/table.h" namespace "sipblas::nn" nogil:
    const float NO_NORM

    enum:
        ROWS_AT_ONCE, ADDS

    struct Sums:
        float *data
        Size pitch
        const float *bias

    enum Activation:
        IDENTITY, RELU, SIGMOID, PRODUCT, AFFINE, SIGMOID_GATE, SILU_GATE

    cppclass Table:
        void read_activations(const char **, Size count, int format, Size n, float epsilon,
                              float *to, Size pitch) const
        void read_transposed(Rows, Size channels, Size positions, float *to, Size pitch) const
        void write_projection(const float *, Size pitch, Size sequences, Size channels,
                              const float *bias, const float *mask, Rows to) const
        void write_pair(const float *sums, float scale, const float *bias, float bias_scale,
                        Size channels, char *to, int format, bint adds) const
        void activate(int kind, Sums values, Sums gates, Size rows, Size width, const float *mask,
                      Rows to) const
        void softmax(float *logits, Size rows, Size width) const

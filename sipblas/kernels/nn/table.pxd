from sipblas.kernels.common.types cimport Rows, Size


cdef extern from "kernels/nn/table.h" namespace "sipblas::nn" nogil:
    const float NO_NORM

    enum:
        ROWS_AT_ONCE, HEAD_STEP

    struct Sums:
        float *data
        Size pitch
        const float *bias

    enum Activation:
        IDENTITY, RELU, AFFINE, SIGMOID_GATE, SILU_GATE

    struct Head:
        const float *queries
        const float *keys
        const float *values
        const float *bias
        const Size *places
        const float *offsets
        Size query_count, key_count, width
        float *out

    cppclass Table:
        void read_activations(const char **, Size count, int format, Size n, float epsilon,
                              float *to, Size pitch) const
        void read_transposed(Rows, Size channels, Size positions, float *to, Size pitch) const
        void write_projection(const float *, Size pitch, Size sequences, Size channels,
                              const float *bias, const float *mask, Rows to) const
        void write_pair(const float *sums, float scale, const float *bias, float bias_scale,
                        Size channels, char *to, int format) const
        void activate(int kind, Sums values, Sums gates, Size rows, Size width, const float *mask,
                      Rows to) const
        Size query_block
        void attend(Head) const

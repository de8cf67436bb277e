// What neural layers do to an operand of the real GEMM as it is packed, and to its sums.
#pragma once

#include "../common/types.h"

namespace sipblas::nn {

// This stands for a layer norm's epsilon where there is no norm.
constexpr float NO_NORM = -1;
constexpr int ROWS_AT_ONCE = 16;

// Rows of a product, `pitch` floats apart, and the bias that they still lack, if any.
struct Sums {
    float *data;
    Size pitch;
    const float *bias;
};

// PRODUCT multiplies by the gates. AFFINE does so too, and only then adds their bias.
enum Activation { IDENTITY, RELU, SIGMOID, PRODUCT, AFFINE, SIGMOID_GATE, SILU_GATE, ACTIVATIONS };
// With this bit in its kind, an activation is added to what is there.
constexpr int ADDS = 8;
static_assert(ACTIVATIONS <= ADDS);

struct Table {
    // Widens up to ROWS_AT_ONCE rows of n numbers, and gives each mean 0 and variance 1 unless
    // epsilon is NO_NORM. It writes whole vectors; without a norm, they end in zeros.
    void (*read_activations)(const char *const *from, Size count, int format, Size n, float epsilon,
                             float *to, Size pitch);
    // to[s][c] = from[c][s]
    void (*read_transposed)(const Rows &from, Size channels, Size positions, float *to, Size pitch);
    // to[c][s] = mask[s] * (from[s][c] + bias[c]), and 0 where mask[s] is 0. Both may be null.
    void (*write_projection)(const float *from, Size pitch, Size sequences, Size channels,
                             const float *bias, const float *mask, const Rows &to);
    // to[z] = scale * sums[z] + bias_scale * bias[z], or to[z] += that. `to` may be `sums`.
    void (*write_pair)(const float *sums, float scale, const float *bias, float bias_scale,
                       Size channels, char *to, int format, bool adds);
    // The first three kinds ignore `gates`. `mask` is as above, and `to` may be either operand.
    void (*activate)(int kind, const Sums &values, const Sums &gates, Size rows, Size width,
                     const float *mask, const Rows &to);
    // Takes the softmax of each column, in place. A row is a whole number of vectors.
    void (*softmax)(float *logits, Size rows, Size width);
};

}  // namespace sipblas::nn

// What neural layers do to an operand of the real GEMM as it is packed, and to its sums.
#pragma once

#include "../common/types.h"

namespace sipblas::nn {

struct Table {
    // Widens n numbers, and with `normalize` gives them mean 0 and variance 1.
    void (*read_activations)(const char *from, int format, Size n, bool normalize, float *to);
    // to[c][s] = mask[s] * (from[s][c] + bias[c]), and 0 where mask[s] is 0. mask may be null.
    void (*write_projection)(const float *from, Size pitch, Size sequences, Size channels,
                             const float *bias, const float *mask, const Rows &to);
    // to[z] = scale * sums[z] + bias_scale * bias[z]. `to` may be `sums`.
    void (*write_pair)(const float *sums, float scale, const float *bias, float bias_scale,
                       Size channels, char *to, int format);
};

}  // namespace sipblas::nn

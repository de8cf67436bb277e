// The exponential, as softmax and sigmoid need it.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

// For x <= 0, within 2 ulp. Results below 2**-126 may be 0, as that of -inf is.
INLINE Vec exp_of_negative(Vec x) {
    // Adding it leaves x / ln 2 rounded in the last bits, with float32's exponent bias.
    constexpr float ROUNDER = 0x1.8p23f + 127;
    // The first part has so few bits that its multiples are exact.
    constexpr float LN2_HIGH = 0.693359375f, LN2_LOW = -2.12194440e-4f;
    x = splat(-88) > x ? splat(-88) : x;
    const Vec shifted = fma(x, splat(1.44269504f), splat(ROUNDER)), n = shifted - ROUNDER;
    const Vec r = fma(n, splat(-LN2_LOW), fma(n, splat(-LN2_HIGH), x));
    // A minimax fit of the relative error for |r| <= ln 2 / 2.
    constexpr float TERMS[] = {0.00836873581f, 0.0416683899f, 0.166665205f, 0.499999934f, 1, 1};
    Vec sum = splat(0.00138145599f);
    UNROLL
    for (float term : TERMS) sum = fma(sum, r, splat(term));
    return sum * Vec(Words(shifted) << 23);
}

}  // namespace
}  // namespace sipblas

// The exponential, as softmax and sigmoid need it.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

// x = exp(x) for x <= 0, within 2 ulp. Results below 2**-126 may be 0, as that of -inf is.
// Each step waits for the one before, so several vectors take each step together.
template <int N>
INLINE void exp_of_negative(Vec (&x)[N]) {
    // Adding it leaves x / ln 2 rounded in the last bits, with float32's exponent bias.
    constexpr float ROUNDER = 0x1.8p23f + 127;
    // The first part has so few bits that its multiples are exact.
    constexpr float LN2_HIGH = 0.693359375f, LN2_LOW = -2.12194440e-4f;
    // A minimax fit of the relative error for |r| <= ln 2 / 2, from the highest power down.
    constexpr float TERMS[] = {
        0.00138145599f, 0.00836873581f, 0.0416683899f, 0.166665205f, 0.499999934f, 1, 1};
    Vec shifted[N], n[N], r[N];
    auto each = [](auto step) __attribute__((always_inline)) {
        UNROLL
        for (int i = 0; i < N; i++) step(i);
    };
    each([&](int i) { x[i] = splat(-88) > x[i] ? splat(-88) : x[i]; });
    each([&](int i) { shifted[i] = fma(x[i], splat(1.44269504f), splat(ROUNDER)); });
    each([&](int i) { n[i] = shifted[i] - ROUNDER; });
    each([&](int i) { r[i] = fma(n[i], splat(-LN2_HIGH), x[i]); });
    each([&](int i) { r[i] = fma(n[i], splat(-LN2_LOW), r[i]), x[i] = splat(TERMS[0]); });
    UNROLL
    for (int term = 1; term < 7; term++)
        each([&](int i) { x[i] = fma(x[i], r[i], splat(TERMS[term])); });
    each([&](int i) { x[i] *= Vec(Words(shifted[i]) << 23); });
}

}  // namespace
}  // namespace sipblas

// The arguments of a run of complex numbers.
#pragma once

#include "abs2.h"

namespace sipblas {
namespace {

// atan2 within 3 ulp, with its values for zeros and infinities.
INLINE Vec angle_of(Vec re, Vec im) {
    // A minimax fit of the relative error of atan on [0, 1], from t**17 down to t**3.
    constexpr float TERMS[] = {0.00292068604f, -0.016367905f, 0.0432118265f, -0.0755221164f,
                               0.106660035f,   -0.142110551f, 0.199937728f,  -0.333331527f};
    constexpr float PI = 3.14159265f;
    const Vec x = absolute(re), y = absolute(im);
    const Mask steep = y > x;
    const Vec t = x == y ? (x == 0 ? x : splat(1)) : (steep ? x : y) / (steep ? y : x);
    Vec sum = splat(TERMS[0]);
    UNROLL
    for (int i = 1; i < 8; i++) sum = fma(sum, t * t, splat(TERMS[i]));
    Vec turn = fma(sum * (t * t), t, t);
    turn = steep ? PI / 2 - turn : turn;
    turn = Integers(re) < 0 ? PI - turn : turn;
    return flip_signs(turn, Vec(Words(im) & 0x80000000));
}

void angle(const Run *x, const Run *out, Size n) { map_to_reals<angle_of>(x, out, n); }

}  // namespace
}  // namespace sipblas

// When a solution in single precision stands. Each lane is judged alone.
#pragma once

#include "complex.h"

namespace sipblas {
namespace {

using Mask = decltype(Vec{} < Vec{});

INLINE bool all_of(Mask mask) { return sum_lanes(mask ? Vec{} : splat(1))[0] == 0; }
INLINE Vec absolute(Vec v) { return Vec(Words(v) & 0x7fffffff); }

INLINE float magnitude(Scalar z) { return __builtin_fabsf(z.re) + __builtin_fabsf(z.im); }

// A pivot must be more than the rounding errors of the terms that made it, and its square must
// neither overflow nor underflow, with room to spare.
INLINE Mask is_sound_pivot(Vec size, Vec terms) {
    return (size > terms * SINGLE_CANCELLATION) & (size > 0x1p-62f) & (size < 0x1p62f);
}

INLINE Mask grew_little(Vec a_size, Vec x_size, Vec b_size) {
    return a_size * x_size * (1 / SINGLE_GROWTH) <= b_size;
}

// Elimination loses the digits of a b that is nearly subnormal, even if the solution is not.
INLINE Mask has_room_below(Vec b_size) { return (b_size == 0) | (b_size > 0x1p-100f); }

}  // namespace
}  // namespace sipblas

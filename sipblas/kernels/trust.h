// When a solution in single precision stands. Each lane is judged alone.
#pragma once

#include "complex.h"

namespace sipblas {
namespace {

using Mask = decltype(Vec{} < Vec{});

INLINE bool all_of(Mask mask) { return sum_lanes(mask ? Vec{} : splat(1))[0] == 0; }
INLINE Vec absolute(Vec v) { return Vec(Words(v) & 0x7fffffff); }

// A pivot must be more than the rounding errors of the terms that made it, and its square must
// neither overflow nor underflow, with room to spare.
INLINE Mask is_sound_pivot(Vec size, Vec terms) {
    return (size > terms * SINGLE_CANCELLATION) & (size > 0x1p-62f) & (size < 0x1p62f);
}

INLINE Mask grew_little(Vec a_size, Vec x_size, Vec b_size) {
    return a_size * x_size * (1 / SINGLE_GROWTH) <= b_size;
}

}  // namespace
}  // namespace sipblas

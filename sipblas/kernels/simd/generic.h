// Any CPU: the compiler's generic vectors, and float16 by integer arithmetic.
#pragma once

#include "portable.h"

namespace sipblas {
namespace {

constexpr int COMPLEX_ACCUMULATORS = 8, COMPLEX_VECTORS = 2;
constexpr int REAL_ROWS = 4, REAL_VECTORS = 2;

INLINE Words extend(Shorts v) { return __builtin_convertvector(v, Words); }
INLINE Shorts truncate(Words v) { return __builtin_convertvector(v, Shorts); }

constexpr uint32_t EXPONENT_GAP = (127 - 15) << 23;
// Floats just above one half are 2**-24 apart, as float16 subnormals are.
constexpr uint32_t ONE_HALF = 0x3f000000;

INLINE Vec from_half(Shorts half) {
    Words bits = extend(half), magnitude = bits & 0x7fff;
    Words normal = (magnitude << 13) + EXPONENT_GAP;
    Words subnormal = Words(Vec(magnitude | ONE_HALF) - 0.5f);
    Words large = magnitude >= 0x7c00 ? normal + EXPONENT_GAP : normal;
    return Vec((magnitude < 0x400 ? subnormal : large) | (bits & 0x8000) << 16);
}

INLINE Shorts to_half(Vec v) {
    Words magnitude = Words(v) & 0x7fffffff;
    Vec size = Vec(magnitude);
    compute_for_flags(size * 0x1.001002p112f);  // overflows where float16 does
    // In a subnormal, the last bit of this product is worth what that of a float16 is.
    const Vec tiny = size < 0x1p-14f ? size : Vec{};
    compute_for_flags(tiny * 0x1p-125f);
    Words half = (magnitude - EXPONENT_GAP + 0xfff + (magnitude >> 13 & 1)) >> 13;
    half = size < 0x1p-14f ? Words(size + 0.5f) - ONE_HALF : half;
    half = size >= 65536.0f ? Words{} + 0x7c00 : half;
    half = size != size ? Words{} + 0x7e00 : half;
    return truncate(half | (Words(v) >> 16 & 0x8000));
}

INLINE Vec fma(Vec a, Vec b, Vec c) { return a * b + c; }
INLINE Vec square_root(Vec v) {
    for (int i = 0; i < LANES; i++) v[i] = __builtin_sqrtf(v[i]);
    return v;
}

}  // namespace
}  // namespace sipblas

#include "broadcast_quad.h"

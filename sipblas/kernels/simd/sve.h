// AArch64 with SVE at a fixed length, and BF16: 32 registers of 8 or 16 floats.
#pragma once

#include <arm_sve.h>

namespace sipblas {
namespace {

constexpr int LANES = __ARM_FEATURE_SVE_BITS / 32;
using Vec = float __attribute__((vector_size(4 * LANES)));
using Words = uint32_t __attribute__((vector_size(4 * LANES)));
// Loads and stores widen and narrow for free, so each keeps a 32-bit lane.
using Shorts = Words;

constexpr int COMPLEX_ACCUMULATORS = 24, COMPLEX_VECTORS = 4;
// A by-lane operand must lie in one of the first eight registers.
constexpr int REAL_ROWS = 6, REAL_VECTORS = 4;

INLINE svbool_t all_lanes() { return svptrue_b8(); }
INLINE svbool_t first_lanes(Size n) { return svwhilelt_b32_s64(0, n); }

INLINE Vec load_floats(const void *from, Size n) {
    return svld1_f32(first_lanes(n), static_cast<const float *>(from));
}
INLINE void store_floats(void *to, Vec v, Size n) {
    svst1_f32(first_lanes(n), static_cast<float *>(to), v);
}
INLINE Shorts load_shorts(const void *from, Size n = LANES) {
    return svld1uh_u32(first_lanes(n), static_cast<const uint16_t *>(from));
}
INLINE void store_shorts(void *to, Shorts v, Size n = LANES) {
    svst1h_u32(first_lanes(n), static_cast<uint16_t *>(to), v);
}

INLINE void stream(void *to, Vec v) { svstnt1_f32(all_lanes(), static_cast<float *>(to), v); }
INLINE void stream(void *to, Shorts v) { store_shorts(to, v); }
INLINE void stream_fence() {}

INLINE Words extend(Shorts v) { return v; }
INLINE Shorts truncate(Words v) { return v; }
INLINE Vec from_half(Shorts v) { return svcvt_f32_f16_x(all_lanes(), svreinterpret_f16_u32(v)); }
INLINE Shorts to_half(Vec v) { return svreinterpret_u32_f16(svcvt_f16_f32_x(all_lanes(), v)); }

INLINE Vec fma(Vec a, Vec b, Vec c) { return svmla_f32_x(all_lanes(), c, a, b); }
INLINE Vec square_root(Vec v) { return svsqrt_f32_x(all_lanes(), v); }
INLINE Vec splat_pair(const void *from) {
    return svreinterpret_f32_f64(svdup_n_f64(read<double>(from)));
}

// The same four floats in every 128 bits.
using Quad = Vec;

INLINE Quad load_quad(const float *from) { return svld1rq_f32(all_lanes(), from); }

template <int Lane>
INLINE Vec fma_lane(Vec a, Quad b, Vec c) {
    return svmla_lane_f32(c, a, b, Lane);
}

#define SIPBLAS_FACTOR_IN_REGISTER
using Factor = Vec;

INLINE Factor load_factor(const void *from) { return splat_pair(from); }

#define SIPBLAS_COMPLEX_FMA
INLINE Vec complex_fma(Vec a, Vec b, Vec c) {
    return svcmla_f32_x(all_lanes(), svcmla_f32_x(all_lanes(), c, a, b, 0), a, b, 90);
}

#define SIPBLAS_BFLOAT16_PAIRS
INLINE Vec bfloat16_pairs(Vec a, Vec b) {
    const svbfloat16_t firsts = svcvt_bf16_f32_x(all_lanes(), a);
    return svreinterpret_f32_bf16(svcvtnt_bf16_f32_x(firsts, all_lanes(), b));
}

#define SIPBLAS_BFLOAT16_PAIR_DOT
INLINE Shorts normal_to_bfloat16(Vec v) {
    return svreinterpret_u32_bf16(svcvt_bf16_f32_x(all_lanes(), v));
}
INLINE Vec bfloat16_dot(Vec a, Vec b, Vec c) {
    return svbfdot_f32(c, svreinterpret_bf16_f32(a), svreinterpret_bf16_f32(b));
}

#define SIPBLAS_BFLOAT16_MMLA
// In every 128 bits, a and b are 2 x 4 bfloat16, and the 2 x 2 floats of c gain a @ b.T.
INLINE Vec bfloat16_mmla(Vec a, Vec b, Vec c) {
    return svbfmmla_f32(c, svreinterpret_bf16_f32(a), svreinterpret_bf16_f32(b));
}

}  // namespace
}  // namespace sipblas

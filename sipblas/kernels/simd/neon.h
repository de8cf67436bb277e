// AArch64, optionally with FCMLA: 32 registers of 4 floats.
#pragma once

#include <arm_neon.h>

#include "portable.h"

namespace sipblas {
namespace {

constexpr int COMPLEX_ACCUMULATORS = 24, COMPLEX_VECTORS = 4;
constexpr int REAL_ROWS = 6, REAL_VECTORS = 4;

INLINE Words extend(Shorts v) { return vmovl_u16(v); }
INLINE Shorts truncate(Words v) { return vmovn_u32(v); }
INLINE Vec from_half(Shorts v) { return vcvt_f32_f16(vreinterpret_f16_u16(v)); }
INLINE Shorts to_half(Vec v) { return vreinterpret_u16_f16(vcvt_f16_f32(v)); }

INLINE Vec fma(Vec a, Vec b, Vec c) { return vfmaq_f32(c, a, b); }
INLINE Vec square_root(Vec v) { return vsqrtq_f32(v); }

using Quad = float32x4_t;

INLINE Quad load_quad(const float *from) { return vld1q_f32(from); }

template <int Lane>
INLINE Vec fma_lane(Vec a, Quad b, Vec c) {
    return vfmaq_laneq_f32(c, a, b, Lane);
}

#define SIPBLAS_FACTOR_IN_REGISTER
using Factor = float32x2_t;

INLINE Factor load_factor(const void *from) {
    Factor factor = read<Factor>(from);
    asm("" : "+w"(factor));  // or gcc loads each part by itself
    return factor;
}

#ifdef __ARM_FEATURE_COMPLEX
#define SIPBLAS_COMPLEX_FMA

INLINE Vec complex_fma(Vec a, Vec b, Vec c) { return vcmlaq_rot90_f32(vcmlaq_f32(c, a, b), a, b); }
INLINE Vec complex_fma(Vec a, Factor b, Vec c) {
    return vcmlaq_rot90_lane_f32(vcmlaq_lane_f32(c, a, b, 0), a, b, 0);
}
#else
template <int Part>
INLINE Vec fma_part(Vec a, Factor b, Vec c) {
    return vfmaq_lane_f32(c, a, b, Part);
}
#endif

}  // namespace
}  // namespace sipblas

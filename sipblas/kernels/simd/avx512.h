// x86-64 with AVX-512 F, DQ, BW and VL, and optionally BF16: 32 registers of 16 floats.
#pragma once

#include <immintrin.h>

#define SIPBLAS_ALL_OF
#define SIPBLAS_EXTEND_BYTES
#define SIPBLAS_NEGATED_FMA
#define SIPBLAS_SUBTRACT_ADD

namespace sipblas {
namespace {

constexpr int LANES = 16;
using Vec = float __attribute__((vector_size(64)));
using Words = uint32_t __attribute__((vector_size(64)));
using Shorts = __m256i;

constexpr int COMPLEX_ACCUMULATORS = 24, COMPLEX_VECTORS = 4;
#ifdef __AVX512BF16__
constexpr int REAL_ROWS = 12, REAL_VECTORS = 2;
#define SIPBLAS_STRONG_PREFETCHER
#else
// The older cores are short of issue slots, and this tile has the fewest loads.
constexpr int REAL_ROWS = 6, REAL_VECTORS = 4;
#endif

INLINE __mmask16 first_lanes(Size n) { return _bzhi_u32(0xffff, n); }

INLINE Vec load_floats(const void *from, Size n) {
    return _mm512_maskz_loadu_ps(first_lanes(n), from);
}
INLINE void store_floats(void *to, Vec v, Size n) { _mm512_mask_storeu_ps(to, first_lanes(n), v); }
INLINE Shorts load_shorts(const void *from) { return read<Shorts>(from); }
INLINE Shorts load_shorts(const void *from, Size n) {
    return _mm256_maskz_loadu_epi16(first_lanes(n), from);
}
INLINE void store_shorts(void *to, Shorts v) { write(to, v); }
INLINE void store_shorts(void *to, Shorts v, Size n) {
    _mm256_mask_storeu_epi16(to, first_lanes(n), v);
}

INLINE void stream(void *to, Vec v) { _mm512_stream_ps(static_cast<float *>(to), v); }
INLINE void stream(void *to, Shorts v) { _mm256_stream_si256(static_cast<Shorts *>(to), v); }
INLINE void stream_fence() { _mm_sfence(); }

// The zero-masking forms, since gcc 12 warns about the undefined source of the plain ones.
constexpr __mmask16 ALL = 0xffff;
INLINE Words extend(Shorts v) { return Words(_mm512_maskz_cvtepu16_epi32(ALL, v)); }
INLINE Words extend_bytes(Shorts v) {
    return Words(_mm512_maskz_cvtepu8_epi32(ALL, read<__m128i>(&v)));
}
INLINE Shorts truncate(Words v) { return _mm512_maskz_cvtepi32_epi16(ALL, __m512i(v)); }
INLINE Vec from_half(Shorts v) { return _mm512_maskz_cvtph_ps(ALL, v); }
INLINE Shorts to_half(Vec v) { return _mm512_maskz_cvtps_ph(ALL, v, _MM_FROUND_TO_NEAREST_INT); }

INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Vec square_root(Vec v) { return _mm512_maskz_sqrt_ps(ALL, v); }
INLINE Vec negated_fma(Vec a, Vec b, Vec c) { return _mm512_fnmadd_ps(a, b, c); }
INLINE Vec subtract_add(Vec a, Vec b) { return _mm512_fmaddsub_ps(a, _mm512_set1_ps(1), b); }
INLINE bool all_of(decltype(Vec{} < 0) mask) { return _mm512_movepi32_mask(__m512i(mask)) == ALL; }
INLINE Vec splat_pair(const void *from) { return Vec(_mm512_set1_pd(read<double>(from))); }

}  // namespace
}  // namespace sipblas

#include "broadcast_quad.h"
#include "duplicating_loads.h"

#ifdef __AVX512BF16__
#define SIPBLAS_BFLOAT16_DOT
#define SIPBLAS_BFLOAT16_PAIR_DOT

namespace sipblas {
namespace {

// Flushes subnormals, as the dot product would anyway.
INLINE Vec bfloat16_factors(Vec low, Vec high) { return Vec(_mm512_cvtne2ps_pbh(high, low)); }

INLINE Shorts normal_to_bfloat16(Vec v) { return Shorts(_mm512_cvtneps_pbh(v)); }

// Each lane of a and b holds two bfloat16; c gains both products.
INLINE Vec bfloat16_dot(Vec a, Vec b, Vec c) {
    return _mm512_dpbf16_ps(c, __m512bh(a), __m512bh(b));
}

template <int Lane>
INLINE Vec bfloat16_dot_lane(Vec a, Quad b, Vec c) {
    return bfloat16_dot(a, Vec(_mm512_set1_epi32(read<int>(b + Lane))), c);
}

}  // namespace
}  // namespace sipblas
#endif

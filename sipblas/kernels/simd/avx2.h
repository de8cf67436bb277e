// x86-64 with AVX2, FMA and F16C: 16 registers of 8 floats.
#pragma once

#include <immintrin.h>

#define SIPBLAS_SEPARATE_HALVES
#define SIPBLAS_ALL_OF
#define SIPBLAS_EXTEND_BYTES
#define SIPBLAS_TRANSPOSE_SHORTS
#define SIPBLAS_NEGATED_FMA
#define SIPBLAS_SUBTRACT_ADD

namespace sipblas {
namespace {

constexpr int LANES = 8;
using Vec = float __attribute__((vector_size(32)));
using Words = uint32_t __attribute__((vector_size(32)));
using Shorts = __m128i;

constexpr int COMPLEX_ACCUMULATORS = 12, COMPLEX_VECTORS = 2;
constexpr int REAL_ROWS = 6, REAL_VECTORS = 2;

INLINE __m256i first_lanes(Size n) {
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}

INLINE Vec load_floats(const void *from, Size n) {
    return _mm256_maskload_ps(static_cast<const float *>(from), first_lanes(n));
}

// This stores in pieces, because a masked store takes tens of cycles on AMD cores.
INLINE void store_bytes(char *to, __m128i v, Size bytes) {
    if (bytes & 16) return write(to, v);
    uint64_t rest = _mm_cvtsi128_si64(v);
    if (bytes & 8) write(to, rest), to += 8, rest = _mm_extract_epi64(v, 1);
    if (bytes & 4) write(to, uint32_t(rest)), to += 4, rest >>= 32;
    if (bytes & 2) write(to, uint16_t(rest));
}

INLINE void store_floats(void *to, Vec v, Size n) {
    if (n == LANES) return write(to, v);
    char *next = static_cast<char *>(to);
    __m128i half = _mm256_castsi256_si128(__m256i(v));
    if (n & 4) write(next, half), next += 16, half = _mm256_extracti128_si256(__m256i(v), 1);
    store_bytes(next, half, n % 4 * 4);
}

INLINE Shorts load_shorts(const void *from) { return read<Shorts>(from); }

INLINE Shorts load_shorts(const void *from, Size n) {
    if (__builtin_constant_p(n) && n == 4) return _mm_cvtsi64_si128(read<int64_t>(from));
    __m128i mask = _mm256_castsi256_si128(first_lanes(n >> 1));
    Shorts pairs = _mm_maskload_epi32(static_cast<const int *>(from), mask);
    if (n % 2 == 0) return pairs;
    Shorts last = _mm_set1_epi16(read<int16_t>(static_cast<const char *>(from) + 2 * (n - 1)));
    Shorts place = _mm_cmpeq_epi16(_mm_set1_epi16(n), _mm_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8));
    return pairs | (last & place);
}

INLINE void store_shorts(void *to, Shorts v) { write(to, v); }
INLINE void store_shorts(void *to, Shorts v, Size n) {
    store_bytes(static_cast<char *>(to), v, 2 * n);
}

INLINE void stream(void *to, Vec v) { _mm256_stream_ps(static_cast<float *>(to), v); }
INLINE void stream(void *to, Shorts v) { _mm_stream_si128(static_cast<Shorts *>(to), v); }
INLINE void stream_fence() { _mm_sfence(); }

INLINE Words extend(Shorts v) { return Words(_mm256_cvtepu16_epi32(v)); }
INLINE Words extend_bytes(Shorts v) { return Words(_mm256_cvtepu8_epi32(v)); }
INLINE Shorts truncate(Words v) {
    return _mm_packus_epi32(_mm256_castsi256_si128(__m256i(v)),
                            _mm256_extracti128_si256(__m256i(v), 1));
}
// Transposes the 8 x 8 shorts in the low halves of the vectors, and those in the high halves.
INLINE void transpose_shorts(Words (&v)[LANES]) {
    UNROLL
    for (int stage = 0; stage < 3; stage++) {
        Words next[LANES];
        UNROLL
        for (int i = 0; i < 4; i++) {
            next[2 * i] = Words(_mm256_unpacklo_epi16(__m256i(v[i]), __m256i(v[i + 4])));
            next[2 * i + 1] = Words(_mm256_unpackhi_epi16(__m256i(v[i]), __m256i(v[i + 4])));
        }
        UNROLL
        for (int i = 0; i < LANES; i++) v[i] = next[i];
    }
}
template <int Half>
INLINE Shorts half_of(Words v) {
    return _mm256_extracti128_si256(__m256i(v), Half);
}
INLINE Words join(Shorts low, Shorts high) { return Words(_mm256_set_m128i(high, low)); }

INLINE Vec from_half(Shorts v) { return _mm256_cvtph_ps(v); }
INLINE Shorts to_half(Vec v) { return _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT); }

INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Vec square_root(Vec v) { return _mm256_sqrt_ps(v); }
INLINE Vec negated_fma(Vec a, Vec b, Vec c) { return _mm256_fnmadd_ps(a, b, c); }
INLINE Vec subtract_add(Vec a, Vec b) { return _mm256_addsub_ps(a, b); }
INLINE bool all_of(decltype(Vec{} < 0) mask) { return _mm256_movemask_ps(Vec(mask)) == 0xff; }
INLINE Vec splat_pair(const void *from) { return Vec(_mm256_set1_pd(read<double>(from))); }

}  // namespace
}  // namespace sipblas

#include "broadcast_quad.h"
#include "duplicating_loads.h"

// Double precision, and conversions between it and single precision.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

using Doubles = double __attribute__((vector_size(sizeof(Vec))));
using HalfVec = float __attribute__((vector_size(sizeof(Vec) / 2)));

// Doubles are used for their spare digits, so two roundings do no harm.
INLINE Doubles fma(Doubles a, Doubles b, Doubles c) { return a * b + c; }
INLINE Doubles negated_fma(Doubles a, Doubles b, Doubles c) { return c - a * b; }
INLINE Doubles held(Doubles v) { return Doubles(held(Vec(v))); }
INLINE Doubles square_root(Doubles v) {
    for (int i = 0; i < PAIRS; i++) v[i] = __builtin_sqrt(v[i]);
    return v;
}

// The first or the second half of a vector. On x86, gcc 12 would convert it in quarters.
template <int Half>
INLINE Doubles doubles_of(Vec v) {
    const HalfVec half = read<HalfVec>(reinterpret_cast<const char *>(&v) + Half * sizeof(HalfVec));
#if defined(__AVX512F__)
    return _mm512_maskz_cvtps_pd(0xff, half);
#elif defined(__AVX2__)
    return _mm256_cvtps_pd(half);
#else
    return __builtin_convertvector(half, Doubles);
#endif
}

INLINE Vec joined(HalfVec low, HalfVec high) {
#if defined(__AVX512F__)
    return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif defined(__AVX2__)
    return _mm256_set_m128(high, low);
#else
    // On an array of two halves, gcc 12 for AArch64 fails with an internal error.
    Vec whole;
    write(&whole, low), write(reinterpret_cast<char *>(&whole) + sizeof low, high);
    return whole;
#endif
}

// to = convert(from), a vector at a time. The last one passes through a padded copy.
template <class To, class From, class Convert>
INLINE void convert_numbers(const void *from, void *to, Size n, Convert convert) {
    for_each_vector<PAIRS>(n, [&](Size i, Size count) __attribute__((always_inline)) {
        From source = {};
        memcpy(&source, static_cast<const char *>(from) + i * sizeof source[0],
               count * sizeof source[0]);
        const To result = convert(source);
        memcpy(static_cast<char *>(to) + i * sizeof result[0], &result, count * sizeof result[0]);
    });
}

[[maybe_unused]] void widen(const float *from, double *to, Size n) {
    convert_numbers<Doubles, HalfVec>(
        from, to, n, [](HalfVec v) { return __builtin_convertvector(v, Doubles); });
}

// Rounds towards zero, and sets the last bit if anything was lost.
INLINE HalfVec round_to_odd(Doubles exact) {
    using Bits = decltype(HalfVec{} < HalfVec{});
    const HalfVec nearest = __builtin_convertvector(exact, HalfVec);
    const Doubles back = __builtin_convertvector(nearest, Doubles);
    const auto grew = ((back > exact) & (exact > 0)) | ((back < exact) & (exact < 0));
    const Bits truncated = Bits(nearest) + __builtin_convertvector(grew, Bits);
    return HalfVec(truncated | (__builtin_convertvector(back != exact, Bits) & 1));
}

}  // namespace
}  // namespace sipblas

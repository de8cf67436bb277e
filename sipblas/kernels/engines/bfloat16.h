// The engine for factors that may be rounded to bfloat16: the tier's instruction, if it has one.
#pragma once

#include "fma.h"

namespace sipblas {
namespace {

#ifndef SIPBLAS_BFLOAT16_PAIRS
// Each lane gets two bfloat16: the first from a, and the second from b.
INLINE Vec bfloat16_pairs(Vec a, Vec b) {
#ifdef SIPBLAS_BFLOAT16_DOT
    return bfloat16_factors(zip_low(a, b), zip_high(a, b));
#else
    return Vec(bfloat16_bits(a) | bfloat16_bits(b) << 16);
#endif
}
#endif

struct Bfloat16Words : EngineDefaults {
    static constexpr Size KR = 2 * LANES;

    template <class Load>
    static INLINE Vec word_of(int word, Load step) {
        return bfloat16_pairs(step(2 * word), step(2 * word + 1));
    }

    template <class Part>
    static INLINE Vec load_block(const char *row, Size start, Size k) {
        if (is_same<Part, Bfloat16> && start + KR <= k) return read<Vec>(row + start * Part::BYTES);
        Vec low = load_clipped<Part>(row, start, k);
        Vec high = load_clipped<Part>(row, start + LANES, k);
#ifdef SIPBLAS_BFLOAT16_DOT
        return bfloat16_factors(low, high);
#else
        return bfloat16_pairs(evens(low, high), odds(low, high));
#endif
    }
};

#ifdef SIPBLAS_BFLOAT16_DOT
struct Bfloat16Engine : Bfloat16Words {
    static constexpr int MR = REAL_ROWS, VECTORS = REAL_VECTORS;

    template <int Lane>
    static INLINE Vec step(Vec right, Quad left, Vec sum) {
        return bfloat16_dot_lane<Lane>(right, left, sum);
    }
};
#elif defined(SIPBLAS_BFLOAT16_MMLA)
struct Bfloat16Engine : Bfloat16Words {
    static constexpr int MR = 2 * REAL_ROWS, VECTORS = REAL_VECTORS / 2, SPAN = 2;

    template <int>
    static INLINE Vec step(Vec right, Quad left, Vec sum) {
        return bfloat16_mmla(left, right, sum);
    }
};
#else
using Bfloat16Engine = FmaEngine;
#endif

}  // namespace
}  // namespace sipblas

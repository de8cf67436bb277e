// The engine for factors that may be rounded to bfloat16: the tier's instruction, if it has one.
#pragma once

#include "fma.h"

namespace sipblas {
namespace {

struct Bfloat16Words {
    static constexpr Size KR = 2 * LANES;

    template <class Part>
    static INLINE Vec load_block(const char *row, Size start, Size k) {
        if (is_same<Part, Bfloat16> && start + KR <= k) return read<Vec>(row + start * Part::BYTES);
        Vec low = load_clipped<Part>(row, start, k);
        Vec high = load_clipped<Part>(row, start + LANES, k);
#ifdef SIPBLAS_BFLOAT16_DOT
        return bfloat16_factors(low, high);
#else
        return Vec(bfloat16_bits(evens(low, high)) | bfloat16_bits(odds(low, high)) << 16);
#endif
    }
};

#ifdef SIPBLAS_BFLOAT16_DOT
struct Bfloat16Engine : Bfloat16Words {
    static constexpr int MR = REAL_ROWS, VECTORS = REAL_VECTORS, SPAN = 1;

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

// The float32 engine, which every tier has.
//
// An engine is a multiply-add instruction with its tile:
//
//   MR, VECTORS   the tile is MR rows of VECTORS vectors, so NR is VECTORS * LANES
//   KR            steps of k in one block, which is one vector of 32-bit words for each row
//   SPAN          words of k that the instruction takes from a row, and the left rows that it takes
//   load_block    reads one block of a row
//   step          the instruction
#pragma once

#include "../common/formats.h"

namespace sipblas {
namespace {

template <class Part>
INLINE Vec load_clipped(const char *row, Size start, Size length) {
    const Size n = min(length - start, LANES);
    if (n == LANES) return Part::load(row + start * Part::BYTES);
    return n > 0 ? Part::load(row + start * Part::BYTES, n) : Vec{};
}

struct Float32Words {
    static constexpr Size KR = LANES;

    template <class Part>
    static INLINE Vec load_block(const char *row, Size start, Size k) {
        return load_clipped<Part>(row, start, k);
    }
};

struct FmaEngine : Float32Words {
    static constexpr int MR = REAL_ROWS, VECTORS = REAL_VECTORS, SPAN = 1;

    template <int Lane>
    static INLINE Vec step(Vec right, Quad left, Vec sum) {
        return fma_lane<Lane>(right, left, sum);
    }
};

}  // namespace
}  // namespace sipblas

// The float32 engine, which every tier has.
//
// An engine is a multiply-add instruction with its tile:
//
//   MR, VECTORS   the tile is MR rows of VECTORS vectors, so NR is VECTORS * LANES
//   KR            steps of k in one block, which is one vector of 32-bit words for each row
//   SPAN          words of k that the instruction takes from a row, and the left rows that it takes
//   load_block    reads one block of a row
//   word_of       one word of a block for many rows, given a function that loads a step of k
//   step          the instruction
//
// An engine whose tile is not in vector registers has no `step`. It specialises the GEMM's
// multiply_panels or multiply_real_tile.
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

// What an engine has unless it says otherwise.
struct EngineDefaults {
    static constexpr int SPAN = 1;
    static constexpr bool LEFT_BY_STEPS = false;
    // Lives as long as a run of tiles.
    struct Session {};
};

struct Float32Words : EngineDefaults {
    static constexpr Size KR = LANES;

    template <class Load>
    static INLINE Vec word_of(int word, Load step) {
        return step(word);
    }

    template <class Part>
    static INLINE Vec load_block(const char *row, Size start, Size k) {
        return load_clipped<Part>(row, start, k);
    }
};

struct FmaEngine : Float32Words {
    static constexpr int MR = REAL_ROWS, VECTORS = REAL_VECTORS;

    template <int Lane>
    static INLINE Vec step(Vec right, Quad left, Vec sum) {
        return fma_lane<Lane>(right, left, sum);
    }
};

}  // namespace
}  // namespace sipblas

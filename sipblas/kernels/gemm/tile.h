// The micro-kernel: one MR x NR tile of left @ right.T, held in registers.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

template <int Vectors>
INLINE void prefetch_vectors(const void *first) {
    UNROLL
    for (size_t i = 0; i < Vectors * sizeof(Vec); i += CACHE_LINE) prefetch<L1_CACHE>(first, i);
}

// What later tiles will read, for one tile to prefetch as it goes.
struct Upcoming {
    const char *left;   // the next tile's, whose rows are all needed at once
    const char *right;  // this tile's share of the next panel, which lies in a far cache
    Size right_step;    // for each turn of the loop
};

// Whichever operand is held for a whole step takes registers; the other passes through.
constexpr bool HOLDS_LEFT = sizeof(Quad) >= 4 * sizeof(float);
// Floats of a row that one turn of the loop takes. With more, gcc spills the tile; with fewer,
// the loop's own instructions show.
constexpr Size TURN = HOLDS_LEFT ? 4 : LANES == 16 ? 2 : LANES;

template <class Engine>
__attribute__((noinline)) void multiply_real_tile(const float *left, const Vec *right, Size blocks,
                                                  float *out, Size pitch, bool add,
                                                  const Upcoming &next) {
    constexpr int SPAN = Engine::SPAN, HEIGHT = Engine::MR / SPAN, WIDTH = Engine::VECTORS * SPAN;
    // Read one by one: a wider load of what was just stored would wait for the last tile's stores.
    const char *next_left = next.left, *next_right = next.right;
    // gcc unrolls two turns whatever it is told, and then spills.
    const Size words = SPAN * LANES == 2 * TURN ? opaque(2 * TURN) : SPAN * LANES;
    Vec sums[HEIGHT][WIDTH] = {};
    UNROLL
    for (int i = 0; i < Engine::MR; i++) prefetch_vectors<Engine::VECTORS>(out + i * pitch);
    do {
        if constexpr (!HOLDS_LEFT) {
            prefetch_vectors<HEIGHT>(next_left);
            next_left += HEIGHT * sizeof(Vec);
        }
        KEEP_ROLLED
        for (Size word = 0; word < words; word += TURN, left += TURN) {
            prefetch(next_right);
            next_right += next.right_step;
            Quad factors[HEIGHT];
            UNROLL
            for (int i = 0; i < HEIGHT; i++) factors[i] = load_quad(left + i * SPAN * LANES);
            repeat<TURN / (SPAN * SPAN)>([&](auto lane) __attribute__((always_inline)) {
                UNROLL
                for (int n = 0; n < HEIGHT * WIDTH; n++) {
                    const int i = HOLDS_LEFT ? n % HEIGHT : n / WIDTH;
                    const int j = HOLDS_LEFT ? n / HEIGHT : n % WIDTH;
                    sums[i][j] =
                        Engine::template step<lane.VALUE>(right[j], factors[i], sums[i][j]);
                }
                right += WIDTH;
            });
        }
        left += (HEIGHT - 1) * SPAN * LANES;
    } while (--blocks);

    UNROLL
    for (int i = 0; i < Engine::MR; i++, out += pitch) {
        UNROLL
        for (int j = 0; j < Engine::VECTORS; j++) {
            const Vec *from = &sums[i / SPAN][j * SPAN];
            Vec v = from[0];
            if constexpr (SPAN == 2) v = i % 2 ? odds<2>(v, from[1]) : evens<2>(v, from[1]);
            write(out + j * LANES, add ? read<Vec>(out + j * LANES) + v : v);
        }
    }
}

}  // namespace
}  // namespace sipblas

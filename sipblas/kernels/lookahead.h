// Fetches the next matrices while the present ones are multiplied.
//
// A product reads its operands in a burst and then computes for long, so the hardware
// prefetcher alone leaves memory and arithmetic taking turns.
#pragma once

#include "matrices.h"

namespace sipblas {
namespace {

struct Lookahead {
    static constexpr int STREAMS = 3;
    uintptr_t next[STREAMS];  // integers, because they run past the ends of arrays
    Size bytes[STREAMS];      // to be fetched in all, or by one step once spread

    // Follows `present` in memory, if its matrices are adjacent.
    INLINE void follow(int stream, const Matrices &present) {
        const Size matrix = present.matrix_bytes();
        bytes[stream] = present.stride[0] == matrix ? present.count * matrix : 0;
        next[stream] = uintptr_t(present.data) + bytes[stream];
    }
    INLINE void spread_over(Size steps) {
        const float share = 1.0f / steps;
        UNROLL
        for (int i = 0; i < STREAMS; i++) bytes[i] = Size(bytes[i] * share + 0.9f);
    }
    template <int Streams = STREAMS>
    INLINE void step() {
        UNROLL
        for (int i = 0; i < Streams; i++) {
            prefetch(reinterpret_cast<const void *>(next[i]));
            next[i] += bytes[i] * (STREAMS / Streams);
        }
    }
    // Whether step<1>, with a rotation now and then, would skip no line.
    INLINE bool can_take_turns() const { return STREAMS * longest() <= CACHE_LINE; }
    INLINE void rotate() { *this = {{next[1], next[2], next[0]}, {bytes[1], bytes[2], bytes[0]}}; }
    // Cache lines in the longest stream, before it is spread.
    INLINE Size lines() const { return ceil_div(longest(), CACHE_LINE); }
    INLINE Size longest() const { return max(max(bytes[0], bytes[1]), bytes[2]); }
};

// For work with no inner loop long enough to fetch a line in each turn: it fetches a burst of
// lines after each piece of work, in proportion.
struct PacedLookahead {
    Lookahead ahead;
    float lines_per_work, due = 0;

    INLINE PacedLookahead(const Lookahead &streams, Size work)
        : ahead(streams), lines_per_work(float(streams.lines()) / work) {
        ahead.spread_over(max(streams.lines(), 1));
    }
    INLINE void advance(Size work) {
        due += work * lines_per_work;
        const Size lines = due;
        due -= lines;
        Lookahead local = ahead;
        for (Size line = 0; line < lines; line++) local.step();
        ahead = local;
    }
};

}  // namespace
}  // namespace sipblas

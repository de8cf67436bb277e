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
    INLINE void step() {
        UNROLL
        for (int i = 0; i < STREAMS; i++) {
            prefetch(reinterpret_cast<const void *>(next[i]));
            next[i] += bytes[i];
        }
    }
};

}  // namespace
}  // namespace sipblas

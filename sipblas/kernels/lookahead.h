// Fetches the next matrices while the present ones are multiplied.
//
// A product reads its operands in a burst and then computes for long, so the hardware
// prefetcher alone leaves memory and arithmetic taking turns.
#pragma once

#include "matrices.h"

namespace sipblas {
namespace {

constexpr Cache AHEAD_CACHE = STRONG_PREFETCHER ? L1_CACHE : L2_CACHE;

// The streams share one offset, because a tile's loop has no registers for more. A short stream
// is thus fetched farther ahead than it needs.
struct Lookahead {
    uintptr_t starts[3];  // integers, because they run past the ends of arrays
    Size bytes = 0;       // of the longest stream, or of one step once spread
    Size offset = 0;

    // Follows the operands whose matrices are adjacent in memory.
    INLINE Lookahead(const Matrices &a, const Matrices &b, const Matrices &out) {
        const Size lengths[3] = {length_of(a), length_of(b), length_of(out)};
        const uintptr_t ends[3] = {uintptr_t(a.data) + lengths[0], uintptr_t(b.data) + lengths[1],
                                   uintptr_t(out.data) + lengths[2]};
        uintptr_t longest = ends[2];
        UNROLL
        for (int i = 0; i < 3; i++)
            if (lengths[i] > bytes) bytes = lengths[i], longest = ends[i];
        UNROLL
        for (int i = 0; i < 3; i++) starts[i] = lengths[i] ? ends[i] : longest;
    }
    static INLINE Size length_of(const Matrices &present) {
        const Size matrix = present.matrix_bytes();
        return present.stride[0] == matrix ? present.count * matrix : 0;
    }

    // Cache lines in the longest stream, before it is spread.
    INLINE Size lines() const { return ceil_div(bytes, CACHE_LINE); }
    INLINE void spread_over(Size steps) { bytes = Size(float(bytes) / steps + 0.9f); }
    // Returns the steps that each burst must take, so that no line is skipped.
    INLINE Size spread_over_bursts(Size bursts) {
        const Size steps = max(Size(float(lines()) / bursts + 0.99f), 1);
        spread_over(bursts * steps);
        return steps;
    }
    INLINE void step() {
        UNROLL
        for (uintptr_t start : starts)
            prefetch<AHEAD_CACHE>(reinterpret_cast<const void *>(start), offset);
        offset = opaque(offset + bytes);
    }
    INLINE void burst(Size steps) {
        for (Size i = 0; i < steps; i++) step();
    }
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
        local.burst(lines);
        ahead.offset = local.offset;
    }
};

}  // namespace
}  // namespace sipblas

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

    // Fetches the operands whose matrices are adjacent in memory.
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

    // Fetches instead as many columns to the right of these. Returns the steps of a burst.
    INLINE Size aim_at_next_columns(const Matrices &present, Size bursts) {
        const Size width = present.cols * present.stride[2];
        UNROLL
        for (int i = 0; i < 3; i++)
            starts[i] = uintptr_t(present.data) + width + (i + 1) * width / 3 - 1;
        bytes = present.stride[1], offset = 0;
        return ceil_div(present.rows, bursts);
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
        for (uintptr_t start : starts) prefetch<AHEAD_CACHE>(start, offset);
        offset = opaque(offset + bytes);
    }
    INLINE void burst(Size steps) {
        for (Size i = 0; i < steps; i++) step();
    }
};

// Some inner loops are too short or too few to fetch every line. Each turn fetches up to
// one, of one stream after another, and a burst between two pieces of work fetches the rest.
struct PacedLookahead {
    struct Cursor {
        uintptr_t at;
        Size bytes;

        INLINE void step() {
            prefetch<AHEAD_CACHE>(at);
            at = opaque(at + bytes);
        }
    } cursor;
    struct {
        uintptr_t start, end;
    } streams[3] = {};
    int stream = 0, last = -1;
    uintptr_t due;  // where the cursor should be, after the work reported so far
    float bytes_per_work;

    INLINE PacedLookahead(const Matrices &a, const Matrices *b, const Matrices &out, Size work,
                          Size work_per_step = 0) {
        const Matrices *operands[] = {&a, b, &out};
        Size total = 0;
        streams[0] = {uintptr_t(a.data), uintptr_t(a.data)};
        for (const Matrices *present : operands)
            if (const Size length = present ? Lookahead::length_of(*present) : 0) {
                const uintptr_t start = uintptr_t(present->data) + length;
                streams[++last] = {start, start + length};
                total += length;
            }
        bytes_per_work = float(total) / work;
        cursor = {due = streams[0].start,
                  min(Size(bytes_per_work * work_per_step + 0.9f), CACHE_LINE)};
    }
    INLINE void catch_up_with(Size work) {
        due += Size(work * bytes_per_work + 0.9f);
        for (;;) {
            const uintptr_t end = streams[stream].end;
            Cursor burst = {cursor.at, CACHE_LINE};
            while (burst.at < due && burst.at < end) burst.step();
            cursor.at = burst.at;
            if (burst.at < end || stream >= last) return;
            cursor.at = streams[++stream].start;
            due += cursor.at - end;
        }
    }
};

// Work that is long beside its memory fetches the next input and result at an even rate.
struct Stretches {
    uintptr_t at[2] = {}, due[2] = {};
    Size rate[2] = {};

    INLINE void aim(int index, const char *start, Size offset, Size bytes, Size work) {
        at[index] = due[index] = uintptr_t(start) + offset;
        rate[index] = ceil_div(bytes, work);
    }
    INLINE void catch_up_with(Size work) {
        UNROLL
        for (int i = 0; i < 2; i++) {
            KEEP_ROLLED
            for (due[i] += work * rate[i]; at[i] < due[i]; at[i] += CACHE_LINE) prefetch(at[i]);
        }
    }
};

// Some work is over too soon to fetch anything.
struct NoLookahead {
    struct {
        INLINE void step() {}
    } cursor;

    INLINE void catch_up_with(Size) {}
};

}  // namespace
}  // namespace sipblas

// Pivoting in a group of matrices in lanes, where each lane wants other rows moved.
#pragma once

#include "algebra.h"

namespace sipblas {
namespace {

// The index that each lane chooses, and a set of bits that holds them all.
struct Choice {
    Words index;
    uint64_t all;
};
static_assert(LONGEST_SIDE <= 8 * sizeof(Choice::all));

// Row j itself is left out of the set, as it needs no exchange.
INLINE Choice choose_pivot(Lanes a, Size j, Size n) {
    Vec best = magnitude(a(j, j));
    Words row = Words{} + uint32_t(j), next = row;
    for (Size i = j + 1; i < n; i++) {
        const Vec size = magnitude(a(i, j));
        const Mask larger = size > best;
        next += 1;
        best = larger ? size : best;
        row = larger ? next : row;
    }
    // Of a few rows, some lane wants nearly every one.
    if (n - j <= 4) return {row, ((uint64_t(1) << (n - j)) - 2) << j};
    uint64_t all = 0;
    UNROLL
    for (int lane = 0; lane < LANES; lane++) all |= uint64_t(1) << row[lane];
    return {row, all & ~(uint64_t(1) << j)};
}

template <int Cols = 4, class Ahead>
INLINE void exchange_rows(Lanes a, Size cols, Size row, Choice with, Ahead &ahead) {
    if (!with.all) return;
    auto cursor = ahead.cursor;
    for (; cols >= Cols; cols -= Cols, a = a.from(0, Cols)) {
        Planar pivot[Cols];
        UNROLL
        for (int j = 0; j < Cols; j++) pivot[j] = a(row, j);
        for (uint64_t rest = with.all; rest; rest &= rest - 1) {
            const uint32_t other = __builtin_ctzll(rest);
            const Mask chosen = with.index == other;
            cursor.step();
            const Lanes there = {opaque(&a(other, 0)), 0, a.row, a.col};
            UNROLL
            for (int j = 0; j < Cols; j++) {
                const Planar was = there(0, j);
                there(0, j) = select(chosen, pivot[j], was);
                pivot[j] = select(chosen, was, pivot[j]);
            }
        }
        UNROLL
        for (int j = 0; j < Cols; j++) a(row, j) = pivot[j];
    }
    ahead.cursor = cursor;
    if constexpr (Cols > 1) exchange_rows<Cols / 2>(a, cols, row, with, ahead);
}

}  // namespace
}  // namespace sipblas

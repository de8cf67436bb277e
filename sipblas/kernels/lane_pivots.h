// Pivoting in a group of matrices in lanes, where each lane wants other rows moved.
#pragma once

#include "lane_algebra.h"

namespace sipblas {
namespace {

// N is n when that is small enough to unroll every loop, else 0.
template <int N, class Body>
INLINE void for_each_index(Size n, Body body) {
    if constexpr (N > 0)
        repeat<N>([&](auto i) __attribute__((always_inline)) { body(i.VALUE); });
    else
        for (Size i = 0; i < n; i++) body(i);
}

INLINE Planar select(Mask mask, Planar a, Planar b) {
    return {mask ? a.re : b.re, mask ? a.im : b.im};
}

// The index that each lane chooses, and a set of bits that holds them all.
struct Choice {
    Words index;
    uint64_t all;

    // From first to n - 1. Of a few indices, some lane wants nearly every one.
    static INLINE Choice among(Words index, Size first, Size n, Size few) {
        if (n - first <= few) return {index, ((uint64_t(1) << (n - first)) - 1) << first};
        uint64_t all = 0;
        UNROLL
        for (int lane = 0; lane < LANES; lane++) all |= uint64_t(1) << index[lane];
        return {index, all};
    }

    template <class Body>
    INLINE void for_each(Body body) const {
        for (uint64_t rest = all; rest; rest &= rest - 1) {
            const uint32_t chosen = __builtin_ctzll(rest);
            body(chosen, Mask(index == chosen));
        }
    }
};
static_assert(MAX_PIVOTING_SIDE <= 8 * sizeof(Choice::all));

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
    return {row, Choice::among(row, j, n, 4).all & ~(uint64_t(1) << j)};
}

template <int Cols = 4, class Ahead>
INLINE void exchange_rows(Lanes a, Size cols, Size row, Choice with, Ahead &ahead) {
    if (!with.all) return;
    auto cursor = ahead.cursor;
    for (; cols >= Cols; cols -= Cols, a = a.from(0, Cols)) {
        Planar pivot[Cols];
        UNROLL
        for (int j = 0; j < Cols; j++) pivot[j] = a(row, j);
        with.for_each([&](Size other, Mask chosen) __attribute__((always_inline)) {
            cursor.step();
            const Lanes there = {opaque(&a(other, 0)), 0, a.row, a.col};
            UNROLL
            for (int j = 0; j < Cols; j++) {
                const Planar was = there(0, j);
                there(0, j) = select(chosen, pivot[j], was);
                pivot[j] = select(chosen, was, pivot[j]);
            }
        });
        UNROLL
        for (int j = 0; j < Cols; j++) a(row, j) = pivot[j];
    }
    ahead.cursor = cursor;
    if constexpr (Cols > 1) exchange_rows<Cols / 2>(a, cols, row, with, ahead);
}

}  // namespace
}  // namespace sipblas

// Products of one group of matrices in lanes: what solvers and factorisations are made of.
#pragma once

#include "../common/lanes.h"
#include "../common/lookahead.h"
#include "rule.h"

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

// The size by which LAPACK compares pivots.
INLINE Vec magnitude(Planar z) { return absolute(z.re) + absolute(z.im); }
INLINE Words size_bits(Planar z) { return larger(Words(absolute(z.re)), Words(absolute(z.im))); }
INLINE Planar times(Planar z, Vec by) { return {z.re * by, z.im * by}; }
INLINE Planar conjugate(Planar z) { return {z.re, -z.im}; }
INLINE Vec square_of(Planar z) { return fma(z.re, z.re, z.im * z.im); }
INLINE Planar times(Planar a, Planar b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

// Within 6% of the square root, by halving the exponent.
INLINE Vec rough_root(Vec v) { return Vec((Words(v) >> 1) + 0x1fc00000); }

INLINE Planar select(Mask mask, Planar a, Planar b) {
    return {mask ? a.re : b.re, mask ? a.im : b.im};
}

INLINE Planar held(Planar z) { return {held(z.re), held(z.im)}; }

enum Update { SUBTRACT, SUBTRACT_CONJUGATING_A, SET, SET_CONJUGATING_B };
constexpr bool subtracts(Update how) { return how < SET; }

template <Update How>
INLINE Planar accumulate(Planar sum, Planar a, Planar b) {
    if (How == SUBTRACT)
        return {fma(a.im, b.im, negated_fma(a.re, b.re, sum.re)),
                negated_fma(a.re, b.im, negated_fma(a.im, b.re, sum.im))};
    if (How == SUBTRACT_CONJUGATING_A)
        return {negated_fma(a.im, b.im, negated_fma(a.re, b.re, sum.re)),
                negated_fma(a.re, b.im, fma(a.im, b.re, sum.im))};
    const Vec re = fma(a.re, b.re, sum.re), im = fma(a.im, b.re, sum.im);
    if (How == SET) return {negated_fma(a.im, b.im, re), fma(a.re, b.im, im)};
    return {fma(a.im, b.im, re), negated_fma(a.re, b.im, im)};
}

template <Update How, int Rows, int Cols, class Ahead>
INLINE void update_tile(Lanes out, Lanes a, Lanes b, Size depth, Ahead &ahead) {
    auto cursor = ahead.cursor;
    Planar sums[Rows][Cols];
    UNROLL
    for (int n = 0; n < Rows * Cols; n++)
        sums[n / Cols][n % Cols] = subtracts(How) ? out(n / Cols, n % Cols) : Planar{};
    for (Size p = 0; p < depth; p++, a.data += a.col, b.data += b.row) {
        cursor.step();
        Planar left[Rows];
        UNROLL
        for (int i = 0; i < Rows; i++) left[i] = held(a(i, 0));
        UNROLL
        for (int j = 0; j < Cols; j++) {
            const Planar right = held(b(0, j));
            UNROLL
            for (int i = 0; i < Rows; i++) sums[i][j] = accumulate<How>(sums[i][j], left[i], right);
        }
    }
    ahead.cursor = cursor;
    UNROLL
    for (int n = 0; n < Rows * Cols; n++) out(n / Cols, n % Cols) = sums[n / Cols][n % Cols];
}

// Two rows of this many columns fill the registers.
constexpr int TILE_COLS = COMPLEX_ACCUMULATORS >= 24 ? 4 : 2;

template <Update How, int Rows, int Cols = TILE_COLS, class Ahead>
INLINE void update_rows(Lanes out, Lanes a, Lanes b, Size cols, Size depth, Ahead &ahead) {
    Size j = 0;
    for (; j + Cols <= cols; j += Cols)
        update_tile<How, Rows, Cols>(out.from(0, j), a, b.from(0, j), depth, ahead);
    if constexpr (Cols > 1)
        update_rows<How, Rows, Cols / 2>(out.from(0, j), a, b.from(0, j), cols - j, depth, ahead);
}

// The first row of out, less that of b times the first element of a.
INLINE void subtract_multiple(Lanes out, Lanes a, Lanes b, Size cols) {
    NoLookahead none;
    update_rows<SUBTRACT, 1, 1>(out, a, b, cols, 1, none);
}

// out -= a @ b, or out = a @ b, for one or two rows.
template <Update How, class Ahead>
INLINE void update(Lanes out, Lanes a, Lanes b, Size rows, Size cols, Size depth, Ahead &ahead) {
    if (subtracts(How) && depth == 0) return;
    if (rows == 2)
        update_rows<How, 2>(out, a, b, cols, depth, ahead);
    else
        update_rows<How, 1>(out, a, b, cols, depth, ahead);
}

template <Update How, class Ahead>
void set_product(Lanes out, Lanes a, Lanes b, Size rows, Size cols, Size depth, Ahead &ahead) {
    for (Size i = 0; i < rows; i += 2) {
        update<How>(out.from(i, 0), a.from(i, 0), b, min(rows - i, 2), cols, depth, ahead);
        ahead.catch_up_with(min(rows - i, 2) * cols * depth);
    }
}

// The lower triangle of p @ p^H.
template <class Ahead>
INLINE void set_gram(Lanes gram, Lanes p, Size side, Size depth, Ahead &ahead) {
    for (Size i = 0; i < side; i += 2) {
        update<SET_CONJUGATING_B>(gram.from(i, 0), p.from(i, 0), p.transposed(), min(side - i, 2),
                                  min(i + 2, side), depth, ahead);
        ahead.catch_up_with(min(side - i, 2) * (i + 1) * depth);
    }
}

INLINE Words largest_size(Lanes a, Size rows, Size cols) {
    Words size = {};
    for (Size i = 0; i < rows; i++)
        for (Size j = 0; j < cols; j++) size = larger(size, size_bits(a(i, j)));
    return size;
}

INLINE void multiply_all(Lanes a, Size rows, Size cols, Vec by) {
    for (Size i = 0; i < rows; i++)
        for (Size j = 0; j < cols; j++) a(i, j) = times(a(i, j), by);
}

}  // namespace
}  // namespace sipblas

// Products and row operations on one group of matrices in lanes: what the solvers are made of.
#pragma once

#include "lanes.h"
#include "trust.h"

namespace sipblas {
namespace {

// The size by which LAPACK compares pivots.
INLINE Vec magnitude(Planar z) { return absolute(z.re) + absolute(z.im); }
INLINE Planar conjugate(Planar z) { return {z.re, -z.im}; }
INLINE Planar select(Mask mask, Planar a, Planar b) {
    return {mask ? a.re : b.re, mask ? a.im : b.im};
}
INLINE Planar times(Planar a, Planar b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

INLINE Planar held(Planar z) { return {held(z.re), held(z.im)}; }

enum Update { SUBTRACT, SET, SET_CONJUGATING_B };

template <Update How>
INLINE Planar accumulate(Planar sum, Planar a, Planar b) {
    const Vec re = How == SUBTRACT ? -a.re : a.re, im = How == SUBTRACT ? -a.im : a.im;
    if (How == SET_CONJUGATING_B)
        return {fma(im, b.im, fma(re, b.re, sum.re)), fma(-re, b.im, fma(im, b.re, sum.im))};
    return {fma(-im, b.im, fma(re, b.re, sum.re)), fma(re, b.im, fma(im, b.re, sum.im))};
}

template <Update How, int Rows, int Cols>
INLINE void update_tile(Lanes out, Lanes a, Lanes b, Size depth) {
    Planar sums[Rows][Cols];
    UNROLL
    for (int n = 0; n < Rows * Cols; n++)
        sums[n / Cols][n % Cols] = How == SUBTRACT ? out(n / Cols, n % Cols) : Planar{};
    for (Size p = 0; p < depth; p++, a.data += a.col, b.data += b.row) {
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
    UNROLL
    for (int n = 0; n < Rows * Cols; n++) out(n / Cols, n % Cols) = sums[n / Cols][n % Cols];
}

// Two rows of this many columns fill the registers.
constexpr int TILE_COLS = COMPLEX_ACCUMULATORS >= 24 ? 4 : 2;

template <Update How, int Rows, int Cols = TILE_COLS>
INLINE void update_rows(Lanes out, Lanes a, Lanes b, Size cols, Size depth) {
    Size j = 0;
    for (; j + Cols <= cols; j += Cols)
        update_tile<How, Rows, Cols>(out.from(0, j), a, b.from(0, j), depth);
    if constexpr (Cols > 1)
        update_rows<How, Rows, Cols / 2>(out.from(0, j), a, b.from(0, j), cols - j, depth);
}

// out -= a @ b, or out = a @ b, for one or two rows.
template <Update How>
INLINE void update(Lanes out, Lanes a, Lanes b, Size rows, Size cols, Size depth) {
    if (How == SUBTRACT && depth == 0) return;
    if (rows == 2)
        update_rows<How, 2>(out, a, b, cols, depth);
    else
        update_rows<How, 1>(out, a, b, cols, depth);
}

template <Update How>
void set_product(Lanes out, Lanes a, Lanes b, Size rows, Size cols, Size depth) {
    for (Size i = 0; i < rows; i += 2)
        update<How>(out.from(i, 0), a.from(i, 0), b, min(rows - i, 2), cols, depth);
}

// The row that each lane exchanges with the pivot's row, and those rows as a set of bits.
struct Exchange {
    Vec row;
    uint64_t rows;
};
static_assert(MAX_PIVOTING_SIDE <= 8 * sizeof(Exchange::rows));

template <int Cols>
INLINE void exchange_part(Lanes a, Size row, Exchange with) {
    Planar pivot[Cols];
    UNROLL
    for (int j = 0; j < Cols; j++) pivot[j] = a(row, j);
    for (uint64_t rest = with.rows; rest; rest &= rest - 1) {
        const int other = __builtin_ctzll(rest);
        const Mask chosen = with.row == splat(other);
        UNROLL
        for (int j = 0; j < Cols; j++) {
            const Planar was = a(other, j);
            a(other, j) = select(chosen, pivot[j], was);
            pivot[j] = select(chosen, was, pivot[j]);
        }
    }
    UNROLL
    for (int j = 0; j < Cols; j++) a(row, j) = pivot[j];
}

template <int Cols = 4>
INLINE void exchange_rows(Lanes a, Size cols, Size row, Exchange with) {
    if (!with.rows) return;
    Size j = 0;
    for (; j + Cols <= cols; j += Cols) exchange_part<Cols>(a.from(0, j), row, with);
    if constexpr (Cols > 1) exchange_rows<Cols / 2>(a.from(0, j), cols - j, row, with);
}

}  // namespace
}  // namespace sipblas

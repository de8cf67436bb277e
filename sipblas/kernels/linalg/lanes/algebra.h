// Products of one group of matrices in lanes: what solvers and factorisations are made of.
#pragma once

#include "../../common/doubles.h"
#include "../../common/lanes.h"
#include "../../common/lookahead.h"
#include "../rule.h"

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

// Marks the matrices of the group that starts at `first` that are not trusted.
INLINE void doubt_the_rest(const Batch &batch, Size first, Mask trusted) {
    if (all_of(trusted)) return;
    for (Size lane = 0; lane < min(batch.count - first, LANES); lane++)
        if (!trusted[lane]) batch.status[(first + lane) * batch.status_stride] = DOUBTFUL;
}

// The size by which LAPACK compares pivots.
INLINE Vec magnitude(Planar z) { return absolute(z.re) + absolute(z.im); }
INLINE Words size_bits(Planar z) { return larger(Words(absolute(z.re)), Words(absolute(z.im))); }
template <class V = Vec>
INLINE PlanarOf<V> times(PlanarOf<V> z, V by) {
    return {z.re * by, z.im * by};
}
INLINE Planar conjugate(Planar z) { return {z.re, -z.im}; }
INLINE Vec square_of(Planar z) { return fma(z.re, z.re, z.im * z.im); }
INLINE Planar times(Planar a, Planar b) {
    return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

// Halving the exponent comes within 6% of the square root.
INLINE Vec rough_root(Vec v) { return Vec((Words(v) >> 1) + 0x1fc00000); }

INLINE Planar select(Mask mask, Planar a, Planar b) {
    return {mask ? a.re : b.re, mask ? a.im : b.im};
}

template <class V>
INLINE PlanarOf<V> held(PlanarOf<V> z) {
    return {held(z.re), held(z.im)};
}

INLINE Lanes rows_reversed(Lanes a, Size rows) { return {&a(rows - 1, 0), 0, -a.row, a.col}; }
INLINE Lanes reversed(Lanes a, Size n) { return {&a(n - 1, n - 1), 0, -a.row, -a.col}; }

INLINE void set_identity(Lanes a, Size n) {
    for (Size i = 0; i < n; i++) {
        for (Size j = 0; j < n; j++) a(i, j) = Planar{};
        a(i, i).re = splat(1);
    }
}

// Rounding errors grow with the terms that are added in turn, so a longer sum is made of pieces.
constexpr Size MOST_TERMS = 64;

enum Update { SUBTRACT, SUBTRACT_CONJUGATING_A, SET, SET_CONJUGATING_B };
constexpr bool subtracts(Update how) { return how < SET; }

template <Update How, class V = Vec>
INLINE PlanarOf<V> accumulate(PlanarOf<V> sum, PlanarOf<V> a, PlanarOf<V> b) {
    if (How == SUBTRACT)
        return {fma(a.im, b.im, negated_fma(a.re, b.re, sum.re)),
                negated_fma(a.re, b.im, negated_fma(a.im, b.re, sum.im))};
    if (How == SUBTRACT_CONJUGATING_A)
        return {negated_fma(a.im, b.im, negated_fma(a.re, b.re, sum.re)),
                negated_fma(a.re, b.im, fma(a.im, b.re, sum.im))};
    const V re = fma(a.re, b.re, sum.re), im = fma(a.im, b.re, sum.im);
    if (How == SET) return {negated_fma(a.im, b.im, re), fma(a.re, b.im, im)};
    return {fma(a.im, b.im, re), negated_fma(a.re, b.im, im)};
}

// With `Adds`, a product that would be set is added to out once it is summed.
template <Update How, bool Adds, int Rows, int Cols, class V, class Ahead>
INLINE void update_tile(LanesOf<V> out, LanesOf<V> a, LanesOf<V> b, Size depth, Ahead &ahead) {
    auto cursor = ahead.cursor;
    PlanarOf<V> sums[Rows][Cols];
    UNROLL
    for (int n = 0; n < Rows * Cols; n++)
        sums[n / Cols][n % Cols] = subtracts(How) ? out(n / Cols, n % Cols) : PlanarOf<V>{};
    for (Size p = 0; p < depth; p++, a.data += a.col, b.data += b.row) {
        cursor.step();
        PlanarOf<V> left[Rows];
        UNROLL
        for (int i = 0; i < Rows; i++) left[i] = held(a(i, 0));
        UNROLL
        for (int j = 0; j < Cols; j++) {
            const PlanarOf<V> right = held(b(0, j));
            UNROLL
            for (int i = 0; i < Rows; i++) sums[i][j] = accumulate<How>(sums[i][j], left[i], right);
        }
    }
    ahead.cursor = cursor;
    UNROLL
    for (int n = 0; n < Rows * Cols; n++) {
        PlanarOf<V> &to = out(n / Cols, n % Cols), sum = sums[n / Cols][n % Cols];
        to = Adds ? PlanarOf<V>{to.re + sum.re, to.im + sum.im} : sum;
    }
}

// Two rows of this many columns fill the registers.
constexpr int TILE_COLS = COMPLEX_ACCUMULATORS >= 24 ? 4 : 2;

template <Update How, bool Adds, int Rows, int Cols = TILE_COLS, class V, class Ahead>
INLINE void update_rows(LanesOf<V> out, LanesOf<V> a, LanesOf<V> b, Size cols, Size depth,
                        Ahead &ahead) {
    Size j = 0;
    for (; j + Cols <= cols; j += Cols)
        update_tile<How, Adds, Rows, Cols>(out.from(0, j), a, b.from(0, j), depth, ahead);
    if constexpr (Cols > 1)
        update_rows<How, Adds, Rows, Cols / 2>(out.from(0, j), a, b.from(0, j), cols - j, depth,
                                               ahead);
}

// The first row of out, less that of b times the first element of a.
template <Update How = SUBTRACT>
INLINE void subtract_multiple(Lanes out, Lanes a, Lanes b, Size cols) {
    NoLookahead none;
    update_rows<How, false, 1, 1>(out, a, b, cols, 1, none);
}

template <Update How, bool Adds, class V, class Ahead>
INLINE void update_piece(LanesOf<V> out, LanesOf<V> a, LanesOf<V> b, Size rows, Size cols,
                         Size depth, Ahead &ahead) {
    if (rows == 2)
        update_rows<How, Adds, 2>(out, a, b, cols, depth, ahead);
    else
        update_rows<How, Adds, 1>(out, a, b, cols, depth, ahead);
}

template <Update How, class Ahead>
__attribute__((noinline)) void add_later_pieces(Lanes out, Lanes a, Lanes b, Size rows, Size cols,
                                                Size depth, Ahead &ahead) {
    for (Size p = MOST_TERMS; p < depth; p += MOST_TERMS)
        update_piece<How, true>(out, a.from(0, p), b.from(p, 0), rows, cols,
                                min(depth - p, MOST_TERMS), ahead);
}

// out -= a @ b, or out = a @ b, for one or two rows.
template <Update How, class V, class Ahead>
INLINE void update(LanesOf<V> out, LanesOf<V> a, LanesOf<V> b, Size rows, Size cols, Size depth,
                   Ahead &ahead) {
    if constexpr (subtracts(How)) {
        if (depth) update_piece<How, false>(out, a, b, rows, cols, depth, ahead);
    } else {
        update_piece<How, false>(out, a, b, rows, cols, min(depth, MOST_TERMS), ahead);
        if (depth > MOST_TERMS) add_later_pieces<How>(out, a, b, rows, cols, depth, ahead);
    }
}

template <Update How, class Ahead>
void set_product(Lanes out, Lanes a, Lanes b, Size rows, Size cols, Size depth, Ahead &ahead) {
    for (Size i = 0; i < rows; i += 2) {
        update<How>(out.from(i, 0), a.from(i, 0), b, min(rows - i, 2), cols, depth, ahead);
        ahead.catch_up_with(min(rows - i, 2) * cols * depth);
    }
}

// Rows i and i + 1, if there is one, of l^-1 b, where l has a unit diagonal. Those above are done.
template <Update How = SUBTRACT, class Ahead>
INLINE void forward_rows(Lanes l, Lanes b, Size i, Size n, Size cols, Ahead &ahead) {
    update<How>(b.from(i, 0), l.from(i, 0), b, min(n - i, 2), cols, i, ahead);
    if (i + 1 < n) subtract_multiple<How>(b.from(i + 1, 0), l.from(i + 1, i), b.from(i, 0), cols);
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

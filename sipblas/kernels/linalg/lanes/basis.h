// A second pass for normal equations that are too ill-conditioned, with one matrix in each lane.
//
// If p p^H + reg I = L D L^H, the rows of L^-1 p are nearly orthogonal however roughly L is known.
// Their normal equations lose nothing, so the whole is as accurate as a QR factorisation (this is
// CholeskyQR2). A lane that needs no second pass takes the identity for L, and keeps its bits.
#pragma once

#include "algebra.h"

namespace sipblas {
namespace {

// How many terms, in effect, a sum in pieces adds in turn.
INLINE Size depth_of_pieces(Size depth) { return min(depth, MOST_TERMS) + depth / MOST_TERMS; }

// The least eigenvalue that a Gram matrix with a unit diagonal needs to be solved in one pass. Its
// largest is judged by the mean squared length of its rows, which is as much as rounding feels.
template <int N = 0>
INLINE Vec least_eigenvalue_for_one_pass(Lanes gram, Size n, Size depth) {
    Vec reciprocals[N ? N : LONGEST_RIDGE_SIDE], squares = {};
    for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
        const Vec own = reciprocals[i] = 1 / gram(i, i).re;
        for (Size j = 0; j < i; j++) {
            const Planar z = gram(i, j), scaled = times(z, own);
            squares = fma(fma(z.re, scaled.re, z.im * scaled.im), reciprocals[j], squares);
        }
    });
    return fma(squares, splat(2.0f / n), splat(1)) *
           (1 / most_gram_condition(depth_of_pieces(depth)));
}

// A triangle with a unit diagonal. N is its side, or 0.
template <int N = 0>
struct Triangle {
    Lanes l;
    Size n;

    // b = L^-1 b
    template <Update How = SUBTRACT>
    INLINE void solve(Lanes b, Size cols) const {
        NoLookahead none;
        for_each_index<(N + 1) / 2>((n + 1) / 2, [&](Size pair) __attribute__((always_inline)) {
            forward_rows<How>(l, b, 2 * pair, N ? N : n, cols, none);
        });
    }

    // b = L^-T b, or with SUBTRACT_CONJUGATING_A, L^-H b.
    template <Update How>
    INLINE void solve_transposed(Lanes b, Size cols) const {
        Triangle{reversed(l.transposed(), n), n}.template solve<How>(rows_reversed(b, n), cols);
    }

    // p = L^-1 p, inverse = L^-1, and gram = p p^H + reg inverse inverse^H. `spare` is as large.
    INLINE void change(Lanes p, Size depth, Vec reg, Lanes inverse, Lanes gram, Lanes spare) const {
        NoLookahead none;
        solve(p, depth);
        set_gram(gram, p, n, depth, none);
        set_identity(inverse, n);
        solve(inverse, n);
        if (all_of(reg == 0)) return;
        for_each_index<(N + 1) / 2>((n + 1) / 2, [&](Size pair) __attribute__((always_inline)) {
            const Size i = 2 * pair, end = min(i + 2, n);
            update<SET_CONJUGATING_B>(spare.from(i, 0), inverse.from(i, 0), inverse.transposed(),
                                      end - i, end, end, none);
        });
        for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
            for (Size j = 0; j <= i; j++)
                gram(i, j) = {fma(spare(i, j).re, reg, gram(i, j).re),
                              fma(spare(i, j).im, reg, gram(i, j).im)};
        });
    }
};

}  // namespace
}  // namespace sipblas

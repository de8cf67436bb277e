// Triangular factors of one group of matrices in lanes, and substitution with them.
//
// Crout's order, two columns at a time, makes every step a product whose sums stay in registers.
// L has a unit diagonal; the diagonal that is stored holds the reciprocals of U's.
#pragma once

#include "pivots.h"

namespace sipblas {
namespace {

// The lookahead counts this for each column. Pivoting takes longer than the arithmetic.
constexpr Size factoring_work(bool hermitian, Size n) { return hermitian ? n * n / 4 + 1 : n * n; }

// A Hermitian matrix is positive definite, needs no pivoting, and is read from its lower triangle.
// A pivot that is zero, or whose square underflows, leaves infinities or NaN.
template <bool Hermitian, int N, class Ahead>
INLINE void factor(Lanes a, Size n, Choice *exchanges, Ahead &ahead) {
    for_each_index<N>(n, [&](Size j) __attribute__((always_inline)) {
        const Lanes t = a.transposed();
        if (j % 2 == 0)
            update<SUBTRACT>(t.from(j, j), t.from(j, 0), t.from(0, j), min(n - j, 2), n - j, j,
                             ahead);
        else
            subtract_multiple(t.from(j, j), t.from(j, j - 1), t.from(j - 1, j), n - j);

        if constexpr (Hermitian) {
            a(j, j) = Planar{a(j, j).re > 0 ? a(j, j).re : Vec{}, Vec{}};
            for (Size i = j + 1; i < n; i++) a(j, i) = conjugate(a(i, j));
        } else {
            exchanges[j] = choose_pivot(a, j, n);
            exchange_rows(a, n, j, exchanges[j], ahead);
        }
        const Planar pivot = a(j, j);
        const Vec scale = 1.0f / fma(pivot.re, pivot.re, pivot.im * pivot.im);
        const Planar reciprocal = {pivot.re * scale, -pivot.im * scale};
        a(j, j) = reciprocal;
        for (Size i = j + 1; i < n; i++) a(i, j) = times(a(i, j), reciprocal);

        if (!Hermitian && j % 2) forward_rows(a, a.from(0, j + 1), j - 1, n, n - j - 1, ahead);
        ahead.catch_up_with(factoring_work(Hermitian, n));
    });
}

// b = U^-1 b.
template <class Ahead>
INLINE void backward(Lanes lu, Lanes b, Size n, Size cols, Ahead &ahead) {
    auto finish = [&](Size i, Size j, Planar sum)
                      __attribute__((always_inline)) { return b(i, j) = times(sum, lu(i, i)); };
    if (n % 2)
        for (Size j = 0; j < cols; j++) finish(n - 1, j, b(n - 1, j));
    for (Size i = n - n % 2 - 2; i >= 0; i -= 2) {
        update<SUBTRACT>(b.from(i, 0), lu.from(i, i + 2), b.from(i + 2, 0), 2, cols, n - i - 2,
                         ahead);
        for (Size j = 0; j < cols; j++)
            finish(i, j,
                   accumulate<SUBTRACT>(b(i, j), lu(i, i + 1), finish(i + 1, j, b(i + 1, j))));
    }
}

// b = (L U)^-1 b, a strip of columns at a time so that it stays in the L1 cache. The zeros above
// the diagonal of an `identity` are skipped.
template <int N, class Ahead>
INLINE void solve_with_lu(Lanes lu, Lanes b, Size n, Size cols, bool identity, Ahead &ahead) {
    constexpr Size STRIP = 4;
    for (Size j = 0; j < cols; j += STRIP) {
        const Size width = min(cols - j, STRIP), top = identity ? j : 0;
        for_each_index<(N + 1) / 2>((n + 1) / 2, [&](Size pair) __attribute__((always_inline)) {
            const Size i = 2 * pair;
            if (i < n - top)
                forward_rows(lu.from(top, top), b.from(top, j), i, n - top, width, ahead);
        });
        backward(lu, b.from(0, j), n, width, ahead);
        ahead.catch_up_with(n * n * width);
    }
}

}  // namespace
}  // namespace sipblas

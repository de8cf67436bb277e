// The implicit QR algorithm, for real tridiagonal and bidiagonal matrices.
//
// Each lane works on the last block that it has not yet split, with its own shift. Elsewhere it
// rotates by exactly nothing, so its result does not depend on how long its neighbours take.
#pragma once

#include "householder.h"

namespace sipblas {
namespace {

// This is LAPACK's limit for each row.
constexpr Size MOST_SWEEPS = 30;

struct Rotation {
    Vec cos, sin, length;
};

// Takes (x, y) to (length, 0) in the lanes that are `on`.
INLINE Rotation givens(Vec x, Vec y, Mask on) {
    const Vec square = fma(x, x, y * y), length = square_root(square);
    on &= square > NEGLIGIBLE_SQUARE;
    return {on ? x / length : splat(1), on ? y / length : Vec{}, on ? length : x};
}

INLINE void rotate(const Rotation &by, Vec &x, Vec &y) {
    const Vec was = x, other = y;
    x = fma(by.cos, was, by.sin * other), y = negated_fma(by.sin, was, by.cos * other);
}

// The product of all rotations on one side: a real orthogonal matrix, stored by columns. Of side 0,
// it stands for vectors that are not wanted.
struct Basis {
    Size n;
    Vec *data;

    Basis(Size side, Scratch &scratch) : n(side), data(take_array<Vec>(scratch, n * (n | 1))) {}

    INLINE Vec *column(Size j) const { return data + j * (n | 1); }
    INLINE void reset() const {
        for (Size j = 0; j < n; j++)
            for (Size i = 0; i < n; i++) column(j)[i] = splat(i == j);
    }
    INLINE void rotate_columns(Size j, const Rotation &by) const {
        Vec *x = column(j), *y = column(j + 1);
        for (Size i = 0; i < n; i++) rotate(by, x[i], y[i]);
    }
    INLINE void exchange(Size j, Size k, Mask where) const {
        Vec *x = column(j), *y = column(k);
        for (Size i = 0; i < n; i++) {
            const Vec was = x[i];
            x[i] = where ? y[i] : was, y[i] = where ? was : y[i];
        }
    }
    // Zeros go below it. Small rotations have a cosine of 1, and so lengthen the columns: one
    // step of Newton's method undoes that. Adding zero undoes what idle ones do to the sign of a
    // zero.
    INLINE void copy_to(Lanes to, Size rows) const {
        for (Size j = 0; j < n; j++) {
            Vec square = {};
            for (Size i = 0; i < n; i++) square = fma(column(j)[i], column(j)[i], square);
            const Vec factor = negated_fma(square, splat(0.5f), splat(1.5f));
            for (Size i = 0; i < n; i++) to(i, j) = {fma(column(j)[i], factor, Vec{}), Vec{}};
            for (Size i = n; i < rows; i++) to(i, j) = Planar{};
        }
    }
};

template <int Distance = LANES / 2>
INLINE float largest_lane(Vec v) {
    const Vec other = shuffle<partner_lane<Distance>>(v, v);
    v = other > v ? other : v;
    if constexpr (Distance > 1) return largest_lane<Distance / 2>(v);
    return v[0];
}

// Rows first to last of each lane. A lane that is done has a last of 0.
struct Block {
    Vec first, last;
    Vec before, between, corner;  // These are its last 2 x 2 block.
    Vec smallest;                 // No diagonal element is smaller.
    Size begin, end;              // All lanes' elements of e lie between.

    INLINE Mask has(Size i) const { return (first <= float(i)) & (last > float(i)); }
};

// A matrix with diagonal d, and e beside it.
struct Band {
    Size n;
    Vec d[LONGEST_SIDE], e[LONGEST_SIDE];

    // Calls sweep(block) until e is zero. Returns the lanes in which that came about.
    template <class Sweep>
    INLINE Mask iterate(Sweep sweep) {
        e[n - 1] = Vec{};
        Words size = {};
        for (Size i = 0; i < n; i++) size = larger(size, size_bits({d[i], e[i]}));
        Block block;
        block.end = n - 1;
        for (Size count = 0;; count++) {
            split(block, Vec(size) * 0x1p-30f);
            if (!block.end || count == MOST_SWEEPS * n) return block.last == 0;
            sweep(block);
        }
    }

    // Clears the elements of e that are negligible beside their neighbours, or below the floor.
    INLINE void split(Block &b, Vec floor) {
        b.first = splat(n), b.last = b.before = b.between = b.corner = b.smallest = Vec{};
        Mask was_joined = {};
        for (Size i = 0; i < b.end; i++) {
            const Vec here = absolute(d[i]), next = absolute(d[i + 1]);
            const Mask joined = absolute(e[i]) > fma(here + next, splat(0x1p-24f), floor);
            const Mask starts = joined & ~was_joined;
            e[i] = joined ? e[i] : Vec{}, was_joined = joined;
            b.first = starts ? splat(i) : b.first, b.last = joined ? splat(i + 1) : b.last;
            b.smallest = starts | (joined & (here < b.smallest)) ? here : b.smallest;
            b.before = joined ? d[i] : b.before, b.corner = joined ? d[i + 1] : b.corner;
            b.between = joined ? e[i] : b.between;
        }
        b.begin = -largest_lane(-b.first), b.end = largest_lane(b.last);
    }

    // The matrix is symmetric, and the shift Wilkinson's. d ends as the eigenvalues.
    Mask diagonalize(const Basis &vectors) {
        vectors.reset();
        return iterate([&](const Block &b) __attribute__((always_inline)) {
            const Vec half = (b.before - b.corner) * 0.5f, square = b.between * b.between;
            const Vec root = square_root(fma(half, half, square));
            const Vec shift = b.corner - square / (half < 0 ? half - root : half + root);
            Vec x = {}, bulge = {};
            for (Size i = b.begin; i < b.end; i++) {
                const Mask starts = b.first == float(i);
                const Rotation by =
                    givens(starts ? d[i] - shift : x, starts ? e[i] : bulge, b.has(i));
                if (i > b.begin) e[i - 1] = starts ? x : by.length;
                const Vec t = fma(d[i + 1] - d[i], by.sin, by.cos * (e[i] + e[i]));
                d[i] = fma(by.sin, t, d[i]), d[i + 1] = negated_fma(by.sin, t, d[i + 1]);
                x = e[i] = fma(by.cos, t, -e[i]);
                bulge = by.sin * e[i + 1], e[i + 1] *= by.cos;
                vectors.rotate_columns(i, by);
            }
        });
    }

    // The matrix is upper bidiagonal (Golub and Kahan). d ends as signed singular values.
    Mask diagonalize(const Basis &left, const Basis &right) {
        left.reset(), right.reset();
        return iterate([&](const Block &b) __attribute__((always_inline)) {
            // The smaller singular value of the last 2 x 2. A far smaller element above it would
            // swallow the shift, but sweeps without one bring that element down (Demmel and Kahan).
            const Vec p = absolute(b.before), q = absolute(b.corner),
                      square = b.between * b.between;
            Vec shift =
                2 * p * q /
                (square_root(fma(p + q, p + q, square)) + square_root(fma(p - q, p - q, square)));
            const Mask shifts = b.smallest > shift * 0x1p-12f;
            Vec x = {}, bulge = {};
            for (Size i = b.begin; i < b.end; i++) {
                const Mask starts = b.first == float(i), on = b.has(i);
                const Vec head = shifts ? (d[i] - shift) * (1 + shift / d[i]) : d[i];
                const Rotation columns = givens(starts ? head : x, starts ? e[i] : bulge, on);
                if (i > b.begin) e[i - 1] = starts ? x : columns.length;
                rotate(columns, d[i], e[i]);
                const Rotation rows = givens(d[i], columns.sin * d[i + 1], on);
                d[i] = rows.length, d[i + 1] *= columns.cos;
                rotate(rows, e[i], d[i + 1]);
                x = e[i], bulge = rows.sin * e[i + 1], e[i + 1] *= rows.cos;
                right.rotate_columns(i, columns), left.rotate_columns(i, rows);
            }
        });
    }

    // Puts d in order by Batcher's merge exchange, whose comparisons are the same in every lane.
    template <bool Ascending, class... Bases>
    void sort(const Bases &...bases) {
        Size top = 1;
        while (2 * top < n) top *= 2;
        for (Size p = top; p; p /= 2)
            for (Size q = top, r = 0, gap = p; gap; gap = q - p, q /= 2, r = p)
                for (Size i = 0; i + gap < n; i++) {
                    if ((i & p) != r) continue;
                    const Vec low = d[i], high = d[i + gap];
                    const Mask wrong = Ascending ? high < low : high > low;
                    d[i] = wrong ? high : low, d[i + gap] = wrong ? low : high;
                    (bases.exchange(i, i + gap, wrong), ...);
                }
    }
};

}  // namespace
}  // namespace sipblas

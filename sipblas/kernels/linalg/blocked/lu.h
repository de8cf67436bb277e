// LU factors of one matrix with partial pivoting, by halves, so that nearly all work is products.
//
// L has a unit diagonal; the diagonal that is stored holds the reciprocals of U's.
#pragma once

#include "dense.h"

namespace sipblas::blocked {
namespace {

// Up to this side, halving costs more than it saves.
constexpr Size LEAF = 4;
INLINE Size first_half(Size n) { return round_up(n / 2, LEAF); }

// b = t^-1 b for a lower or upper triangle. `Unit` ignores the diagonal.
template <bool Lower, bool Unit, class T>
void solve_triangle(Dense<T> t, Dense<T> b, Multiplier &multiplier) {
    const Size n = b.rows;
    if (!multiplier.allows(b.cols)) return;
    if (n <= LEAF) {
        for (Size j = 0; j < b.cols; j++)
            for (Size step = 0; step < n; step++) {
                const Size i = Lower ? step : n - 1 - step;
                Number<T> x = b(i, j);
                for (Size p = Lower ? 0 : i + 1; p < (Lower ? i : n); p++) x -= t(i, p) * b(p, j);
                b(i, j) = Unit ? x : x * t(i, i);
            }
        return;
    }
    const Size half = first_half(n), count = Lower ? half : n - half;
    const Size first = Lower ? 0 : half, second = Lower ? half : 0;
    const Dense<T> solved = b.from_row(first, count), rest = b.from_row(second, n - count);
    solve_triangle<Lower, Unit>(t.block(first, first, 0, 0), solved, multiplier);
    multiplier.subtract(rest, t.block(second, first, n - count, count), solved);
    solve_triangle<Lower, Unit>(t.block(second, second, 0, 0), rest, multiplier);
}

// Exchanges row i with row others[i], for i from `first` to before `end`, or undoes that.
template <class T>
void exchange(Dense<T> b, const Size *others, Size first, Size end, bool undo,
              Multiplier &multiplier) {
    for (Size j = 0; j < b.cols && multiplier.allows(end - first); j++)
        for (Size step = first; step < end; step++) {
            const Size i = undo ? first + end - 1 - step : step;
            const Number<T> was = b(i, j);
            b(i, j) = b(others[i], j), b(others[i], j) = was;
        }
}

template <class T>
INLINE void exchange_columns(Dense<T> a, Size j, Size other) {
    for (Size i = 0; i < a.rows && j != other; i++) {
        const Number<T> was = a(i, j);
        a(i, j) = a(i, other), a(i, other) = was;
    }
}

enum Pivoting {
    PARTIAL,
    FLUSHING,  // It is partial too: see negligible_after.
    DEFINITE   // There is none, as the matrix must be Hermitian and positive definite.
};

template <class T>
struct Lu {
    Dense<T> a;  // It is at least as tall as wide.
    Size *pivots;
    T *work;  // It holds one column.
    Pivoting pivoting;
    Multiplier &multiplier;

    // Returns false at a pivot that is zero or not finite.
    bool factor() { return factor(0, a.cols) && !multiplier.stopped; }

    void exchange_rows(Dense<T> b, Size first, Size end, bool undo = false) const {
        if (pivoting != DEFINITE) exchange(b, pivots, first, end, undo, multiplier);
    }

    void solve(Dense<T> b) const {
        exchange_rows(b, 0, a.cols);
        solve_triangle<true, true>(a, b, multiplier);
        solve_triangle<false, false>(a, b, multiplier);
    }

    // x = a^-1. The zeros above the identity's diagonal stay, until the columns are exchanged.
    void invert(Dense<T> x) const {
        const Size n = a.cols, width = round_up(n / 8 + 1, 4 * LEAF);
        for (Size j = 0; j < n && multiplier.allows(n); j++)
            x.block(0, j, n, 1).clear(), x(j, j).re = 1;
        for (Size j = 0; j < n; j += width)
            solve_triangle<true, true>(a.block(j, j, 0, 0), x.block(j, j, n - j, min(n - j, width)),
                                       multiplier);
        solve_triangle<false, false>(a, x, multiplier);
        for (Size j = n - 1; j >= 0 && multiplier.allows(n); j--) exchange_columns(x, j, pivots[j]);
    }

    // By how little the elements of the factors must change, each by its own size and at random, to
    // change the solution for the probe wholly. Unlike the usual rcond, no scaling changes it, and
    // it is not small for a triangular matrix. `vectors` has two columns.
    T rcond(Dense<T> vectors) const {
        const Size n = a.cols;
        const Dense<T> right = vectors.block(0, 0, n, 1), left = vectors.block(0, 1, n, 1);
        for (Size i = 0; i < n; i++) right(i, 0) = {probe_element(i).re, probe_element(i).im};
        solve_triangle<true, true>(a, right, multiplier);
        solve_triangle<false, false>(a, right, multiplier);
        normalize(right);

        // left is the conjugate of (L U)^-H right.
        T change = 0;
        for (Size j = 0; j < n && multiplier.allows(n); j++) {
            Number<T> x = right(j, 0).conjugate();
            for (Size i = 0; i < j; i++) x -= a(i, j) * left(i, 0);
            left(j, 0) = x * a(j, j);
            work[j] = right(j, 0).square() / a(j, j).square();
            for (Size i = 0; i < j; i++) work[i] += a(i, j).square() * right(j, 0).square();
            change += right(j, 0).square();
        }
        for (Size j = n - 1; j >= 0; j--) {
            Number<T> x = left(j, 0);
            for (Size i = j + 1; i < n; i++) x -= a(i, j) * left(i, 0);
            left(j, 0) = x;
        }
        change /= normalize(left);
        T errors = 0;
        for (Size j = 0; j < n; j++) {
            T weight = left(j, 0).square();
            for (Size i = j + 1; i < n; i++) weight += a(i, j).square() * left(i, 0).square();
            errors += weight * work[j];
        }
        return change / root(errors);
    }

    static T root(T x) { return is_same<T, long double> ? __builtin_sqrtl(x) : __builtin_sqrt(x); }

   private:
    // Returns the size that it divides by.
    static T normalize(Dense<T> column) {
        T size = 0;
        for (Size i = 0; i < column.rows; i++) size += column(i, 0).size();
        for (Size i = 0; i < column.rows; i++) column(i, 0) = column(i, 0) * (1 / size);
        return size;
    }

    // Scaled first, as the square could be out of range. A power of two keeps exact cases exact.
    static Number<T> reciprocal_of(Number<T> z) {
        const int exponent = exponent_of(z);
        const Number<T> unit = times_two_to(z, -exponent);
        return times_two_to(unit.conjugate() * (1 / unit.square()), -exponent);
    }

    Size largest_in_column(Size j) const {
        Size best = j;
        T largest = 0;
        for (Size i = j; i < a.rows; i++)
            if (a(i, j).size() > largest) best = i, largest = a(i, j).size();
        return best;
    }

    // With partial pivoting no element of L exceeds 1, so most pivots are plainly not in danger.
    bool flush_column(Size j, T pivot) {
        T most = 0;
        for (Size p = 0; p < j; p++) most += a(p, j).size();
        if (pivot > most * T(0x1p-10)) return false;
        for (Size i = j; i < a.rows; i++) work[i] = 0;
        for (Size p = 0; p < j && multiplier.allows(a.rows); p++)
            for (Size i = j; i < a.rows; i++) work[i] += a(i, p).size() * a(p, j).size();
        for (Size i = j; i < a.rows; i++)
            if (a(i, j).size() <= work[i] * T(negligible_after(j))) a(i, j) = {};
        return true;
    }

    // Exchanges go across the whole matrix only where flushing needs the earlier columns in order.
    bool factor(Size first, Size end) {
        if (multiplier.stopped) return false;
        if (end - first <= LEAF) return factor_leaf(first, end);
        const Size half = first_half(end - first), middle = first + half, below = a.rows - middle;
        if (!factor(first, middle)) return false;
        const Dense<T> upper = a.block(first, middle, half, end - middle);
        exchange_rows(a.block(0, middle, a.rows, end - middle), first, middle);
        solve_triangle<true, true>(a.block(first, first, 0, 0), upper, multiplier);
        multiplier.subtract(a.block(middle, middle, below, end - middle),
                            a.block(middle, first, below, half), upper);
        if (!factor(middle, end)) return false;
        if (pivoting == PARTIAL) exchange_rows(a.block(0, first, a.rows, half), middle, end);
        return true;
    }

    bool factor_leaf(Size first, Size end) {
        const bool flushes = pivoting == FLUSHING;
        for (Size j = first; j < end; j++) {
            if (pivoting == DEFINITE && !(a(j, j).re > 0)) return false;
            pivots[j] = pivoting == DEFINITE ? j : largest_in_column(j);
            if (flushes && flush_column(j, a(pivots[j], j).size()))
                pivots[j] = largest_in_column(j);
            const Size start = flushes ? 0 : first;
            exchange_rows(a.block(0, start, a.rows, end - start), j, j + 1);
            const T size = a(j, j).size();
            if (!(size > 0 && size - size == 0)) return false;
            const Number<T> reciprocal = a(j, j) = reciprocal_of(a(j, j));
            for (Size i = j + 1; i < a.rows; i++) a(i, j) = a(i, j) * reciprocal;
            const Size below = a.rows - j - 1, beside = end - j - 1;
            if (beside)
                multiplier.subtract(a.block(j + 1, j + 1, below, beside),
                                    a.block(j + 1, j, below, 1), a.block(j, j + 1, 1, beside));
        }
        return true;
    }
};

}  // namespace
}  // namespace sipblas::blocked

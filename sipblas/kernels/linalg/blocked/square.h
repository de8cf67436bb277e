// Inverse and solve for one matrix at a time, at any size and scale.
#pragma once

#include "../systems.h"
#include "lu.h"
#include "scaling.h"
#include "workspace.h"

namespace sipblas::blocked {
namespace {

template <class T>
struct SquareSolver {
    const Systems s;
    Workspace &work;
    Multiplier &multiplier = work.multiplier;
    const Size n = s.n, width = strip_width(n, s.k);
    const Dense<T> a = work.take<T>(n, n), strip = work.take<T>(n, width),
                   vectors = work.take<T>(n, 2);
    int *const row_exponents = work.take<int>(n), *const column_exponents = work.take<int>(n),
               *const b_exponents = work.take<int>(width);
    Lu<T> lu = {a, work.take<Size>(n), work.take<T>(n), PARTIAL, multiplier};

    SquareSolver(const Batch &batch, Workspace &work) : s{batch}, work(work) {}

    // Returns rcond. The rows are scaled each by itself, or all alike.
    T factor(Size index, bool scales_rows) {
        work.load(a, s.a, index);
        const Range rows = measure_rows(a, row_exponents, multiplier);
        if (rows.least == ZERO_EXPONENT || rows.most == INFINITE_EXPONENT) return 0;
        for (Size i = 0; i < n && !scales_rows; i++) row_exponents[i] = rows.most;
        scale_columns(a, row_exponents, column_exponents, multiplier);
        return lu.factor() ? lu.rcond(vectors) : 0;
    }

    // Scaling the rows changes the pivots, and for some matrices, such as Vandermonde's, for the
    // worse. So where it leaves doubt the rows are also tried as given, and rcond decides.
    bool factor_and_judge(Size index) {
        const T scaled = factor(index, true);
        if (s.gram_depth) return suits_normal_equations(scaled, n, s.gram_depth);
        if (is_same<T, float> || scaled > TRUSTED_RCOND) return scaled > TRUSTED_RCOND;
        const int spread = range_of(row_exponents, n).spread();
        if (spread <= 3 || spread >= SPREAD<T>) return !is_singular(scaled, n);
        const T as_given = factor(index, false);
        const bool goes_back = !(as_given > scaled) && !is_singular(scaled, n);
        return !is_singular(goes_back ? factor(index, true) : as_given, n);
    }

    Status run(Size index) {
        if (!factor_and_judge(index)) return SINGULAR;
        for (Size first = 0; first < s.k && !multiplier.stopped; first += width) {
            const Dense<T> x = strip.block(0, 0, n, min(s.k - first, width));
            if (s.b.data) {
                work.load(x, s.b, index, first);
                scale_right_sides(x, row_exponents, b_exponents, multiplier);
                lu.solve(x);
            } else {
                for (Size j = 0; j < n; j++) b_exponents[j] = -row_exponents[j];
                lu.invert(x);
            }
            work.store(s.results[0], index, first, x.cols, [&](Size i, Size j) {
                return times_two_to(Number<double>{x(i, j).re, x(i, j).im},
                                    b_exponents[j] - column_exponents[i]);
            });
        }
        return SOLVED;
    }
};

}  // namespace
}  // namespace sipblas::blocked

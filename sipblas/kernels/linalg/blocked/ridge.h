// Ridge regression for one matrix at a time, at any size and scale, in double precision.
//
// It is least squares with sqrt(reg) I under a. Where the normal equations are very
// ill-conditioned, it factors that matrix as L U and takes the normal equations of L, which
// pivoting keeps far better (Peters and Wilkinson). For a result in double precision, either may
// need the second pass of lanes/basis.h.
#pragma once

#include "../systems.h"
#include "lu.h"
#include "scaling.h"
#include "workspace.h"

namespace sipblas::blocked {
namespace {

template <class T>
class RidgeSolver {
   public:
    RidgeSolver(const Systems &systems, Workspace &work) : s(systems), work(work) {}

    // DOUBTFUL means that T has too little range.
    Status run(Size index) {
        const double reg = number_at(s.inputs[DAMPING], index);
        Status status = load_and_scale(index, reg);
        if (status == SOLVED) status = factor(reg > 0);
        for (Size first = 0; status == SOLVED && first < s.k && !multiplier.stopped;
             first += width) {
            const Size cols = min(s.k - first, width);
            const Dense<T> x =
                wide ? solve_wide(index, first, cols) : solve_tall(index, first, cols);
            work.store(s.results[0], index, first, cols, [&](Size i, Size j) {
                return times_two_to(x(i, j), b_exponents[j] - (wide ? 0 : column_exponents[i]));
            });
        }
        return status;
    }

   private:
    const Systems &s;
    Workspace &work;
    Multiplier &multiplier = work.multiplier;
    const bool wide = s.m < s.n;
    const Size side = min(s.m, s.n), depth = max(s.m, s.n), height = depth + side,
               width = strip_width(side, s.k);
    // This is a, or its adjoint if it is wide. It ends as L, and `adjoint` as -L^H.
    const Dense<T> matrix = work.take<T>(height, side), adjoint = work.take<T>(side, height);
    const Dense<T> gram = work.take<T>(side, side), upper = work.take<T>(side, side),
                   basis = work.take<T>(side, s.is_retry ? 0 : side),
                   tall = work.take<T>(s.b.data ? height : 0, width),
                   small = work.take<T>(side, width), vectors = work.take<T>(side, 2);
    int *const row_exponents = work.take<int>(depth),
               *const column_exponents = work.take<int>(side),
               *const b_exponents = work.take<int>(width);
    // The first says where each row went, and the second lists exchanges.
    Size *const row_order = work.take<Size>(height), *const column_order = work.take<Size>(side);
    Lu<T> lu = {matrix, work.take<Size>(side), work.take<T>(height), FLUSHING, multiplier};
    Lu<T> gram_lu = {gram, work.take<Size>(side), lu.work, DEFINITE, multiplier};
    bool eliminated = false, has_basis = false;

    // Scaling a row would change the problem, so the rows must not be too far apart for T.
    Status load_and_scale(Size index, double reg) {
        const Dense<T> a = matrix.from_row(0, depth);
        work.load(a, wide ? transposed(s.a) : s.a, index, 0, wide);
        const Range rows = measure_rows(a, row_exponents, multiplier);
        if (rows.most == INFINITE_EXPONENT || !__builtin_isfinite(reg)) return SINGULAR;
        const Number<T> root = {Lu<T>::root(reg), 0};
        int smallest = scale_columns(a, nullptr, column_exponents, multiplier, exponent_of(root));
        if (multiplier.stopped || (reg == 0 && has_zero_column(a))) return SINGULAR;
        int most = ZERO_EXPONENT;
        matrix.from_row(depth, side).clear();
        for (Size j = 0; j < side; j++) {
            matrix(depth + j, j).re = times_two_to(root, -column_exponents[j]).re;
            most = max(most, column_exponents[j]);
        }
        if (reg > 0) smallest = min(smallest, exponent_of(root) - most);
        for (Size i = 0; i < depth; i++) {
            // The row's largest element alone usually shows that it is large enough.
            if (row_exponents[i] == ZERO_EXPONENT || row_exponents[i] - most > -SPREAD<T>) continue;
            int own = ZERO_EXPONENT;
            for (Size j = 0; j < side; j++) own = max(own, exponent_of(a(i, j)));
            smallest = min(smallest, own);
        }
        return smallest > -SPREAD<T> ? SOLVED : DOUBTFUL;
    }
    static bool has_zero_column(Dense<T> a) {
        for (Size j = 0, i; j < a.cols; j++) {
            for (i = 0; i < a.rows && a(i, j).size() == 0;) i++;
            if (i == a.rows) return true;
        }
        return false;
    }

    // Of the first `rows` rows; those below are diagonal. One triangle mirrors the other.
    bool factor_gram(Size rows) {
        const Size width = round_up(side / 8 + 1, 2 * LEAF);
        set_adjoint(adjoint, matrix.from_row(0, rows), T(-1), multiplier);
        gram.clear();
        for (Size j = 0; j < side; j += width) {
            const Size cols = min(side - j, width), below = side - j - cols;
            multiplier.subtract(gram.block(j, j, side - j, cols),
                                adjoint.block(j, 0, side - j, rows),
                                matrix.block(0, j, rows, cols));
            set_adjoint(gram.block(j, j + cols, cols, below), gram.block(j + cols, j, below, cols),
                        T(1), multiplier);
        }
        for (Size i = rows; i < height; i++)
            gram(i - rows, i - rows).re += matrix(i, i - rows).square();
        return gram_lu.factor();
    }

    // The largest first, or the rows of reg would fill with numbers that dwarf it.
    void sort_columns(bool is_damped) {
        for (Size j = 0; j < side; j++) row_order[j] = is_damped ? column_exponents[j] : 0;
        for (Size j = 0; j < side; j++) {
            Size largest = j;
            for (Size i = j + 1; i < side; i++)
                if (row_order[i] > row_order[largest]) largest = i;
            column_order[j] = largest, row_order[largest] = row_order[j];
            if (multiplier.allows(height)) exchange_columns(matrix, j, largest);
        }
    }

    Status factor(bool is_damped) {
        eliminated = has_basis = false;
        const Range columns = range_of(column_exponents, side);
        const int imbalance = is_damped ? min(columns.spread(), 64) : 0;
        const T least_rcond = __builtin_ldexp(trusted_rcond_in_double(min(depth, 1024)), imbalance);
        lu.a.rows = is_damped ? height : depth;
        // If the lanes had the range, they doubted the rank, and the Gram matrix would often fail.
        const bool has_failed = s.is_hard &&
                                is_in_range_for_products(__builtin_ldexp(1, columns.least)) &&
                                is_in_range_for_products(__builtin_ldexp(1, columns.most));
        if (!has_failed && least_rcond < 1 && factor_gram(depth))
            if (const T rcond = gram_lu.rcond(vectors); rcond > least_rcond)
                return suits_normal_equations(rcond, side, min(depth, LONGEST_PIECE))
                           ? SOLVED
                           : second_pass(lu.a.rows);
        sort_columns(is_damped);
        if (!lu.factor()) return SINGULAR;
        if (!is_damped && is_singular(lu.rcond(vectors), side)) return SINGULAR;
        eliminated = true;
        upper.clear();
        for (Size j = 0; j < side; j++)
            for (Size i = 0; i <= j; i++) upper(i, j) = matrix(i, j), matrix(i, j) = {T(i == j), 0};
        if (!factor_gram(height)) return SINGULAR;
        // The errors of L's normal equations are multiplied by U's whole condition number.
        return second_pass(height);
    }

    // Leaves Gram's factor L below the diagonal of `basis`, and its adjoint above.
    Status second_pass(Size rows) {
        if (s.is_retry) return SOLVED;
        has_basis = true;
        for (Size j = 0; j < side && multiplier.allows(side); j++)
            for (Size i = j + 1; i < side; i++)
                basis(i, j) = gram(i, j), basis(j, i) = gram(i, j).conjugate();
        const Dense<T> across = adjoint.block(0, 0, side, rows);
        set_adjoint(across, matrix.from_row(0, rows), T(1), multiplier);
        solve_triangle<true, true>(basis, across, multiplier);
        set_adjoint(matrix, across, T(1), multiplier);
        return factor_gram(rows) ? SOLVED : SINGULAR;
    }

    // U^-1 (L^H L)^-1 L^H b
    Dense<T> solve_tall(Size index, Size first, Size cols) {
        const Dense<T> x = small.block(0, 0, side, cols), b = tall.block(0, 0, height, cols);
        if (s.b.data) {
            work.load(b.from_row(0, depth), s.b, index, first);
            scale_right_sides(b.from_row(0, depth), nullptr, b_exponents, multiplier);
            b.from_row(depth, side).clear();
            if (eliminated) lu.exchange_rows(b, 0, side);
            x.clear();
            multiplier.subtract(x, adjoint.block(0, 0, side, eliminated ? height : depth), b);
        } else {
            if (first == 0) find_row_order();
            for (Size j = 0; j < cols; j++) {
                for (Size i = 0; i < side; i++) x(i, j) = adjoint(i, row_order[first + j]) * T(-1);
                b_exponents[j] = 0;
            }
        }
        gram_lu.solve(x);
        if (has_basis) solve_triangle<false, true>(basis, x, multiplier);
        if (eliminated) {
            solve_triangle<false, false>(upper, x, multiplier);
            exchange(x, column_order, 0, side, true, multiplier);
        }
        return x;
    }

    // The adjoint of that: L (L^H L)^-1 U^-H b
    Dense<T> solve_wide(Size index, Size first, Size cols) {
        const Dense<T> b = small.block(0, 0, side, cols), x = tall.block(0, 0, height, cols);
        work.load(b, s.b, index, first);
        scale_right_sides(b, column_exponents, b_exponents, multiplier);
        if (eliminated) {
            exchange(b, column_order, 0, side, false, multiplier);
            if (first == 0) set_adjoint(adjoint, upper, T(1), multiplier);
            solve_triangle<true, false>(adjoint, b, multiplier);
        }
        if (has_basis) solve_triangle<true, true>(basis, b, multiplier);
        gram_lu.solve(b);
        for (Size j = 0; j < cols; j++)
            for (Size i = 0; i < side; i++) b(i, j) = b(i, j) * T(-1);
        x.clear();
        multiplier.subtract(x, matrix, b);
        if (eliminated) lu.exchange_rows(x, 0, side, true);
        return x;
    }

    void find_row_order() {
        for (Size i = 0; i < height; i++) row_order[i] = i;
        for (Size i = eliminated ? side - 1 : -1; i >= 0; i--) {
            const Size was = row_order[i];
            row_order[i] = row_order[lu.pivots[i]], row_order[lu.pivots[i]] = was;
        }
    }
};

// Rows that are too far apart for double precision take long double, in the same scratch.
struct Ridge {
    const Systems s;
    Workspace &work;
    const Scratch start = work.scratch;
    RidgeSolver<double> usual = {s, work};
    RidgeSolver<long double> extended = {s, (work.scratch = start, work)};

    Ridge(const Batch &batch, Workspace &work) : s{batch}, work(work) {}

    Status run(Size index) {
        const Status status = usual.run(index);
        return status == DOUBTFUL ? extended.run(index) : status;
    }
};

}  // namespace
}  // namespace sipblas::blocked

// QR, eigenvectors, singular vectors and the pseudo-inverse for one matrix at a time, by LAPACK.
//
// LAPACK may never return from a NaN, so it is given none.
#pragma once

#include "triangular.h"

namespace sipblas::blocked {
namespace {

// A matrix or its transpose.
struct Oriented {
    Dense<double> a;
    bool is_transposed;

    INLINE Number<double> &operator()(Size i, Size j) const {
        return is_transposed ? a(j, i) : a(i, j);
    }
};

// The twin of `fix_phase` in lanes/spectral.h, for column j. A very long column may have no element
// that is large enough, and then its largest serves.
INLINE Number<double> fix_phase(Oriented v, Size j, Size n) {
    Size row = 0;
    for (Size i = 1; i < n && v(row, j).square() <= LEAST_PHASE_SQUARE; i++)
        if (v(i, j).square() > v(row, j).square()) row = i;
    const double size = __builtin_sqrt(v(row, j).square());
    const Number<double> phase = v(row, j).conjugate() * (1 / size);
    for (Size i = 0; i < n; i++) v(i, j) = v(i, j) * phase;
    v(row, j) = {size, 0};
    return phase;
}

// Each column is scaled by itself, and the diagonal of R is not negative.
struct Qr {
    const Batch &batch;
    Workspace &work;
    const Size m = batch.inputs[MATRIX].rows, n = batch.inputs[MATRIX].cols, side = min(m, n);
    const Dense<double> a = work.take(m, n), taus = work.take(side, 1),
                        spare = work.take(min(side, LAPACK_BLOCK) * n, 1);
    int *const exponents = work.take<int>(n);
    double *const signs = work.take<double>(side);

    Qr(const Batch &batch, Workspace &work) : batch(batch), work(work) {}

    Status run(Size index) const {
        const Lapack *lapack = batch.lapack;
        work.load(a, batch.inputs[MATRIX].view, index);
        if (!is_finite(a)) return SINGULAR;
        scale_columns(a, nullptr, exponents, work.multiplier);
        if (!work.multiplier.allows(m * n * side)) return SINGULAR;
        int info;
        call(lapack, lapack->zgeqrf, m, n, a.data, a.ld, taus.data, spare.data, spare.rows, &info);
        for (Size i = 0; i < side; i++) signs[i] = a(i, i).re < 0 ? -1 : 1;
        work.store(batch.results[1], index, 0, n, [&](Size i, Size j) {
            const Number<double> z = i <= j ? a(i, j) * signs[i] : Number<double>{};
            return times_two_to(Number<double>{z.re + 0, z.im + 0}, exponents[j]);
        });
        call(lapack, lapack->zungqr, m, side, side, a.data, a.ld, taus.data, spare.data, spare.rows,
             &info);
        work.store(batch.results[0], index, 0, side,
                   [&](Size i, Size j) { return a(i, j) * signs[j]; });
        return SOLVED;
    }
};

struct Eigh {
    const Batch &batch;
    Workspace &work;
    const Size n = batch.inputs[MATRIX].rows, vectors = batch.results[1].view.data ? n : 0;
    const Size real_count = 2 * vectors * n + 5 * n + 1, integer_count = 5 * n + 3;
    const Dense<double> a = work.take(n, n), spare = work.take((vectors + LAPACK_BLOCK + 2) * n, 1);
    double *const values = work.take<double>(n), *const reals = work.take<double>(real_count);
    int *const integers = work.take<int>(integer_count);

    Eigh(const Batch &batch, Workspace &work) : batch(batch), work(work) {}

    Status run(Size index) const {
        if (!load_hermitian(a, batch.inputs[MATRIX].view, index, batch.lower, work) ||
            !work.multiplier.allows(10 * n * n * n))
            return SINGULAR;
        int info;
        call(batch.lapack, batch.lapack->zheevd, vectors ? "V" : "N", "L", n, a.data, a.ld, values,
             spare.data, spare.rows, reals, real_count, integers, integer_count, &info);
        if (info) return SINGULAR;
        work.store_reals(batch.results[0], index, [&](Size j) { return values[j]; });
        for (Size j = 0; j < vectors; j++) fix_phase({a, false}, j, n);
        if (vectors) work.store(batch.results[1], index, 0, n, a);
        return SOLVED;
    }
};

// A wide matrix is worked on as its transpose: BLAS sums along a column in several chains, which
// rounds less than along a long row.
struct Svd {
    const Batch &batch;
    Workspace &work;
    const Size m = batch.inputs[MATRIX].rows, n = batch.inputs[MATRIX].cols, side = min(m, n),
               depth = max(m, n);
    const Size vectors = batch.operation == PINV || batch.results[2].view.data ? side : 0;
    const bool wide = m < n;
    const Dense<double> tall = work.take(depth, side), left = work.take(depth, vectors),
                        right = work.take(side, vectors);
    double *const values = work.take<double>(side);
    // LAPACK first makes a square of a matrix that is over about twice as long as wide.
    double *const reals =
        work.take<double>(vectors * (5 * side + 2 * min(depth, 2 * side)) + 7 * side);
    int *const integers = work.take<int>(8 * side);
    const Dense<double> spare = work.take(best_spare(), 1);

    Svd(const Batch &batch, Workspace &work) : batch(batch), work(work) {}

    bool decompose(Number<double> *memory, Size length) const {
        int info;
        call(batch.lapack, batch.lapack->zgesdd, vectors ? "S" : "N", depth, side, tall.data,
             tall.ld, values, left.data, left.ld, right.data, right.ld, memory, length, reals,
             integers, &info);
        return !info;
    }
    Size best_spare() const {
        Number<double> best = {};
        decompose(&best, -1);
        return best.re;
    }
    bool decompose() const {
        return work.multiplier.allows(10 * depth * side * side) &&
               decompose(spare.data, spare.rows);
    }

    bool load(Size index) const {
        const View a = batch.inputs[MATRIX].view;
        work.load(tall, wide ? transposed(a) : a, index);
        return is_finite(tall);
    }

    Status run(Size index) const {
        if (!load(index) || !decompose()) return SINGULAR;
        work.store_reals(batch.results[vectors > 0], index, [&](Size j) { return values[j]; });
        if (!vectors) return SOLVED;
        // The columns of v are the rows of Vh, not conjugated.
        const Oriented u = {wide ? right : left, wide}, v = {wide ? left : right, !wide};
        for (Size j = 0; j < side; j++) {
            const Number<double> phase = fix_phase(v, j, n).conjugate();
            for (Size i = 0; i < m; i++) u(i, j) = u(i, j) * phase;
        }
        work.store(batch.results[0], index, 0, side, u);
        work.store(batch.results[2], index, 0, n, Oriented{v.a, wide});
        return SOLVED;
    }
};

struct PseudoInverse : Svd {
    enum { RTOL = 1, ROUNDING };
    int *const exponents = work.take<int>(depth);

    using Svd::Svd;

    // Brings the matrix to about 1, and returns its exponent.
    int normalize() const {
        const int most = measure_rows(tall, exponents, work.multiplier).most,
                  exponent = most == ZERO_EXPONENT ? 0 : most;
        for (Size j = 0; j < side; j++)
            for (Size i = 0; i < depth; i++) tall(i, j) = times_two_to(tall(i, j), -exponent);
        return exponent;
    }

    // A change e in the matrix moves value j by about u^H e v, which small elements hardly do.
    // `tall` holds the sizes of the elements.
    double reach_of_rounding(Size j) const {
        double reach = 0;
        for (Size i = 0; i < depth; i++) tall(i, 0).im = __builtin_sqrt(left(i, j).square());
        for (Size l = 0; l < side && work.multiplier.allows(depth); l++) {
            double sum = 0;
            for (Size i = 0; i < depth; i++) sum += tall(i, 0).im * tall(i, l).re;
            reach += sum * __builtin_sqrt(right(j, l).square());
        }
        return reach;
    }

    Status run(Size index) const {
        if (!load(index)) return SINGULAR;
        const int exponent = normalize();
        if (!decompose()) return SINGULAR;
        const double cutoff = number_at(batch.inputs[RTOL], index) * values[0],
                     rounding = number_at(batch.inputs[ROUNDING], index);
        if (values[side - 1] < rounding * values[0]) {
            load(index), normalize();
            for (Size j = 0; j < side; j++)
                for (Size i = 0; i < depth; i++)
                    tall(i, j).re = __builtin_sqrt(tall(i, j).square());
        }
        for (Size j = 0; j < side; j++) {
            const bool counts = values[j] > cutoff && (values[j] >= rounding * values[0] ||
                                                       values[j] > rounding * reach_of_rounding(j));
            for (Size l = 0; l < side; l++)
                right(j, l) = right(j, l) * (counts ? -1 / values[j] : 0);
        }
        // This is the adjoint of the tall matrix's inverse.
        tall.clear();
        work.multiplier.subtract(tall, left, right);
        work.store(batch.results[0], index, 0, m, [&](Size i, Size j) {
            return times_two_to(overflowed_if_nan(Oriented{tall, !wide}(i, j).conjugate()),
                                -exponent);
        });
        return SOLVED;
    }
};

}  // namespace
}  // namespace sipblas::blocked

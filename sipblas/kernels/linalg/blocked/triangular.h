// Cholesky's factor and substitution for one matrix at a time, by LAPACK and BLAS.
#pragma once

#include "scaling.h"
#include "workspace.h"

namespace sipblas::blocked {
namespace {

// One of BLAS's four types of triangle, which is stored by columns. `op` is "N", "T" or "C".
struct BlasTriangle {
    const void *data;
    Size ld;
    bool lower, in_double = true, is_complex = true;
    const char *op = "N";

    // TRSM would copy the triangle, which for one column takes longer than the solution.
    template <class T>
    void solve(Dense<T> b, const Lapack *lapack) const {
        const Number<T> one = {1, 0};
        const char *const side = lower ? "L" : "U";
        if (b.cols == 1)
            return call(lapack, lapack->trsv[in_double][is_complex], side, op, "N", b.rows, data,
                        ld, b.data, 1);
        call(lapack, lapack->trsm[in_double][is_complex], "L", side, op, "N", b.rows, b.cols, &one,
             data, ld, b.data, b.ld);
    }
};

// Clears all but one triangle, and returns whether that is finite.
INLINE bool keep_triangle(Dense<double> a, bool lower) {
    for (Size j = 0; j < a.cols; j++)
        a.block(lower ? 0 : j + 1, j, lower ? j : a.rows - j - 1, 1).clear();
    return is_finite(a);
}

// Reads a Hermitian matrix from either triangle into the lower one.
INLINE bool load_hermitian(Dense<double> a, View from, Size index, bool lower, Workspace &work) {
    work.load(a, lower ? from : transposed(from), index, 0, !lower);
    for (Size j = 0; j < a.cols; j++) a(j, j).im = 0;
    return keep_triangle(a, true);
}

// The twin of `cholesky` and `passes_probe` in lanes/triangular.h.
struct CholeskyFactor {
    Workspace &work;
    const Size n;
    const Dense<double> l = work.take(n, n), probe = work.take(n, 1);
    double *const sizes = work.take<double>(n);

    bool make(View from, Size index, bool lower) const {
        if (!load_hermitian(l, from, index, lower, work) || !work.multiplier.allows(n * n * n))
            return false;
        for (Size j = 0; j < n; j++) sizes[j] = __builtin_sqrt(absolute(l(j, j).re));
        const Lapack *lapack = work.multiplier.lapack;
        int info;
        call(lapack, lapack->zpotrf, "L", n, l.data, l.ld, &info);
        if (info) return false;
        for (Size i = 0; i < n; i++)
            probe(i, 0) = Number<double>{probe_element(i).re, probe_element(i).im} * sizes[i];
        solve(probe);
        double before = 0, after = 0;
        for (Size i = 0; i < n; i++) {
            const double ratio = sizes[i] / l(i, i).re;
            if (is_singular(1 / (ratio * ratio), n)) return false;
            before += probe(i, 0).square();
        }
        // The probe may all but miss the least eigenvector, but its solution leans towards it.
        BlasTriangle{l.data, l.ld, true, true, true, "C"}.solve(probe, lapack);
        for (Size i = 0; i < n; i++) after += (probe(i, 0) * sizes[i]).square();
        return !is_singular(before / after, n);
    }

    void solve(Dense<double> b) const {
        BlasTriangle{l.data, l.ld, true}.solve(b, work.multiplier.lapack);
    }
};

struct Cholesky {
    const Batch &batch;
    const CholeskyFactor factor;

    Cholesky(const Batch &batch, Workspace &work)
        : batch(batch), factor{work, batch.inputs[MATRIX].rows} {}

    Status run(Size index) const {
        if (!factor.make(batch.inputs[MATRIX].view, index, batch.lower)) return SINGULAR;
        factor.work.store(batch.results[0], index, 0, factor.n, [&](Size i, Size j) {
            return batch.lower ? factor.l(i, j)
                               : Number<double>{factor.l(j, i).re, 0 - factor.l(j, i).im};
        });
        return SOLVED;
    }
};

// As in the lanes, rows are scaled so that each sum is as large as its unknown.
struct TriangularSolver {
    // No scaled element exceeds 2 to this power, so none overflows.
    static constexpr int LARGEST_EXPONENT = 900;

    const Batch &batch;
    Workspace &work;
    const Size n = batch.inputs[MATRIX].rows, k = batch.results[0].cols, width = strip_width(n, k);
    bool *const is_sound = work.take<bool>(1);
    int *const exponents = work.take<int>(n);
    // What is kept must come first, as the last tile may have fewer columns.
    const Dense<double> a = work.take(n, n), strip = work.take(n, width);
    bool *const was_finite = work.take<bool>(width);

    TriangularSolver(const Batch &batch, Workspace &work) : batch(batch), work(work) {}

    void scale_rows(Dense<double> x) const {
        for (Size j = 0; j < x.cols; j++)
            for (Size i = 0; i < n; i++) x(i, j) = times_two_to(x(i, j), -exponents[i]);
    }

    bool load_and_scale(Size index) const {
        work.load(a, batch.inputs[MATRIX].view, index, 0, batch.conj);
        if (!keep_triangle(a, batch.lower)) return false;
        measure_rows(a, exponents, work.multiplier);
        for (Size i = 0; i < n; i++) {
            if (a(i, i).size() == 0) return false;
            exponents[i] = max(exponent_of(a(i, i)), exponents[i] - LARGEST_EXPONENT);
        }
        scale_rows(a);
        return true;
    }

    Status run(Size index) const {
        if (work.kept != ALL_BUT_RIGHT_SIDES) *is_sound = load_and_scale(index);
        if (!*is_sound) return SINGULAR;
        for (Size first = 0; first < k && work.multiplier.allows(n * n * width); first += width) {
            const Dense<double> x = strip.block(0, 0, n, min(k - first, width));
            work.load(x, batch.inputs[RIGHT_SIDES].view, index, first);
            find_finite_columns(x, was_finite);
            scale_rows(x);
            BlasTriangle{a.data, a.ld, batch.lower}.solve(x, batch.lapack);
            work.store(batch.results[0], index, first, x.cols, [&](Size i, Size j) {
                return was_finite[j] ? overflowed_if_nan(x(i, j)) : x(i, j);
            });
        }
        return SOLVED;
    }
};

// BLAS reads the triangle where it lies, as a copy would take longer than the solution. It must
// have one of BLAS's types and orders, and may be real only if b is. Numbers that lie so far from 1
// that they may need scaling are doubted.
struct UnscaledSubstitution {
    const Batch &batch;
    Workspace &work;
    const View a = batch.inputs[MATRIX].view;
    const Size n = batch.inputs[MATRIX].rows, k = batch.results[0].cols, width = strip_width(n, k);
    const Dense<double> strip = work.take(n, width);
    const bool is_complex = a.format == COMPLEX64 || a.format == COMPLEX128;

    UnscaledSubstitution(const Batch &batch, Workspace &work) : batch(batch), work(work) {}

    template <class T>
    bool solve(Size index) const {
        constexpr T LEAST = is_same<T, float> ? 0x1p-42 : 0x1p-341;
        auto is_plain = [](T size) { return (size == 0) | ((size > LEAST) & (size - size == 0)); };
        const char *const data = a.data + index * a.stride[0];
        bool trusted = true;
        for (Size i = 0; i < n; i++) {
            const char *const at = data + i * (a.stride[1] + a.stride[2]);
            const T size = is_complex ? read<Number<T>>(at).size() : absolute(read<T>(at));
            trusted &= (size > LEAST) & (size < 1 / LEAST);
        }
        // To BLAS, a matrix that is stored by rows is its transpose.
        const bool by_rows = a.stride[1] > a.stride[2], conj = batch.conj && !by_rows;
        const Size ld = max(max(a.stride[1], a.stride[2]) / element_bytes(a.format), 1);
        const BlasTriangle triangle = {data,
                                       ld,
                                       batch.lower != by_rows,
                                       is_same<T, double>,
                                       is_complex,
                                       !by_rows     ? "N"
                                       : batch.conj ? "C"
                                                    : "T"};
        for (Size first = 0; first < k && trusted && work.multiplier.allows(n * n * width);
             first += width) {
            const Dense<T> x = {reinterpret_cast<Number<T> *>(strip.data), n, min(k - first, width),
                                n};
            T *const reals = &x.data->re;
            auto element = [&](Size i) { return is_complex ? x.data[i] : Number<T>{reals[i], 0}; };
            work.load(x, batch.inputs[RIGHT_SIDES].view, index, first, conj);
            for (Size i = 0; i < n * x.cols; i++) {
                trusted &= is_plain(x.data[i].size());
                if (!is_complex) reals[i] = x.data[i].re;
            }
            triangle.solve(x, batch.lapack);
            for (Size i = 0; i < n * x.cols; i++) trusted &= is_plain(element(i).size());
            work.store(batch.results[0], index, first, trusted ? x.cols : 0, [&](Size i, Size j) {
                return conj ? element(i + j * n).conjugate() : element(i + j * n);
            });
        }
        return trusted;
    }

    Status run(Size index) const {
        return (is_readable(a.format) ? solve<float>(index) : solve<double>(index)) ? SOLVED
                                                                                    : DOUBTFUL;
    }
};

}  // namespace
}  // namespace sipblas::blocked

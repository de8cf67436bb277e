// Householder's reflectors, as LAPACK defines them, and the QR factorisation.
//
// A reflector is I - tau v v^H. The first element of v is 1 and is not stored.
#pragma once

#include "group.h"

namespace sipblas {
namespace {

// Columns that stay in the L1 cache while the reflectors stream past them.
constexpr Size STRIP = 4;

// In a matrix scaled to about 1, a sum of squares below this counts as zero. That changes the
// matrix by far less than a rounding, and no sum that is used has lost digits to underflow.
constexpr float NEGLIGIBLE_SQUARE = 0x1p-100f;

// A matrix that is not finite gives nonsense, in no more steps than any other.
struct Scaling {
    Vec factor;
    Mask finite;
};

INLINE Scaling normalize(Lanes a, Size rows, Size cols) {
    const Words size = largest_size(a, rows, cols);
    const Vec factor = finite_scale_for(size);
    multiply_all(a, rows, cols, factor);
    return {factor, is_finite(size)};
}

// Returns tau of the reflector whose adjoint takes the first column of x to a real multiple of the
// first unit vector. That multiple replaces the first element, and v the others.
INLINE Planar make_reflector(Lanes x, Size n) {
    const Planar head = x(0, 0);
    Vec rest = head.im * head.im;
    for (Size first = 1; first < n; first += MOST_TERMS) {
        Planar sums = {};
        for (Size i = first; i < min(first + MOST_TERMS, n); i++)
            sums = {fma(x(i, 0).re, x(i, 0).re, sums.re), fma(x(i, 0).im, x(i, 0).im, sums.im)};
        rest += sums.re + sums.im;
    }
    const Mask needed = rest > NEGLIGIBLE_SQUARE;
    const Vec norm = needed ? square_root(fma(head.re, head.re, rest)) : splat(1);
    const Vec beta = head.re < 0 ? norm : -norm;
    const Planar first = {head.re - beta, head.im};
    const Planar scale = times(conjugate(first), 1 / square_of(first));
    for (Size i = 1; i < n; i++) x(i, 0) = times(x(i, 0), scale);
    x(0, 0).re = needed ? beta : head.re, x(0, 0).im = Vec{};
    return select(needed, {-first.re / beta, -first.im / beta}, Planar{});
}

// w += v^H c, for the rows from `first` to before `end`.
template <int Cols>
INLINE void add_projections(Planar (&w)[Cols], Lanes v, Lanes c, Size first, Size end) {
    for (Size i = first; i < end; i++) {
        const Planar factor = held(v(i, 0));
        UNROLL
        for (int j = 0; j < Cols; j++)
            w[j] = accumulate<SET_CONJUGATING_B>(w[j], held(c(i, j)), factor);
    }
}

// c -= tau v v^H c, for n rows.
template <int Cols = STRIP>
void reflect(const Lanes v, const Planar &tau, Lanes c, Size n, Size cols) {
    for (; cols >= Cols; cols -= Cols, c = c.from(0, Cols)) {
        Planar w[Cols];
        UNROLL
        for (int j = 0; j < Cols; j++) w[j] = c(0, j);
        add_projections(w, v, c, 1, min(n, MOST_TERMS));
        for (Size first = MOST_TERMS; first < n; first += MOST_TERMS) {
            Planar piece[Cols] = {};
            add_projections(piece, v, c, first, min(first + MOST_TERMS, n));
            UNROLL
            for (int j = 0; j < Cols; j++) w[j] = {w[j].re + piece[j].re, w[j].im + piece[j].im};
        }
        UNROLL
        for (int j = 0; j < Cols; j++) {
            w[j] = times(w[j], tau);
            c(0, j) = {c(0, j).re - w[j].re, c(0, j).im - w[j].im};
        }
        for (Size i = 1; i < n; i++) {
            const Planar factor = held(v(i, 0));
            UNROLL
            for (int j = 0; j < Cols; j++)
                c(i, j) = accumulate<SUBTRACT>(held(c(i, j)), factor, w[j]);
        }
    }
    if constexpr (Cols > 1)
        if (cols) reflect<Cols / 2>(v, tau, c, n, cols);
}

// Clears the first column of a below its first element, and returns tau.
INLINE Planar eliminate_column(Lanes a, Size rows, Size cols) {
    const Planar tau = make_reflector(a, rows);
    reflect(a, conjugate(tau), a.from(0, 1), rows, cols - 1);
    return tau;
}

// Those that start on the diagonal of a matrix of so many rows. Their product is Q.
struct Reflectors {
    Lanes v;
    const Planar *taus;
    Size rows, count;

    // c = Q c. The zeros of a `triangular` c are skipped.
    void apply(Lanes c, Size cols, bool triangular = false) const {
        for (Size first = 0; first < cols; first += STRIP) {
            const Size end = min(first + STRIP, cols);
            for (Size j = (triangular ? min(end, count) : count) - 1; j >= 0; j--) {
                const Size start = triangular ? max(first, j) : first;
                reflect(v.from(j, j), taus[j], c.from(j, start), rows - j, end - start);
            }
        }
    }
};

// Each column is scaled by itself, which changes no digit of Q. The diagonal of R is not negative.
struct Qr {
    const Size m, n, side;
    const Lanes a, q;
    Vec *const sizes;

    Qr(const Batch &batch, Scratch &scratch)
        : m(batch.inputs[0].rows),
          n(batch.inputs[0].cols),
          side(min(m, n)),
          a(take_matrix(scratch, m, n)),
          q(take_matrix(scratch, m, side)),
          sizes(take_array<Vec>(scratch, n)) {}

    Mask run(const Group &group) const {
        NextGroup ahead(group, side);
        group.load(0, a);
        Mask finite = ~Mask{};
        Planar taus[LONGEST_SIDE];
        for (Size first = 0; first < n; first += STRIP) {
            const Size end = min(first + STRIP, n);
            for (Size j = first; j < end; j++) {
                const Scaling scaling = normalize(a.from(0, j), m, 1);
                finite &= scaling.finite, sizes[j] = 1 / scaling.factor;
            }
            for (Size j = 0; j < min(first, side); j++)
                reflect(a.from(j, j), conjugate(taus[j]), a.from(j, first), m - j, end - first);
            for (Size j = first; j < min(end, side); j++) {
                taus[j] = eliminate_column(a.from(j, j), m - j, end - j);
                ahead.catch_up_with(1);
            }
        }
        for (Size i = 0; i < m; i++)
            for (Size j = 0; j < side; j++) q(i, j) = Planar{};
        for (Size i = 0; i < side; i++) {
            const Vec sign = q(i, i).re = a(i, i).re < 0 ? splat(-1) : splat(1);
            for (Size j = i; j < n; j++) a(i, j) = times(a(i, j), sign * sizes[j]);
        }
        Reflectors{a, taus, m, side}.apply(q, side, true);
        for (Size i = 0; i < side; i++)
            for (Size j = 0; j < i; j++) a(i, j) = Planar{};
        group.store(0, q), group.store(1, a);
        return finite;
    }
};

}  // namespace
}  // namespace sipblas

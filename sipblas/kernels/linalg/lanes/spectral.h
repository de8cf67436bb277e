// Eigenvectors, singular vectors and the pseudo-inverse, by LAPACK's route: reflectors make the
// matrix real and nearly diagonal, and rotations finish it.
#pragma once

#include "iterations.h"

namespace sipblas {
namespace {

// Turns a unit column so that its first element above 2**-10 is real and positive, and returns
// the factor.
INLINE Planar fix_phase(Lanes v, Size n) {
    Planar pivot = v(0, 0);
    Vec row = {};
    for (Size i = 1; i < n; i++) {
        const Mask small = square_of(pivot) <= LEAST_PHASE_SQUARE;
        if (all_of(~small)) break;
        pivot = select(small, v(i, 0), pivot), row = small ? splat(i) : row;
    }
    const Planar phase = times(conjugate(pivot), 1 / square_root(square_of(pivot)));
    for (Size i = 0; i < n; i++) {
        const Planar z = times(v(i, 0), phase);
        v(i, 0) = {z.re, row == float(i) ? Vec{} : z.im};
    }
    return phase;
}

struct Eigh {
    const Size n;
    const Basis basis;
    const Lanes a, vectors;
    Vec *const values;

    Eigh(const Batch &batch, Scratch &scratch)
        : n(batch.inputs[0].rows),
          basis(batch.results[1].view.data ? n : 0, scratch),
          a(take_matrix(scratch, n, n)),
          vectors(take_matrix(scratch, basis.n, n)),
          values(take_array<Vec>(scratch, n)) {}

    // Leaves the reflectors below the subdiagonal.
    void tridiagonalize(Band &band, Planar *taus) const {
        for (Size j = 0; j + 1 < n; j++) {
            const Size rest = n - j - 1;
            taus[j] = eliminate_column(a.from(j + 1, j), rest, rest + 1);
            const Lanes conjugated = a.from(j, j + 1).transposed();
            for (Size i = 1; i < rest; i++) conjugated(i, 0) = conjugate(a(j + 1 + i, j));
            reflect(conjugated, taus[j], a.from(j + 1, j + 1).transposed(), rest, rest);
            band.e[j] = a(j + 1, j).re;
        }
        for (Size j = 0; j < n; j++) band.d[j] = a(j, j).re;
    }

    Mask run(const Group &group) const {
        group.load(0, a);
        const Lanes given = group.batch.lower ? a : a.transposed();
        for (Size i = 0; i < n; i++) {
            given(i, i).im = Vec{};
            for (Size j = 0; j < i; j++) given(j, i) = conjugate(given(i, j));
        }
        const Scaling scaling = normalize(a, n, n);
        Band band;
        band.n = n;
        Planar taus[LONGEST_SIDE];
        tridiagonalize(band, taus);
        const Mask converged = band.diagonalize(basis);
        band.sort<true>(basis);
        const Vec size = 1 / scaling.factor;
        for (Size j = 0; j < n; j++) values[j] = fma(band.d[j], size, Vec{});
        group.store_reals(0, values);
        if (basis.n) {
            basis.copy_to(vectors, n);
            Reflectors{a.from(1, 0), taus, n - 1, n - 1}.apply(vectors.from(1, 0), n);
            for (Size j = 0; j < n; j++) fix_phase(vectors.from(0, j), n);
            group.store(1, vectors);
        }
        return scaling.finite & converged;
    }
};

// A wide matrix is worked on as its transpose. Either way the columns of u, and those of the
// transpose of vh, are reflectors times a real basis.
struct Svd {
    const Size m, n, side, depth;
    const bool has_vectors;
    const Basis left, right;
    const Lanes a, u, vh;
    Vec *const values;

    Svd(const Batch &batch, Scratch &scratch)
        : m(batch.inputs[0].rows),
          n(batch.inputs[0].cols),
          side(min(m, n)),
          depth(max(m, n)),
          has_vectors(batch.operation == PINV || batch.results[2].view.data),
          left(has_vectors ? side : 0, scratch),
          right(left.n, scratch),
          a(take_matrix(scratch, m, n)),
          u(take_matrix(scratch, m, left.n)),
          vh(take_matrix(scratch, left.n, n)),
          values(take_array<Vec>(scratch, side)) {}

    // `values` are those of the scaled matrix.
    Scaling decompose(Scaling scaling) const {
        const bool wide = m < n;
        const Lanes tall = wide ? a.transposed() : a, rows = tall.from(0, 1).transposed();
        Band band;
        band.n = side;
        Planar column_taus[LONGEST_SIDE], row_taus[LONGEST_SIDE];
        for (Size j = 0; j < side; j++) {
            column_taus[j] = eliminate_column(tall.from(j, j), depth - j, side - j);
            band.d[j] = tall(j, j).re;
            if (j + 1 == side) break;
            row_taus[j] = eliminate_column(rows.from(j, j), side - j - 1, depth - j);
            band.e[j] = rows(j, j).re;
        }
        scaling.finite &= band.diagonalize(left, right);
        for (Size j = 0; j < side; j++) {
            const Vec signs = band.d[j] < 0 ? splat(-0.0f) : Vec{};
            for (Size i = 0; i < left.n; i++)
                left.column(j)[i] = flip_signs(left.column(j)[i], signs);
            band.d[j] = absolute(band.d[j]);
        }
        band.sort<false>(left, right);
        for (Size j = 0; j < side; j++) values[j] = band.d[j];
        if (!has_vectors) return scaling;
        const Lanes longer = wide ? vh.transposed() : u, shorter = wide ? u : vh.transposed();
        left.copy_to(longer, depth), right.copy_to(shorter, side);
        Reflectors{tall, column_taus, depth, side}.apply(longer, side);
        Reflectors{rows, row_taus, side - 1, side - 1}.apply(shorter.from(1, 0), side);
        return scaling;
    }

    Mask run(const Group &group) const {
        group.load(0, a);
        const Scaling scaling = decompose(normalize(a, m, n));
        const Vec size = 1 / scaling.factor;
        for (Size j = 0; j < side; j++) values[j] *= size;
        group.store_reals(has_vectors, values);
        if (!has_vectors) return scaling.finite;
        for (Size j = 0; j < side; j++) {
            const Planar phase = conjugate(fix_phase(vh.from(j, 0).transposed(), n));
            for (Size i = 0; i < m; i++) u(i, j) = times(u(i, j), phase);
        }
        group.store(0, u), group.store(2, vh);
        return scaling.finite;
    }
};

struct PseudoInverse : Svd {
    const Lanes inverse;

    PseudoInverse(const Batch &batch, Scratch &scratch)
        : Svd(batch, scratch), inverse(take_matrix(scratch, n, m)) {}

    // The reflectors mix the columns of a tall matrix, so a weak one takes on the rounding of the
    // strong ones. Past 30 dB between them, LAPACK, which starts with a QR, may do ten times
    // better.
    Mask has_even_columns() const {
        const Lanes tall = m < n ? a.transposed() : a;
        Vec strongest = {}, weakest = splat(__builtin_inff());
        for (Size j = 0; j < side; j++) {
            Vec power = {};
            for (Size i = 0; i < depth; i++) power += square_of(tall(i, j));
            strongest = power > strongest ? power : strongest;
            weakest = (power > 0) & (power < weakest) ? power : weakest;
        }
        return strongest <= weakest * 0x1p10f;
    }

    Mask run(const Group &group) const {
        group.load(0, a);
        const Scaling normalized = normalize(a, m, n);
        Mask trusted = has_even_columns();
        const Scaling scaling = decompose(normalized);
        const Vec largest = values[0], cutoff = largest * group.load_number(1);
        const Vec certain = largest * (group.load_number(2) + TRUSTED_RCOND);
        trusted &= scaling.finite;
        for (Size j = 0; j < side; j++) {
            // A value that is mostly rounding must be plainly below the cutoff.
            const Vec value = values[j];
            trusted &= (value >= certain) | (fma(largest, splat(0x1p-23f), value) <= cutoff);
            const Vec reciprocal = value > cutoff ? 1 / value : Vec{};
            for (Size i = 0; i < n; i++) vh(j, i) = times(conjugate(vh(j, i)), reciprocal);
        }
        NoLookahead none;
        set_product<SET_CONJUGATING_B>(inverse, vh.transposed(), u.transposed(), n, m, side, none);
        multiply_all(inverse, n, m, scaling.factor);
        group.store(0, inverse);
        return trusted;
    }
};

}  // namespace
}  // namespace sipblas

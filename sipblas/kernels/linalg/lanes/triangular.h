// Cholesky's factor, and substitution with a triangle.
//
// All work is on lower triangles, whose diagonals hold reciprocals. An upper one is its transpose,
// or itself read backwards.
#pragma once

#include "group.h"

namespace sipblas {
namespace {

// b = l^-1 b, or the same with the conjugate of l off its diagonal. Reports n * n * cols of work.
template <Update How = SUBTRACT>
void substitute(Lanes l, Lanes b, Size n, Size cols, NextGroup &ahead) {
    for (Size i = 0; i < n; i += 2) {
        update<How>(b.from(i, 0), l.from(i, 0), b, min(n - i, 2), cols, i, ahead);
        for (Size j = 0; j < cols; j++) {
            const Planar x = b(i, j) = times(b(i, j), l(i, i));
            if (i + 1 < n)
                b(i + 1, j) = times(accumulate<How>(b(i + 1, j), l(i + 1, i), x), l(i + 1, i + 1));
        }
        ahead.catch_up_with(4 * (i + 1) * cols);
    }
}

// b = l^-H b, for Cholesky's factor.
INLINE void substitute_adjoint(Lanes l, Lanes b, Size n, Size cols, NextGroup &ahead) {
    substitute<SUBTRACT_CONJUGATING_A>(reversed(l.transposed(), n), rows_reversed(b, n), n, cols,
                                       ahead);
}

// Small pivots show most ill-conditioned matrices, and this shows the rest. It solves for two
// columns, as the weakest direction may miss one. `sizes` is the diagonal of the matrix that was
// factored.
Mask passes_probe(Lanes l, Size n, const Vec *sizes, float least_rcond = TRUSTED_RCOND) {
    Planar probes[2 * LONGEST_SIDE];
    for (Size i = 0; i < 2 * n; i++)
        probes[i] = times({splat(probe_element(i).re), splat(probe_element(i).im)},
                          rough_root(sizes[i / 2]));
    NextGroup none;
    substitute(l, {probes, 0, 2, 1}, n, 2, none);
    Vec growth = {};
    for (Size i = 0; i < 2 * n; i++) growth += square_of(probes[i]);
    return growth * least_rcond < 1;
}

// It takes two columns at a time, while judge(j, pivot, its root) is true. Scaling would change no
// digit.
template <class V, class Judge>
INLINE void factor_cholesky(LanesOf<V> a, Size n, NextGroup &ahead, Judge judge) {
    const LanesOf<V> t = a.transposed();
    for (Size j = 0; j < n; j++) {
        if (j % 2 == 0) {
            if (j + 1 < n) a(j, j + 1) = PlanarOf<V>{};
            update<SUBTRACT_CONJUGATING_A>(t.from(j, j), a.from(j, 0), t.from(0, j), min(n - j, 2),
                                           n - j, j, ahead);
        } else {
            const PlanarOf<V> beside = a(j, j - 1);
            for (Size i = j; i < n; i++)
                a(i, j) = accumulate<SUBTRACT_CONJUGATING_A>(a(i, j), beside, a(i, j - 1));
        }
        const V pivot = a(j, j).re, root = square_root(pivot), reciprocal = 1 / root;
        if (!judge(j, pivot, root)) return;
        a(j, j) = {reciprocal, V{}};
        for (Size i = j + 1; i < n; i++) a(i, j) = times(a(i, j), reciprocal);
        ahead.catch_up_with(n);
    }
}

// `roots` gets the factor's diagonal. A pivot must be more than that share of its element.
Mask cholesky(Lanes a, Size n, Vec *roots, NextGroup &ahead, float least_pivot = TRUSTED_RCOND) {
    Mask trusted = ~Mask{};
    Vec determinant = splat(1), sizes[LONGEST_SIDE];
    for (Size j = 0; j < n; j++) roots[j] = sizes[j] = a(j, j).re;
    factor_cholesky(a, n, ahead, [&](Size j, Vec pivot, Vec root) __attribute__((always_inline)) {
        if (j)
            determinant *= pivot / sizes[j],
                determinant = determinant > TRUSTED_RCOND ? determinant : Vec{};
        trusted &= is_in_range_for_sums(sizes[j]) & (pivot > sizes[j] * least_pivot);
        roots[j] = root;
        // The rest is wasted once every lane has failed.
        return j % 4 != 3 || j + 1 == n || !all_of(~trusted);
    });
    // With a unit diagonal, no eigenvalue is much below the determinant.
    const Mask is_plain = determinant > 0;
    return all_of(is_plain | ~trusted) ? trusted : trusted & (is_plain | passes_probe(a, n, sizes));
}

struct Cholesky {
    const Size n;
    const Lanes a;

    Cholesky(const Batch &batch, Scratch &scratch)
        : n(batch.inputs[0].rows), a(take_matrix(scratch, n, n)) {}

    Mask run(const Group &group) const {
        NextGroup ahead(group, n * n);
        group.load_triangle(0, a, group.batch.lower);
        const Lanes l = group.batch.lower ? a : a.transposed();
        Vec roots[LONGEST_SIDE];
        const Mask trusted = cholesky(l, n, roots, ahead);
        for (Size i = 0; i < n; i++) {
            l(i, i).re = roots[i];
            for (Size j = i + 1; j < n; j++) l(i, j) = Planar{};
        }
        group.store(0, a);
        return trusted;
    }
};

// Rows are scaled to a diagonal of about 1, so that each sum is as large as its unknown.
struct TriangularSolver {
    // Any element beyond this could lift what has underflowed back into range.
    static constexpr float LARGEST_ELEMENT = 0x1p24f;

    const Size n, k;
    Mask *const is_sound;
    Vec *const scales;
    const Lanes a, b;
    Mask *const is_zero;

    TriangularSolver(const Batch &batch, Scratch &scratch)
        : n(batch.inputs[0].rows),
          k(batch.inputs[1].cols),
          is_sound(take_array<Mask>(scratch, 1)),
          scales(take_array<Vec>(scratch, n)),
          a(take_square(scratch, batch.inputs[0])),
          b(take_matrix(scratch, n, k)),
          is_zero(take_array<Mask>(scratch, k)) {}

    Mask equilibrate(Lanes l) const {
        Mask sound = ~Mask{};
        for (Size i = 0; i < n; i++) {
            const Words size = size_bits(l(i, i));
            const Vec scale = scales[i] = finite_scale_for(size);
            Words largest = {};
            for (Size j = 0; j < i; j++)
                largest = larger(largest, size_bits(l(i, j) = times(l(i, j), scale)));
            const Planar pivot = times(l(i, i), scale);
            l(i, i) = times(conjugate(pivot), 1 / square_of(pivot));
            sound &= (size != 0) & is_finite(size) & (Vec(largest) < LARGEST_ELEMENT);
        }
        return sound;
    }

    Mask run(const Group &group) const {
        const Batch &batch = group.batch;
        const Lanes l = batch.lower ? a : reversed(a, n), x = batch.lower ? b : rows_reversed(b, n);
        NextGroup ahead(group, n * n * k);
        if (batch.kept != ALL_BUT_RIGHT_SIDES)
            group.load_triangle(0, a, batch.lower, batch.conj), *is_sound = equilibrate(l);
        group.load(1, b);
        find_zero_columns(b, n, k, is_zero);
        for (Size i = 0; i < n; i++) multiply_all(x.from(i, 0), 1, k, scales[i]);
        substitute(l, x, n, k, ahead);
        Mask trusted = *is_sound;
        for (Size j = 0; j < k; j++) {
            // Zeros wrap around to the top, and so do not count as the smallest.
            Words largest = {}, smallest = ~Words{};
            for (Size i = 0; i < n; i++) {
                const Words size = size_bits(x(i, j));
                largest = larger(largest, size);
                smallest = size - 1 < smallest ? size - 1 : smallest;
            }
            trusted &= is_zero[j] | (is_in_range_for_sums(Vec(smallest)) &
                                     (Vec(smallest) > Vec(largest) * 0x1p-100f));
        }
        group.store(0, b);
        return trusted;
    }
};

}  // namespace
}  // namespace sipblas

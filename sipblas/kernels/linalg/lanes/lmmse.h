// The unbiased LMMSE equaliser, from the noise's covariance to the symbols.
//
// With S = L L^H, the whitened channel is W = L^-1 H, and the noise's variance r is 1. Let
// E = (W^H W + r I)^-1. The gain of stream k is g = 1 - r E[k, k], its symbols are row k of
// E W^H L^-1 y / g, and the variance of their errors is r E[k, k] / g.
#pragma once

#include "basis.h"
#include "covariance.h"

namespace sipblas {
namespace {

struct Lmmse {
    enum { H = MATRIX, Y = RIGHT_SIDES, NOISE_VAR = DAMPING };

    const Size m, streams, k;
    const bool whitens;
    Mask *const is_sound;                      // There is one for each stage that is kept.
    Mask *const is_rough;                      // These lanes took a second pass.
    Vec *const variances, *const reciprocals;  // The reciprocals are of the gains.
    const Lanes l, h, inverse;
    const Triangle<> basis;
    // The rest is not kept, so the three stages share its memory.
    Scratch stages[3];
    const Covariance covariance;
    const Lanes gram, factors, matched, y;
    Mask *is_zero;  // It is for the columns of h, and then of y.

    Lmmse(const Batch &batch, Scratch &scratch)
        : m(batch.inputs[H].rows),
          streams(batch.inputs[H].cols),
          k(batch.inputs[Y].cols),
          whitens(batch.inputs[NOISE_COV].view.data),
          is_sound(take_array<Mask>(scratch, 3)),
          is_rough(take_array<Mask>(scratch, 1)),
          variances(take_array<Vec>(scratch, streams)),
          reciprocals(take_array<Vec>(scratch, streams)),
          l(take_square(scratch, batch.inputs[NOISE_COV])),
          h(take_matrix(scratch, m, streams)),
          inverse(take_matrix(scratch, streams, streams)),
          basis{take_matrix(scratch, streams, streams), streams},
          stages{scratch, scratch, scratch},
          covariance(batch, l, stages[0]),
          gram(take_matrix(stages[1], streams, streams)),
          factors(take_matrix(stages[1], streams, streams)),
          matched(take_matrix(stages[2], streams, k)),
          y(take_matrix(stages[2], max(m, streams), k)) {
        for (const Scratch &stage : stages)
            scratch = Size(stage.next) > Size(scratch.next) ? stage : scratch;
        is_zero = take_array<Mask>(scratch, max(streams, k));
    }

    Mask invert_factors(NextGroup &ahead) const {
        Vec roots[LONGEST_SIDE];
        const Mask trusted = cholesky(factors, streams, roots, ahead);
        set_identity(inverse, streams);
        substitute(factors, inverse, streams, streams, ahead);
        substitute_adjoint(factors, inverse, streams, streams, ahead);
        return trusted;
    }

    // Leaves W or L^-H W in h, and the transpose of E / g in `inverse`. After a second pass both
    // are in its basis, and the symbols are divided by g once they are out of it.
    Mask make_filter(const Group &group, NextGroup &ahead) const {
        group.load(H, h);
        find_zero_columns(h, m, streams, is_zero);
        if (whitens) substitute(l, h, m, streams, ahead);
        const Vec noise = whitens ? splat(1) : group.load_number(NOISE_VAR);
        set_gram(gram, h.transposed(), streams, m, ahead);
        Mask trusted = (noise == 0) | is_in_range_for_sums(noise);
        for (Size i = 0; i < streams; i++) {
            trusted &= is_zero[i] | is_square_in_range(gram(i, i).re);
            for (Size j = 0; j <= i; j++) factors(i, j) = gram(i, j);
            trusted &= is_square_in_range(factors(i, i).re += noise);
        }
        const Vec least_eigenvalue = least_eigenvalue_for_one_pass(factors, streams, m);
        trusted &= invert_factors(ahead);
        Words most = {};
        for (Size i = 0; i < streams; i++) most = larger(most, Words(measure_gain(i, noise)));
        trusted &= Vec(most) * trusted_rcond(m) < 1;
        *is_rough = trusted & (Vec(most) * least_eigenvalue > 1);
        if (!all_of(~*is_rough)) second_pass(noise);
        for (Size i = 0; i < streams; i++)
            multiply_all(inverse.from(0, i), streams, 1, *is_rough ? splat(1) : reciprocals[i]);
        if (whitens && !group.batch.whitens_y) substitute_adjoint(l, h, m, streams, ahead);
        return trusted;
    }

    // A stream whose channel is zero gets symbols of 0.
    INLINE void set_gain(Size i, Vec error, Vec gain, Mask lanes) const {
        variances[i] = lanes ? (is_zero[i] ? splat(__builtin_inff()) : error / gain) : variances[i];
        reciprocals[i] = lanes ? (is_zero[i] ? Vec{} : 1 / gain) : reciprocals[i];
    }

    // Returns by how much stream i magnifies the roundings of W^H W.
    Vec measure_gain(Size i, Vec noise) const {
        // For a weak stream 1 - error would cancel, so its gain is taken from W^H W E. Only column
        // i of E is accurate at that stream's scale.
        const Vec own = inverse(i, i).re, error = noise * own, unit = 1 / own;
        Vec sum = own * gram(i, i).re, growth = gram(i, i).re;
        for (Size j = 0; j < streams; j++) {
            if (j == i) continue;
            const Planar e = inverse(j, i), g = j < i ? gram(i, j) : conjugate(gram(j, i));
            sum = fma(e.re, g.re, negated_fma(e.im, g.im, sum));
            growth = fma(square_of(times(e, unit)), gram(j, j).re, growth);
        }
        const Vec gain = error < 0.5f ? 1 - error : sum;
        set_gain(i, error, gain, ~Mask{});
        // As integers, the sizes put a NaN or a gain that is negative above all others.
        return is_zero[i] ? Vec{} : own * growth / gain;
    }

    __attribute__((noinline)) void second_pass(Vec noise) const {
        const Mask rough = *is_rough;
        for (Size i = 0; i < streams; i++)
            for (Size j = 0; j < i; j++)
                basis.l(i, j) = select(rough, times(factors(i, j), factors(j, j).re), Planar{});
        const Lanes unbased = gram, columns = factors, e = gram;
        basis.change(h.transposed(), m, noise, unbased, factors, inverse);
        NextGroup none;
        invert_factors(none);
        set_product<SET>(columns, inverse, unbased, streams, streams, streams, none);
        for (Size i = 0; i < streams; i++)
            for (Size j = 0; j < streams; j++) e(i, j) = columns(i, j);
        basis.solve_transposed<SUBTRACT_CONJUGATING_A>(e, streams);
        for (Size i = 0; i < streams; i++) {
            const Vec own = e(i, i).re, error = noise * own;
            const Mask is_strong = error < 0.5f;
            const Vec weak = all_of(is_strong | ~rough) ? own : weak_gain(i, noise, columns, e);
            set_gain(i, error, is_strong ? 1 - error : weak, rough);
        }
    }

    // With e for column i of E, it is (|W e|^2 + r |e|^2 - r e[i]^2) / e[i]. Nothing in that
    // cancels, and it is least for the true e, so the errors of e hardly count.
    Vec weak_gain(Size i, Vec noise, Lanes in_basis, Lanes e) const {
        const Vec unit = 1 / e(i, i).re;
        Vec sum = {}, others = {};
        for (Size row = 0; row < m; row++) {
            Planar z = {};
            for (Size j = 0; j < streams; j++)
                z = accumulate<SET_CONJUGATING_B>(z, in_basis(j, i), h(row, j));
            sum += square_of(times(z, unit));
        }
        for (Size j = 0; j < streams; j++)
            others += j == i ? Vec{} : square_of(times(e(j, i), unit));
        return fma(others, noise, sum) * e(i, i).re;
    }

    Mask run(const Group &group) const {
        const int kept = group.batch.kept;
        NextGroup ahead(group, m * streams * (k + streams / 2 + whitens * m));
        if (kept < COVARIANCE)
            is_sound[COVARIANCE] = whitens ? covariance.factor(group, ahead) : ~Mask{};
        if (kept < ALL_BUT_RIGHT_SIDES) is_sound[ALL_BUT_RIGHT_SIDES] = make_filter(group, ahead);
        Mask trusted = is_sound[COVARIANCE] & is_sound[ALL_BUT_RIGHT_SIDES];
        group.load(Y, y);
        find_zero_columns(y, m, k, is_zero);
        if (whitens && group.batch.whitens_y) substitute(l, y, m, k, ahead);
        set_product<SET_CONJUGATING_B>(matched.transposed(), y.transposed(), h, k, streams, m,
                                       ahead);
        for (Size j = 0; j < k; j++)
            trusted &= is_zero[j] |
                       is_in_range_for_sums(Vec(largest_size(matched.from(0, j), streams, 1)));
        const Lanes symbols = y;
        set_product<SET>(symbols, inverse.transposed(), matched, streams, k, streams, ahead);
        if (!all_of(~*is_rough)) {
            basis.solve_transposed<SUBTRACT>(symbols, k);
            for (Size i = 0; i < streams; i++)
                multiply_all(symbols.from(i, 0), 1, k, *is_rough ? reciprocals[i] : splat(1));
        }
        trusted &= is_finite(largest_size(symbols, streams, k));
        group.store(0, symbols), group.store_reals(1, variances);
        return trusted;
    }
};

}  // namespace
}  // namespace sipblas

// The unbiased LMMSE equaliser, from the noise's covariance to the symbols.
//
// With S = L L^H, the whitened channel is W = L^-1 H, and the noise's variance r is 1. Let
// E = (W^H W + r I)^-1. The gain of stream k is g = 1 - r E[k, k], its symbols are row k of
// E W^H L^-1 y / g, and the variance of their errors is r E[k, k] / g.
#pragma once

#include "triangular.h"

namespace sipblas {
namespace {

struct Lmmse {
    enum { H, Y, NOISE_VAR, NOISE_COV };

    const Size m, streams, k;
    const bool whitens;
    Mask *const is_sound;  // by the stage that is kept
    Vec *const variances;
    const Lanes l, h, gram, factors, inverse, matched, y;
    Mask *const is_zero;  // of the columns of h, and then of y

    Lmmse(const Batch &batch, Scratch &scratch)
        : m(batch.inputs[H].rows),
          streams(batch.inputs[H].cols),
          k(batch.inputs[Y].cols),
          whitens(batch.inputs[NOISE_COV].view.data),
          is_sound(take_array<Mask>(scratch, 3)),
          variances(take_array<Vec>(scratch, streams)),
          l(take_square(scratch, batch.inputs[NOISE_COV])),
          h(take_matrix(scratch, m, streams)),
          gram(take_matrix(scratch, streams, streams)),
          factors(take_matrix(scratch, streams, streams)),
          inverse(take_matrix(scratch, streams, streams)),
          matched(take_matrix(scratch, streams, k)),
          y(take_matrix(scratch, max(m, streams), k)),
          is_zero(take_array<Mask>(scratch, max(streams, k))) {}

    Mask factor_covariance(const Group &group, NextGroup &ahead) const {
        Vec roots[LONGEST_SIDE];
        group.load_triangle(NOISE_COV, l, true);
        return cholesky(l, m, roots, ahead);
    }

    // Leaves W or L^-H W in h, and the transpose of E / g in `inverse`.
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
            for (Size j = 0; j < streams; j++) inverse(i, j) = {splat(i == j), Vec{}};
        }
        Vec roots[LONGEST_SIDE];
        trusted &= cholesky(factors, streams, roots, ahead);
        substitute(factors, inverse, streams, streams, ahead);
        substitute_adjoint(factors, inverse, streams, streams, ahead);
        Vec reciprocals[LONGEST_SIDE];
        for (Size i = 0; i < streams; i++) trusted &= measure_gain(i, noise, reciprocals[i]);
        for (Size i = 0; i < streams; i++)
            multiply_all(inverse.from(0, i), streams, 1, reciprocals[i]);
        if (whitens && !group.batch.whitens_y) substitute_adjoint(l, h, m, streams, ahead);
        return trusted;
    }

    // Of stream i. One whose channel is zero gets symbols of 0.
    Mask measure_gain(Size i, Vec noise, Vec &reciprocal) const {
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
        variances[i] = is_zero[i] ? splat(__builtin_inff()) : error / gain;
        reciprocal = is_zero[i] ? Vec{} : 1 / gain;
        // The roundings of W^H W change the variance by about own * growth / gain times their size.
        return is_zero[i] | (own * growth * trusted_rcond(m) < gain);
    }

    Mask run(const Group &group) const {
        const int kept = group.batch.kept;
        NextGroup ahead(group, m * streams * (k + streams / 2 + whitens * m));
        if (kept < factor::COVARIANCE)
            is_sound[factor::COVARIANCE] = whitens ? factor_covariance(group, ahead) : ~Mask{};
        if (kept < factor::ALL_BUT_RIGHT_SIDES)
            is_sound[factor::ALL_BUT_RIGHT_SIDES] = make_filter(group, ahead);
        Mask trusted = is_sound[factor::COVARIANCE] & is_sound[factor::ALL_BUT_RIGHT_SIDES];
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
        trusted &= is_finite(largest_size(symbols, streams, k));
        group.store(0, symbols), group.store_reals(1, variances);
        return trusted;
    }
};

}  // namespace
}  // namespace sipblas

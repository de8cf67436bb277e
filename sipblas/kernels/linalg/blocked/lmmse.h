// The unbiased LMMSE equaliser for one matrix at a time, as ridge regression on the whitened
// channel.
//
// The variance is summed from the noise and the other streams, so that nothing cancels.
#pragma once

#include "ridge.h"
#include "triangular.h"

namespace sipblas::blocked {
namespace {

struct Lmmse {
    const Batch &batch;
    Workspace &work;
    const Size m = batch.inputs[MATRIX].rows, streams = batch.inputs[MATRIX].cols,
               k = batch.results[0].cols, width = strip_width(m, k);
    const bool whitens = batch.inputs[NOISE_COV].view.data;
    bool *const is_sound = work.take<bool>(ALL_BUT_RIGHT_SIDES + 1);  // By the stage that is kept.
    const CholeskyFactor covariance = {work, whitens ? m : 0};
    // The weights end negated. There may be far more streams than antennas, so their leaks into
    // each other are found in strips.
    const Dense<double> h = work.take(m, streams), weights = work.take(streams, m),
                        leaks = work.take(streams, strip_width(m, streams));
    double *const variances = work.take<double>(streams);
    int *const exponents = work.take<int>(streams);
    double noise = 1;
    Ridge ridge = {regression(), work};
    // What is kept must come before these, as the last tile may have fewer columns.
    const Dense<double> y = work.take(m, width), symbols = work.take(streams, width);
    bool *const was_finite = work.take<bool>(width);

    Lmmse(const Batch &batch, Workspace &work) : batch(batch), work(work) {}

    // The weights of a wide channel are those of its transpose, transposed.
    Batch regression() {
        auto stack_of = [&](Dense<double> a) {
            constexpr Size BYTES = sizeof *a.data;
            const View view = {
                reinterpret_cast<char *>(a.data), {0, BYTES, a.ld * BYTES}, COMPLEX128};
            return m < streams ? Stack{transposed(view), a.cols, a.rows}
                               : Stack{view, a.rows, a.cols};
        };
        return {{stack_of(weights)}, {stack_of(h), {}, {{reinterpret_cast<char *>(&noise)}}}};
    }

    // Gives a stream a gain of 1, or of 0 if its channel is zero, and starts its variance.
    void remove_bias(Size i) const {
        bool is_present = false;
        double gain = 0, root = __builtin_sqrt(noise);
        for (Size j = 0; j < m; j++) {
            weights(i, j) =
                times_two_to(weights(i, j), exponents[i] == ZERO_EXPONENT ? 0 : -exponents[i]);
            gain += (weights(i, j) * h(j, i)).re, is_present |= h(j, i).size() != 0;
        }
        variances[i] = is_present ? 0 : __builtin_inf();
        for (Size j = 0; j < m; j++) {
            weights(i, j) = weights(i, j) * (is_present ? -1 / gain : 0);
            variances[i] += (weights(i, j) * root).square();
        }
    }

    bool make_filter(Size index) {
        work.load(h, batch.inputs[MATRIX].view, index);
        if (whitens) covariance.solve(h);
        if (!whitens) noise = number_at(batch.inputs[DAMPING], index);
        if (ridge.run(0) != SOLVED || !is_finite(weights)) return false;
        measure_rows(weights, exponents, work.multiplier);
        for (Size i = 0; i < streams && work.multiplier.allows(m); i++) remove_bias(i);
        for (Size first = 0; first < streams && !work.multiplier.stopped; first += leaks.cols) {
            const Dense<double> part = leaks.block(0, 0, streams, min(streams - first, leaks.cols));
            part.clear();
            work.multiplier.subtract(part, weights, h.block(0, first, m, part.cols));
            for (Size j = 0; j < part.cols; j++)
                for (Size i = 0; i < streams; i++)
                    variances[i] += i == first + j ? 0 : part(i, j).square();
        }
        return is_finite(weights);
    }

    Status run(Size index) {
        if (whitens && work.kept < COVARIANCE)
            is_sound[COVARIANCE] = covariance.make(batch.inputs[NOISE_COV].view, index, true);
        if (whitens && !is_sound[COVARIANCE]) return SINGULAR;
        if (work.kept < ALL_BUT_RIGHT_SIDES) is_sound[ALL_BUT_RIGHT_SIDES] = make_filter(index);
        if (!is_sound[ALL_BUT_RIGHT_SIDES]) return SINGULAR;
        work.store_reals(batch.results[1], index, [&](Size i) { return variances[i]; });
        for (Size first = 0; first < k && !work.multiplier.stopped; first += width) {
            const Size cols = min(k - first, width);
            const Dense<double> given = y.block(0, 0, m, cols),
                                x = symbols.block(0, 0, streams, cols);
            work.load(given, batch.inputs[RIGHT_SIDES].view, index, first);
            find_finite_columns(given, was_finite);
            if (whitens) covariance.solve(given);
            x.clear();
            work.multiplier.subtract(x, weights, given);
            work.store(batch.results[0], index, first, cols, [&](Size i, Size j) {
                return was_finite[j] ? overflowed_if_nan(x(i, j)) : x(i, j);
            });
        }
        return SOLVED;
    }
};

}  // namespace
}  // namespace sipblas::blocked

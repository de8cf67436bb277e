// The dot product of two runs.
#pragma once

#include "../common/runs.h"

namespace sipblas {
namespace {

// A norm widens its one operand only once.
template <class X, class Y, bool Same = false>
void dot_as(const Run &x_run, const Run &y_run, Size n, float *sums) {
    constexpr int CHAINS = 4;
    const RunReader<X, false> x(x_run, n);
    const RunReader<Y, false> y(y_run, n);
    Vec straight[CHAINS] = {}, crossed[CHAINS] = {};
    auto add = [&](int chain, auto... at) __attribute__((always_inline)) {
        const Vec a = x.at(at...), b = Same ? a : y.at(at...);
        straight[chain] = fma(a, b, straight[chain]);
        crossed[chain] = fma(a, swap_parts(b), crossed[chain]);
    };
    // The chains start again every few turns, which keeps the error that of a pairwise sum.
    constexpr Size TURN = CHAINS * PAIRS, STRETCH = 16 * TURN;
    Vec totals[2] = {};
    for (Size i = 0; i < n;) {
        const Size end = min(i + STRETCH, n);
        for (; i + TURN <= end; i += TURN)
            repeat<CHAINS>([&](auto chain)
                               __attribute__((always_inline)) { add(chain.VALUE, i, chain); });
        for (; i < end; i += PAIRS) add(0, i, min(end - i, PAIRS));
        totals[0] += (straight[0] + straight[1]) + (straight[2] + straight[3]);
        totals[1] += (crossed[0] + crossed[1]) + (crossed[2] + crossed[3]);
        UNROLL
        for (int chain = 0; chain < CHAINS; chain++) straight[chain] = crossed[chain] = Vec{};
    }
    for (const Vec all : totals) {
        *sums++ = sum_lanes(evens(all, Vec{}))[0];
        *sums++ = sum_lanes(odds(all, Vec{}))[0];
    }
}

void dot(const Run *x, const Run *y, Size n, float *sums) {
    with_part(x->format, [&](auto x_part) {
        using X = Complex<decltype(x_part)>;
        if (x->data == y->data && x->format == y->format)
            return dot_as<X, X, true>(*x, *y, n, sums);
        with_part(y->format,
                  [&](auto y_part) { dot_as<X, Complex<decltype(y_part)>>(*x, *y, n, sums); });
    });
}

}  // namespace
}  // namespace sipblas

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
    Size i = 0;
    for (; i + CHAINS * PAIRS <= n; i += CHAINS * PAIRS)
        repeat<CHAINS>([&](auto chain)
                           __attribute__((always_inline)) { add(chain.VALUE, i, chain); });
    for (; i < n; i += PAIRS) add(0, i, min(n - i, PAIRS));

    auto total = [](const Vec *v, float *to) {
        const Vec all = (v[0] + v[1]) + (v[2] + v[3]);
        to[0] = sum_lanes(evens(all, Vec{}))[0], to[1] = sum_lanes(odds(all, Vec{}))[0];
    };
    total(straight, sums), total(crossed, sums + 2);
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

// Scaling, adding and converting runs of complex numbers.
#pragma once

#include "../common/runs.h"

namespace sipblas {
namespace {

// A conversion does so little for each vector that it cannot afford the branches of axpy_as.
void convert_run(float factor, const Run &from, const Run &out, Size n, bool stream) {
    with_source(from.format, [&](auto source) {
        with_part(out.format, [&](auto out_part) {
            const RunReader<decltype(source)> x(from, n);
            fill_run<Complex<decltype(out_part)>>(out.data, n, stream,
                                                  [=](auto... at) { return x.at(at...) * factor; });
        });
    });
}

template <class X, class Out>
void axpy_as(Scalar alpha, const Run &x_run, const Run *y_run, char *out, Size n, bool stream) {
    Vec copies[2][TURN_VECTORS];
    const auto x = repeating_reader<X>(x_run, n, copies[0]);
    if (!y_run)
        return fill_run<Out>(out, n, stream, [&](auto... at) { return scale(x.at(at...), alpha); });
    const auto y = repeating_reader<Out>(*y_run, n, copies[1]);
    fill_run<Out>(out, n, stream,
                  [&](auto... at) { return scale(x.at(at...), alpha) + y.at(at...); });
}

void axpy(Scalar alpha, const Run *x, const Run *y, const Run *out, Size n, bool stream) {
    if (!y && x->step && alpha.im == 0) return convert_run(alpha.re, *x, *out, n, stream);
    // Only y must have the result's format, and a plain sum is the same either way round.
    if (y && y->format != out->format && is_complex(y->format) && equals(alpha, 1)) {
        const Run *first = x;
        x = y, y = first;
    }
    if (is_complex(x->format) && (!y || y->format == out->format))
        return with_part(x->format, [&](auto x_part) {
            with_part(out->format, [&](auto out_part) {
                axpy_as<Complex<decltype(x_part)>, Complex<decltype(out_part)>>(
                    alpha, *x, y, out->data, n, stream);
            });
        });
    // Other formats, and their mixtures, pass through complex64. Widening is exact.
    constexpr Size CHUNK = 256;
    alignas(64) char buffers[2][CHUNK * Complex64::BYTES];
    auto piece = [](Run run, Size first) { return run.data += first * run.step, run; };
    for (Size first = 0; first < n; first += CHUNK) {
        const Size count = min(n - first, CHUNK);
        auto widened = [&](const Run &from, char *buffer) {
            const Run single = {buffer, COMPLEX64, from.step ? Complex64::BYTES : 0};
            convert_run(1, piece(from, first), single, from.step ? count : 1, false);
            return single;
        };
        const Run single = widened(*x, buffers[0]), to = piece(*out, first);
        if (!y) {
            axpy(alpha, &single, nullptr, &to, count, false);
            continue;
        }
        const Run addend = widened(*y, buffers[1]),
                  sums = {buffers[1], COMPLEX64, Complex64::BYTES};
        axpy(alpha, &single, &addend, &sums, count, false);
        convert_run(1, sums, to, count, false);
    }
}

}  // namespace
}  // namespace sipblas

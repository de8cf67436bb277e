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
    Vec room[2][TURN_VECTORS];
    const auto x = repeating_reader<X>(x_run, n, room[0]);
    if (!y_run)
        return fill_run<Out>(out, n, stream, [&](auto... at) { return scale(x.at(at...), alpha); });
    const auto y = repeating_reader<Out>(*y_run, n, room[1]);
    fill_run<Out>(out, n, false,
                  [&](auto... at) { return scale(x.at(at...), alpha) + y.at(at...); });
}

void axpy(Scalar alpha, const Run *x, const Run *y, const Run *out, Size n, bool stream) {
    if (!y && x->step && alpha.im == 0) return convert_run(alpha.re, *x, *out, n, stream);
    if (is_complex(x->format))
        return with_part(x->format, [&](auto x_part) {
            with_part(out->format, [&](auto out_part) {
                axpy_as<Complex<decltype(x_part)>, Complex<decltype(out_part)>>(
                    alpha, *x, y, out->data, n, stream);
            });
        });
    // The formats that are only read are widened first, which is exact.
    constexpr Size CHUNK = 256;
    alignas(64) char buffer[CHUNK * Complex64::BYTES];
    const Run wide = {buffer, COMPLEX64, x->step ? Complex64::BYTES : 0};
    Run from = *x, to = *out;
    for (; n > 0; n -= CHUNK, to.data += CHUNK * element_bytes(to.format)) {
        convert_run(1, from, wide, from.step ? min(n, CHUNK) : 1, false);
        axpy(alpha, &wide, nullptr, &to, min(n, CHUNK), false);
        from.data += CHUNK * from.step;
    }
}

}  // namespace
}  // namespace sipblas

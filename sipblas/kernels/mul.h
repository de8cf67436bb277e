// The element-wise complex product.
#pragma once

#include "complex.h"
#include "formats.h"

namespace sipblas {
namespace {

template <class Type>
struct RunReader {
    const char *data;
    bool repeats;
    Vec repeated;

    INLINE explicit RunReader(const Run &run)
        : data(run.data), repeats(run.repeats), repeated(first_pair(Type::load(run.data, 1))) {}

    INLINE Vec at(Size i) const { return repeats ? repeated : Type::load(data + i * Type::BYTES); }
    INLINE Vec at(Size i, Size n) const {
        return repeats ? repeated : Type::load(data + i * Type::BYTES, n);
    }
};

template <class X, class Y, class Out>
void mul_as(const Run &x_run, const Run &y_run, char *out, Size n, bool conj, bool stream) {
    const RunReader<X> x(x_run);
    const RunReader<Y> y(y_run);
    auto partial = [&](Size i, Size count) {
        if (count == 0) return;
        Out::store(out + i * Out::BYTES, complex_mul(x.at(i, count), y.at(i, count), conj), count);
    };

    // A store across two cache lines costs double, and a streaming one must be aligned.
    const Size to_boundary = -uintptr_t(out) % (PAIRS * Out::BYTES);
    Size i = n < 8 * PAIRS ? 0 : to_boundary / Out::BYTES;
    partial(0, i);
    if (stream && i * Out::BYTES == to_boundary) {
        for (; i + PAIRS <= n; i += PAIRS)
            Out::Part::store_streaming(out + i * Out::BYTES, complex_mul(x.at(i), y.at(i), conj));
        stream_fence();
    }
    for (; i + PAIRS <= n; i += PAIRS)
        Out::store(out + i * Out::BYTES, complex_mul(x.at(i), y.at(i), conj));
    partial(i, n - i);
}

void mul(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream) {
    with_part(x->format, [&](auto x_part) {
        with_part(y->format, [&](auto y_part) {
            with_part(out->format, [&](auto out_part) {
                mul_as<Complex<decltype(x_part)>, Complex<decltype(y_part)>,
                       Complex<decltype(out_part)>>(*x, *y, out->data, n, conj, stream);
            });
        });
    });
}

}  // namespace
}  // namespace sipblas

// What comes before and after the transform of each segment of a spectrum.
#pragma once

#include "../common/complex.h"
#include "../common/doubles.h"
#include "../common/formats.h"
#include "table.h"

namespace sipblas {
namespace {

// The mean of n floats, or with two parts that of each part, in the lanes where they lie.
template <class Part>
INLINE Vec mean_of(const char *x, Size n, int parts) {
    Doubles low = {}, high = {};
    for_each_vector(n, [&](Size i, Size count) __attribute__((always_inline)) {
        const Vec v = load_up_to<Part>(x + i * Part::BYTES, count);
        low += doubles_of<0>(v), high += doubles_of<1>(v);
    });
    double sums[2] = {};
    low += high;
    for (int i = 0; i < PAIRS; i++) sums[i % 2] += low[i];
    if (parts == 1) return splat((sums[0] + sums[1]) / n);
    return zip_low(splat(2 * sums[0] / n), splat(2 * sums[1] / n));
}

void taper(const Rows *x, Size rows, Size n, const float *window, bool centres, const Rows *out) {
    with_part(x->format, [&](auto part) {
        using Part = decltype(part);
        for (Size row = 0; row < rows; row++) {
            const char *from = x->data + row * x->stride;
            char *to = out->data + row * out->stride;
            const Vec mean = centres ? mean_of<Part>(from, n, 1 + is_complex(x->format)) : Vec{};
            for_each_vector(n, [&](Size i, Size count) __attribute__((always_inline)) {
                const Vec centred = load_up_to<Part>(from + i * Part::BYTES, count) - mean;
                store_floats(to + i * sizeof(float),
                             centred * load_up_to<Float32>(window + i, count), count);
            });
        }
    });
}

// With z the transform of the even samples plus i times the odd ones, a = z[k] and b = conj(z[-k]),
// frequency k is (a + b) / 2 + twiddles[k] * (a - b).
void untangle(const Rows *z, Size rows, Size half, const Scalar *twiddles, const Rows *out) {
    for (Size row = 0; row < rows; row++) {
        Scalar *from = reinterpret_cast<Scalar *>(z->data + row * z->stride);
        Scalar *to = reinterpret_cast<Scalar *>(out->data + row * out->stride);
        from[half] = from[0];
        for (Size start = 0; start < half; start += PAIRS) {
            const Size k = min(start, half - PAIRS);
            const Vec a = read<Vec>(from + k), mirror = read<Vec>(from + half - k - (PAIRS - 1));
            const Vec b = flip_signs(shuffle_groups<2, partner_lane<PAIRS - 1>>(mirror, mirror),
                                     imag_signs());
            write(to + k, fma(a + b, splat(0.5f), complex_mul(a - b, read<Vec>(twiddles + k))));
        }
        to[0] = {from[0].re + from[0].im, 0}, to[half] = {from[0].re - from[0].im, 0};
    }
}

}  // namespace
}  // namespace sipblas

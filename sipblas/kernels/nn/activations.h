// What happens to the sums of a linear layer: bias, activation, gate and mask.
#pragma once

#include "../common/formats.h"
#include "exp.h"
#include "table.h"

namespace sipblas {
namespace {

INLINE Vec sigmoid(Vec x) {
    const Vec e = exp_of_negative(-absolute(x));
    return (x > 0 ? splat(1) : e) / (1 + e);
}

INLINE Vec biased(const nn::Sums &sums, Size row, Size i, Size count) {
    const Vec v = load_floats(sums.data + row * sums.pitch + i, count);
    return sums.bias ? v + load_floats(sums.bias + i, count) : v;
}

template <int Kind, class Part>
void activate_as(nn::Sums values, nn::Sums gates, Size rows, Size width, const float *mask,
                 Rows to) {
    for (Size row = 0; row < rows; row++, to.data += to.stride) {
        const Vec factor = splat(mask ? mask[row] : 1);
        for_each_vector(width, [&](Size i, Size count) __attribute__((always_inline)) {
            Vec v = biased(values, row, i, count);
            if constexpr (Kind == nn::RELU) v = v < 0 ? Vec{} : v;
            if constexpr (Kind == nn::AFFINE)
                v = fma(v, load_floats(gates.data + row * gates.pitch + i, count),
                        load_floats(gates.bias + i, count));
            if constexpr (Kind == nn::SIGMOID_GATE || Kind == nn::SILU_GATE) {
                const Vec gate = biased(gates, row, i, count);
                v *= Kind == nn::SILU_GATE ? gate * sigmoid(gate) : sigmoid(gate);
            }
            if (mask) v = factor == 0 ? Vec{} : v * factor;
            Part::store(to.data + i * Part::BYTES, v, count);
        });
    }
}

void activate(int kind, const nn::Sums &values, const nn::Sums &gates, Size rows, Size width,
              const float *mask, const Rows &to) {
    with_part(to.format, [&](auto part) {
        repeat<nn::ACTIVATIONS>([&](auto each) {
            if (kind == each.VALUE)
                activate_as<each.VALUE, decltype(part)>(values, gates, rows, width, mask, to);
        });
    });
}

}  // namespace
}  // namespace sipblas

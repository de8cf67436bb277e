// What happens to the sums of a linear layer: bias, activation, gate and mask.
#pragma once

#include "../common/exp.h"
#include "../common/formats.h"
#include "table.h"

namespace sipblas {
namespace {

INLINE Vec biased(const nn::Sums &sums, Size row, Size i, Size count) {
    const Vec v = load_floats(sums.data + row * sums.pitch + i, count);
    return sums.bias ? v + load_floats(sums.bias + i, count) : v;
}

// N vectors of one row from column i on, each of `count` numbers.
template <int Kind, class Part, int N>
INLINE void activate_vectors(const nn::Sums &values, const nn::Sums &gates, Size row, Size i,
                             Size count, const float *mask, bool adds, char *to) {
    constexpr bool GATED = Kind == nn::SIGMOID || Kind == nn::SIGMOID_GATE || Kind == nn::SILU_GATE;
    Vec gate[N], e[N];
    if constexpr (GATED) {
        UNROLL
        for (int j = 0; j < N; j++) {
            gate[j] = biased(Kind == nn::SIGMOID ? values : gates, row, i + j * LANES, count);
            e[j] = -absolute(gate[j]);
        }
        exp_of_negative(e);
    }
    UNROLL
    for (int j = 0; j < N; j++, i += LANES) {
        Vec v = Kind == nn::SIGMOID ? splat(1) : biased(values, row, i, count);
        if constexpr (Kind == nn::RELU) v = v < 0 ? Vec{} : v;
        if constexpr (Kind == nn::PRODUCT) v *= biased(gates, row, i, count);
        if constexpr (Kind == nn::AFFINE)
            v = fma(v, load_floats(gates.data + row * gates.pitch + i, count),
                    load_floats(gates.bias + i, count));
        if constexpr (Kind == nn::SILU_GATE) v *= gate[j];
        if constexpr (GATED) v = (gate[j] > 0 ? v : v * e[j]) / (1 + e[j]);
        if (mask) v = splat(mask[row]) == 0 ? Vec{} : v * mask[row];
        if (adds) v += load_up_to<Part>(to + i * Part::BYTES, count);
        Part::store(to + i * Part::BYTES, v, count);
    }
}

template <int Kind, class Part>
void activate_as(nn::Sums values, nn::Sums gates, Size rows, Size width, const float *mask,
                 bool adds, Rows to) {
    constexpr int N = COMPLEX_ACCUMULATORS >= 16 ? 4 : 2;
    for (Size row = 0; row < rows; row++, to.data += to.stride) {
        Size i = 0;
        for (; i + N * LANES <= width; i += N * LANES)
            activate_vectors<Kind, Part, N>(values, gates, row, i, LANES, mask, adds, to.data);
        for (; N > 2 && i + 2 * LANES <= width; i += 2 * LANES)
            activate_vectors<Kind, Part, 2>(values, gates, row, i, LANES, mask, adds, to.data);
        for (; i < width; i += LANES)
            activate_vectors<Kind, Part, 1>(values, gates, row, i, min(width - i, LANES), mask,
                                            adds, to.data);
    }
}

void activate(int kind, const nn::Sums &values, const nn::Sums &gates, Size rows, Size width,
              const float *mask, const Rows &to) {
    with_part(to.format, [&](auto part) {
        repeat<nn::ACTIVATIONS>([&](auto each) {
            if (kind % nn::ADDS == each.VALUE)
                activate_as<each.VALUE, decltype(part)>(values, gates, rows, width, mask,
                                                        kind & nn::ADDS, to);
        });
    });
}

void softmax(float *logits, Size rows, Size width) {
    for (float *column = logits; column < logits + width; column += LANES) {
        Vec largest = splat(-__FLT_MAX__), total = {};
        for (Size i = 0; i < rows; i++) {
            const Vec logit = read<Vec>(column + i * width);
            largest = largest > logit ? largest : logit;
        }
        for (Size i = 0; i < rows; i++) {
            Vec weight[1] = {read<Vec>(column + i * width) - largest};
            exp_of_negative(weight);
            write(column + i * width, weight[0]), total += weight[0];
        }
        const Vec scale = 1 / total;
        for (Size i = 0; i < rows; i++)
            write(column + i * width, read<Vec>(column + i * width) * scale);
    }
}

}  // namespace
}  // namespace sipblas

// Layer norm, and the transpositions and stores that lie between matrix products.
#pragma once

#include "../common/formats.h"
#include "table.h"

namespace sipblas {
namespace {

INLINE Vec first_lanes_of(Vec v, Size count) { return count == LANES ? v : load_floats(&v, count); }

// Writes factor * (x - x[0]), and returns its mean in every lane.
// Subtracting the first element keeps a large mean from costing accuracy.
template <class Part>
INLINE Vec shift(const char *from, Size n, float factor, float *to) {
    const Vec first = splat(Part::load(from, 1)[0] * factor);
    Vec sum = {};
    for_each_vector(n, [&](Size i, Size count) __attribute__((always_inline)) {
        Vec v = first_lanes_of(Part::load(from + i * Part::BYTES, count) * factor - first, count);
        write(to + i, v);
        sum += v;
    });
    return sum_lanes(sum) * (1.0f / n);
}

INLINE float variance_of(const float *row, Size n, Vec mean) {
    Vec squares = {};
    for_each_vector(n, [&](Size i, Size count) __attribute__((always_inline)) {
        const Vec v = first_lanes_of(read<Vec>(row + i) - mean, count);
        squares = fma(v, v, squares);
    });
    return sum_lanes(squares)[0] * (1.0f / n);
}

// Each step of a row waits long for the one before, so all rows take a step before the next.
template <class Part>
INLINE void normalize(const char *const *from, Size count, Size n, float epsilon, float *to,
                      Size pitch) {
    Vec means[nn::ROWS_AT_ONCE];
    float variances[nn::ROWS_AT_ONCE];
    for (Size r = 0; r < count; r++) means[r] = shift<Part>(from[r], n, 1, to + r * pitch);
    for (Size r = 0; r < count; r++)
        variances[r] = variance_of(to + r * pitch, n, means[r]) + epsilon;
    for (Size r = 0; r < count; r++, to += pitch) {
        // Squares overflow long before the activations do; epsilon is then negligible.
        if (!__builtin_isfinite(variances[r])) {
            means[r] = shift<Part>(from[r], n, 0x1p-80f, to);
            variances[r] = variance_of(to, n, means[r]);
        }
        const float factor = 1 / __builtin_sqrtf(variances[r]);
        for (Size i = 0; i < n; i += LANES) write(to + i, (read<Vec>(to + i) - means[r]) * factor);
    }
}

void read_activations(const char *const *from, Size count, int format, Size n, float epsilon,
                      float *to, Size pitch) {
    with_part(format, [=](auto part) {
        using Part = decltype(part);
        if (epsilon != nn::NO_NORM) return normalize<Part>(from, count, n, epsilon, to, pitch);
        for (Size r = 0; r < count; r++)
            for_each_vector(n, [=](Size i, Size width) {
                write(to + r * pitch + i, Part::load(from[r] + i * Part::BYTES, width));
            });
    });
}

void write_projection(const float *from, Size pitch, Size sequences, Size channels,
                      const float *bias, const float *mask, const Rows &to) {
    with_part(to.format, [=](auto part) {
        using Part = decltype(part);
        // Rows lie pages apart, and stores that miss would wait for their lines one by one.
        for (Size c = 0; c < channels; c++)
            for (Size at = 0; at < sequences * Part::BYTES; at += CACHE_LINE)
                prefetch<L2_CACHE>(to.data + c * to.stride, at);
        for (Size c = 0; c < channels; c += LANES)
            for_each_vector(sequences, [&](Size s, Size count) __attribute__((always_inline)) {
                const Size width = min(channels - c, LANES);
                const Vec offset = bias ? load_floats(bias + c, width) : Vec{};
                const Vec weight = mask ? load_floats(mask + s, count) : splat(1);
                Vec v[LANES];
                UNROLL
                for (int i = 0; i < LANES; i++) {
                    v[i] =
                        i < count ? load_floats(from + (s + i) * pitch + c, width) + offset : Vec{};
                }
                interleave<LANES>(v);
                UNROLL
                for (int i = 0; i < LANES; i++) {
                    if (i < width)
                        Part::store(to.data + (c + i) * to.stride + s * Part::BYTES,
                                    weight == 0 ? Vec{} : v[i] * weight, count);
                }
            });
    });
}

void read_transposed(const Rows &from, Size channels, Size positions, float *to, Size pitch) {
    with_part(from.format, [=](auto part) {
        using Part = decltype(part);
        for_each_vector(channels, [&](Size c, Size width) __attribute__((always_inline)) {
            for_each_vector(positions, [&](Size s, Size count) __attribute__((always_inline)) {
                Vec v[LANES];
                UNROLL
                for (int i = 0; i < LANES; i++) {
                    const char *at = from.data + (c + min(i, width - 1)) * from.stride;
                    v[i] = Part::load(at + s * Part::BYTES, count);
                }
                interleave<LANES>(v);
                UNROLL
                for (int i = 0; i < LANES; i++) {
                    if (i < count) store_floats(to + (s + i) * pitch + c, v[i], width);
                }
            });
        });
    });
}

void write_pair(const float *sums, float scale, const float *bias, float bias_scale, Size channels,
                char *to, int format) {
    with_part(format, [=](auto part) {
        using Part = decltype(part);
        for_each_vector(channels, [=](Size z, Size count) __attribute__((always_inline)) {
            const Vec offset = load_floats(bias + z, count) * bias_scale;
            const Vec v = fma(load_floats(sums + z, count), splat(scale), offset);
            Part::store(to + z * Part::BYTES, v, count);
        });
    });
}

}  // namespace
}  // namespace sipblas

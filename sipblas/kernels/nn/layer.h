// Layer norm, and the transpositions and stores that lie between matrix products.
#pragma once

#include "../common/formats.h"
#include "table.h"

namespace sipblas {
namespace {

INLINE Vec first_lanes_of(Vec v, Size count) { return count == LANES ? v : load_floats(&v, count); }

// Folds add(sum, i, count) over the vectors of n numbers, and gives the total in every lane. With
// one running sum, each addition would wait for the last.
template <class Add>
INLINE Vec sum_terms(Size n, Add add) {
    constexpr int SUMS = 4;
    Vec sums[SUMS] = {};
    Size i = 0;
    for (; i + SUMS * LANES <= n; i += SUMS * LANES) {
        UNROLL
        for (int j = 0; j < SUMS; j++) sums[j] = add(sums[j], i + j * LANES, LANES);
    }
    for_each_vector(n - i, [&](Size j, Size count) __attribute__((always_inline)) {
        sums[0] = add(sums[0], i + j, count);
    });
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

// Writes factor * (x - x[0]), and returns its mean in every lane.
// Subtracting the first element keeps a large mean from costing accuracy.
template <class Part>
INLINE Vec shift(const char *from, Size n, float factor, float *to) {
    const Vec first = splat(Part::load(from, 1)[0] * factor);
    auto add = [=](Vec sum, Size i, Size count) __attribute__((always_inline)) {
        const Vec x = load_up_to<Part>(from + i * Part::BYTES, count);
        const Vec v = first_lanes_of(x * factor - first, count);
        write(to + i, v);
        return sum + v;
    };
    return sum_terms(n, add) * (1.0f / n);
}

INLINE float variance_of(const float *row, Size n, Vec mean) {
    auto add = [=](Vec sum, Size i, Size count) __attribute__((always_inline)) {
        const Vec v = first_lanes_of(read<Vec>(row + i) - mean, count);
        return fma(v, v, sum);
    };
    return sum_terms(n, add)[0] * (1.0f / n);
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
        const Vec mean = means[r];
#pragma GCC unroll 4
        for (Size i = 0; i < n; i += LANES) write(to + i, (read<Vec>(to + i) - mean) * factor);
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
        const Rows rows = to;
        // Rows lie pages apart, and stores that miss would wait for their lines one by one.
        auto fetch = [&](Size first, Size s) __attribute__((always_inline)) {
            if (s * Part::BYTES % CACHE_LINE) return;
            for (Size c = first; c < min(first + LANES, channels); c++)
                prefetch<L2_CACHE>(rows.data + c * rows.stride, s * Part::BYTES);
        };
        for (Size s = 0; s < sequences; s += LANES) fetch(0, s);
        for_each_vector(channels, [&](Size c, Size width) __attribute__((always_inline)) {
            const Vec offset = bias ? load_floats(bias + c, width) : Vec{};
            for_each_vector(sequences, [&](Size s, Size count) __attribute__((always_inline)) {
                const Vec weight = mask ? load_floats(mask + s, count) : splat(1);
                const float *sums = from + s * pitch + c;
                Vec v[LANES];
                UNROLL
                for (int i = 0; i < LANES; i++, sums = opaque(sums + pitch))
                    v[i] = i < count ? load_up_to<Float32>(sums, width) + offset : Vec{};
                interleave<LANES>(v);
                fetch(c + LANES, s);
                char *row = rows.data + c * rows.stride + s * Part::BYTES;
                UNROLL
                for (int i = 0; i < LANES; i++, row = opaque(row + rows.stride)) {
                    if (i < width)
                        Part::store(row, Vec(Mask(v[i] * weight) & (weight != 0)), count);
                }
            });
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
                char *to, int format, bool adds) {
    with_part(format, [=](auto part) {
        using Part = decltype(part);
        for_each_vector(channels, [=](Size z, Size count) __attribute__((always_inline)) {
            const Vec offset = load_floats(bias + z, count) * bias_scale;
            Vec v = fma(load_floats(sums + z, count), splat(scale), offset);
            if (adds) v += load_up_to<Part>(to + z * Part::BYTES, count);
            Part::store(to + z * Part::BYTES, v, count);
        });
    });
}

}  // namespace
}  // namespace sipblas

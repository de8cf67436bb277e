// Attention's two products in float32, without packing: they multiply vectors of queries by single
// numbers of the keys or values, and so waste nothing on a narrow head.
#pragma once

#include "head.h"

namespace sipblas {
namespace {

// sums[i] += factors[i][p * step] * vectors[p] for each p, where vectors[p] is a block of queries.
template <int N>
INLINE void add_products(Vec (&sums)[HEAD_STEP][N], const float *(&factors)[HEAD_STEP], Size step,
                         const float *vectors, Size depth) {
    KEEP_ROLLED
    for (Size at = 0; depth > 0; depth--, at += step, vectors += QUERY_BLOCK) {
        Vec v[N];
        UNROLL
        for (int j = 0; j < N; j++) v[j] = held(read<Vec>(vectors + j * LANES));
        UNROLL
        for (int i = 0; i < HEAD_STEP; i++) {
            const Vec factor = splat(factors[i][at]);
            UNROLL
            for (int j = 0; j < N; j++) sums[i][j] = fma(factor, v[j], sums[i][j]);
        }
    }
}

// Rows past the last key repeat it.
template <int N>
__attribute__((noinline)) void logits_by_lanes(const Head &head, Size first, Size count,
                                               float *logits, Vec *largest) {
    for (Size key = first; key < first + count; key += HEAD_STEP) {
        Vec sums[HEAD_STEP][N];
        const float *factors[HEAD_STEP];
        UNROLL
        for (int i = 0; i < HEAD_STEP; i++) {
            const Size own = min(key + i, head.key_count - 1);
            factors[i] = head.keys + own * head.width;
            UNROLL
            for (int j = 0; j < N; j++) {
                const Size at = head.indices[own] * QUERY_BLOCK + j * LANES;
                sums[i][j] = head.bias ? read<Vec>(head.bias + at) : Vec{};
                prefetch<L1_CACHE>(head.bias, (at + HEAD_STEP * QUERY_BLOCK) * sizeof(float));
            }
        }
        add_products(sums, factors, 1, head.queries, head.width);
        UNROLL
        for (int i = 0; i < HEAD_STEP; i++, logits += QUERY_BLOCK)
            finish_logits(sums[i], head.offsets[min(key + i, head.key_count - 1)], logits, largest);
    }
}

template <int N>
__attribute__((noinline)) void values_by_lanes(const Head &head, Size first, Size count,
                                               const float *weights, const Vec *keep) {
    for (Size channel = 0; channel < head.width; channel += HEAD_STEP) {
        float *out = head.out + channel * QUERY_BLOCK;
        Vec sums[HEAD_STEP][N] = {};
        const float *factors[HEAD_STEP];
        UNROLL
        for (int i = 0; i < HEAD_STEP; i++)
            factors[i] = head.values + first * head.width + channel + i;
        add_products(sums, factors, head.width, weights, count);
        UNROLL
        for (int i = 0; i < HEAD_STEP; i++)
            add_to_channel<N>(out + i * QUERY_BLOCK, sums[i], first, keep);
    }
}

struct HeadByLanes {
    // The logits of so many keys stay in the L1 cache, beside the queries and the results.
    static constexpr Size KEY_BLOCK = 48, WEIGHT_BLOCK = 96;
    const Head &head;

    static Size scratch(Size) { return 0; }

    explicit HeadByLanes(const Head &given) : head(given) {}

    INLINE void take_queries() const {
        if (head.scale == 1) return;
        for (float *at = head.queries; at < head.queries + head.width * QUERY_BLOCK; at += LANES)
            write(at, read<Vec>(at) * head.scale);
    }
    template <int N>
    INLINE void find_logits(Size first, Size count, float *logits, Vec *largest) const {
        logits_by_lanes<N>(head, first, count, logits, largest);
    }
    template <int N>
    INLINE void add_values(Size first, Size count, const float *weights, const Vec *keep) const {
        values_by_lanes<N>(head, first, count, weights, keep);
    }
};

}  // namespace
}  // namespace sipblas

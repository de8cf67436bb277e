// One head of attention for one block of queries: with a running softmax, or with given weights.
//
// Each query has a lane, so the softmax needs no sum across lanes. A Products class does the two
// products, for `count` keys from `first` on, at most its KEY_BLOCK, or its WEIGHT_BLOCK if the
// weights are given:
//
//   take_queries  readies the queries, once
//   find_logits   keys @ queries + bias, each row through finish_logits
//   add_values    values.T @ weights, each row through add_to_channel
#pragma once

#include "../common/exp.h"
#include "table.h"

namespace sipblas {
namespace {

using attention::Head;
using attention::HEAD_STEP;

constexpr int QUERY_VECTORS = min(COMPLEX_ACCUMULATORS / HEAD_STEP, 4);
constexpr Size QUERY_BLOCK = QUERY_VECTORS * LANES;

template <int N>
INLINE void finish_logits(Vec (&sums)[N], float offset, float *logits, Vec *largest) {
    if (__builtin_expect(offset != 0, 0)) {
        UNROLL
        for (int j = 0; j < N; j++) sums[j] += offset;
    }
    UNROLL
    for (int j = 0; j < N; j++) {
        write(logits + j * LANES, sums[j]);
        largest[j] = largest[j] > sums[j] ? largest[j] : sums[j];
    }
}

// out = out * keep + sums. Before the first key, `out` holds nothing.
template <int N>
INLINE void add_to_channel(float *out, const Vec *sums, Size first, const Vec *keep) {
    UNROLL
    for (int j = 0; j < N; j++, out += LANES)
        write(out, first ? fma(read<Vec>(out), keep[j], sums[j]) : sums[j]);
}

template <int N, class Products>
void attend_with(const Head &head, const Products &products) {
    constexpr Size KEY_BLOCK = Products::KEY_BLOCK;
    alignas(CACHE_LINE) float logits[KEY_BLOCK * QUERY_BLOCK];
    Vec largest[N], before[N], totals[N] = {}, keep[N];
    // The start is finite, so that a block in which every logit is -inf adds zeros.
    for (int j = 0; j < N; j++) largest[j] = before[j] = splat(-__FLT_MAX__);
    for (Size first = 0; first < head.key_count; first += KEY_BLOCK) {
        const Size count = min(head.key_count - first, KEY_BLOCK);
        products.template find_logits<N>(first, count, logits, largest);
        Vec sums[N] = {};
        UNROLL
        for (int j = 0; j < N; j++) keep[j] = before[j] - largest[j], before[j] = largest[j];
        exp_of_negative(keep);
        for (float *row = logits; row < logits + count * QUERY_BLOCK; row += QUERY_BLOCK) {
            Vec weights[N];
            UNROLL
            for (int j = 0; j < N; j++) weights[j] = read<Vec>(row + j * LANES) - before[j];
            exp_of_negative(weights);
            UNROLL
            for (int j = 0; j < N; j++) write(row + j * LANES, weights[j]), sums[j] += weights[j];
        }
        UNROLL
        for (int j = 0; j < N; j++) totals[j] = fma(totals[j], keep[j], sums[j]);
        products.template add_values<N>(first, count, logits, keep);
    }
    for (int j = 0; j < N; j++) {
        if (head.softmax) {
            write(head.softmax + j * LANES, before[j]);
            write(head.softmax + QUERY_BLOCK + j * LANES, totals[j]);
        }
        const Vec scale = 1 / totals[j];
        for (Size channel = 0; channel < head.width; channel++) {
            float *at = head.out + channel * QUERY_BLOCK + j * LANES;
            write(at, read<Vec>(at) * scale);
        }
    }
}

template <int N, class Products>
void average_with(const Head &head, const Products &products) {
    constexpr Size KEY_BLOCK = Products::WEIGHT_BLOCK;
    Vec keep[N];
    for (int j = 0; j < N; j++) keep[j] = splat(1);
    for (Size first = 0; first < head.key_count; first += KEY_BLOCK)
        products.template add_values<N>(first, min(head.key_count - first, KEY_BLOCK),
                                        head.bias + first * QUERY_BLOCK, keep);
}

template <class Products, bool HasWeights>
void run_head(const Head *head) {
    const Products products(*head);
    if constexpr (!HasWeights) products.take_queries();
    repeat<QUERY_VECTORS>([&](auto n) {
        constexpr int N = n.VALUE + 1;
        if (ceil_div(head->query_count, LANES) != N) return;
        HasWeights ? average_with<N>(*head, products) : attend_with<N>(*head, products);
    });
}

template <class Products>
constexpr attention::Kernels kernels_of() {
    return {Products::scratch, run_head<Products, false>, run_head<Products, true>};
}

}  // namespace
}  // namespace sipblas

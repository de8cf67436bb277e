// One head of attention for one block of queries, with a running softmax.
//
// Each query has a lane, so the softmax needs no sum across lanes, and both products multiply
// vectors of queries by single numbers of the keys or values, whatever the head's width.
#pragma once

#include "exp.h"
#include "table.h"

namespace sipblas {
namespace {

constexpr int QUERY_VECTORS = min(COMPLEX_ACCUMULATORS / nn::HEAD_STEP, 4);
constexpr Size QUERY_BLOCK = QUERY_VECTORS * LANES;
// Their logits stay in the L1 cache, beside the queries and the results.
constexpr Size KEY_BLOCK = 48;

// sums[i] += factors[i][p * step] * vectors[p] for each p, where vectors[p] is a block of queries.
template <int N>
INLINE void add_products(Vec (&sums)[nn::HEAD_STEP][N], const float *(&factors)[nn::HEAD_STEP],
                         Size step, const float *vectors, Size depth) {
    KEEP_ROLLED
    for (Size at = 0; depth > 0; depth--, at += step, vectors += QUERY_BLOCK) {
        Vec v[N];
        UNROLL
        for (int j = 0; j < N; j++) v[j] = held(read<Vec>(vectors + j * LANES));
        UNROLL
        for (int i = 0; i < nn::HEAD_STEP; i++) {
            const Vec factor = splat(factors[i][at]);
            UNROLL
            for (int j = 0; j < N; j++) sums[i][j] = fma(factor, v[j], sums[i][j]);
        }
    }
}

// Of `count` keys from `first` on. Rows past the last repeat it.
template <int N>
__attribute__((noinline)) void find_logits(const nn::Head &head, Size first, Size count,
                                           float *logits, Vec *largest) {
    for (Size key = first; key < first + count; key += nn::HEAD_STEP) {
        Vec sums[nn::HEAD_STEP][N];
        const float *factors[nn::HEAD_STEP];
        UNROLL
        for (int i = 0; i < nn::HEAD_STEP; i++) {
            const Size own = min(key + i, head.key_count - 1);
            factors[i] = head.keys + own * head.width;
            UNROLL
            for (int j = 0; j < N; j++) {
                const Size at = head.places[own] * QUERY_BLOCK + j * LANES;
                sums[i][j] = head.bias ? read<Vec>(head.bias + at) : Vec{};
                prefetch<L1_CACHE>(head.bias, (at + nn::HEAD_STEP * QUERY_BLOCK) * sizeof(float));
            }
        }
        add_products(sums, factors, 1, head.queries, head.width);
        UNROLL
        for (int i = 0; i < nn::HEAD_STEP; i++, logits += QUERY_BLOCK) {
            const float offset = head.offsets[min(key + i, head.key_count - 1)];
            if (__builtin_expect(offset != 0, 0)) {
                UNROLL
                for (int j = 0; j < N; j++) sums[i][j] += offset;
            }
            UNROLL
            for (int j = 0; j < N; j++) {
                const Vec logit = sums[i][j];
                write(logits + j * LANES, logit);
                largest[j] = largest[j] > logit ? largest[j] : logit;
            }
        }
    }
}

// out = out * keep + weights @ values, for `count` keys from `first` on.
template <int N>
__attribute__((noinline)) void add_values(const nn::Head &head, Size first, Size count,
                                          const float *weights, const Vec *keep) {
    for (Size channel = 0; channel < head.width; channel += nn::HEAD_STEP) {
        float *out = head.out + channel * QUERY_BLOCK;
        Vec sums[nn::HEAD_STEP][N] = {};
        const float *factors[nn::HEAD_STEP];
        UNROLL
        for (int i = 0; i < nn::HEAD_STEP; i++)
            factors[i] = head.values + first * head.width + channel + i;
        add_products(sums, factors, head.width, weights, count);
        UNROLL
        for (int n = 0; n < nn::HEAD_STEP * N; n++) {
            float *to = out + n / N * QUERY_BLOCK + n % N * LANES;
            const Vec sum = sums[n / N][n % N];
            write(to, first ? fma(read<Vec>(to), keep[n % N], sum) : sum);
        }
    }
}

template <int N>
void attend_with(const nn::Head &head) {
    alignas(CACHE_LINE) float logits[KEY_BLOCK * QUERY_BLOCK];
    Vec largest[N], before[N], totals[N] = {}, keep[N];
    // Finite, so that a block in which every logit is -inf adds zeros.
    for (int j = 0; j < N; j++) largest[j] = before[j] = splat(-__FLT_MAX__);
    for (Size first = 0; first < head.key_count; first += KEY_BLOCK) {
        const Size count = min(head.key_count - first, KEY_BLOCK);
        find_logits<N>(head, first, count, logits, largest);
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
        add_values<N>(head, first, count, logits, keep);
    }
    for (int j = 0; j < N; j++) {
        const Vec scale = 1 / totals[j];
        for (Size channel = 0; channel < head.width; channel++) {
            float *at = head.out + channel * QUERY_BLOCK + j * LANES;
            write(at, read<Vec>(at) * scale);
        }
    }
}

template <int N>
void average_with(const nn::Head &head) {
    Vec keep[N];
    for (int j = 0; j < N; j++) keep[j] = splat(1);
    for (Size first = 0; first < head.key_count; first += 2 * KEY_BLOCK)
        add_values<N>(head, first, min(head.key_count - first, 2 * KEY_BLOCK),
                      head.bias + first * QUERY_BLOCK, keep);
}

void attend(const nn::Head &head) {
    repeat<QUERY_VECTORS>([&](auto n) {
        if (ceil_div(head.query_count, LANES) != n.VALUE + 1) return;
        head.queries ? attend_with<n.VALUE + 1>(head) : average_with<n.VALUE + 1>(head);
    });
}

}  // namespace
}  // namespace sipblas

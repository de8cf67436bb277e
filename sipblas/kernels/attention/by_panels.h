// Attention's two products on a matrix engine, through the GEMM's packing and micro-kernel.
#pragma once

#include "../common/scratch.h"
#include "../gemm/multiply.h"
#include "head.h"

namespace sipblas {
namespace {

template <class Engine>
struct HeadByPanels {
    // So many keys fill whole panels on every engine, and several tiles share each start of it.
    static constexpr Size KEY_BLOCK = 96, WEIGHT_BLOCK = KEY_BLOCK;
    static constexpr Size MR = Engine::MR, NR = Engine::VECTORS * LANES;
    static_assert(KEY_BLOCK % MR == 0 && QUERY_BLOCK % NR == 0);

    const Head &head;
    Panels queries, keys, weights, values;
    float *sums;
    char *end;

    static Panels take(Scratch &scratch, Size rows, Size height, Size k) {
        const Size stride = ceil_div(k, Engine::KR) * height * sizeof(Vec);
        return {scratch.take(ceil_div(rows, height) * stride), stride, ceil_div(rows, height)};
    }
    static Size scratch(Size width) {
        Head largest = {};
        largest.query_count = QUERY_BLOCK, largest.width = width;
        return uintptr_t(HeadByPanels(largest).end);
    }

    explicit HeadByPanels(const Head &given) : head(given) {
        Scratch scratch = {head.scratch};
        queries = take(scratch, head.query_count, NR, head.width);
        keys = take(scratch, KEY_BLOCK, MR, head.width);
        weights = take(scratch, head.query_count, NR, KEY_BLOCK);
        values = take(scratch, head.width, MR, KEY_BLOCK);
        sums = reinterpret_cast<float *>(
            scratch.take(values.count * MR * QUERY_BLOCK * sizeof(float)));
        end = scratch.next;
    }

    void take_queries() const { pack_queries(head.queries, head.width, queries); }
    void pack_queries(const float *from, Size k, const Panels &to) const {
        pack_transposed<Engine, NR, true>(from, QUERY_BLOCK, head.query_count, k, to);
    }
    // The operands are small, so the product takes one pass.
    static void multiply(Panels left, Panels right, Size k, float *out) {
        multiply_panels<Engine>(left, right, k, Size(1) << 20, out, QUERY_BLOCK);
    }

    template <int N>
    void find_logits(Size first, Size count, float *logits, Vec *largest) const {
        const Panels block = {keys.data, keys.stride, ceil_div(count, MR)};
        char *from = reinterpret_cast<char *>(const_cast<float *>(head.keys + first * head.width));
        pack_left<Engine>({from, head.width * Size(sizeof(float)), FLOAT32}, count, head.width,
                          block);
        multiply(block, queries, head.width, logits);
        const Vec scale = splat(head.scale);
        Vec most[N];
        UNROLL
        for (int j = 0; j < N; j++) most[j] = largest[j];
        for (Size key = first; key < first + count; key++, logits += QUERY_BLOCK) {
            const Size at = head.indices[key] * QUERY_BLOCK;
            Vec row[N];
            UNROLL
            for (int j = 0; j < N; j++) {
                const Vec bias = head.bias ? read<Vec>(head.bias + at + j * LANES) : Vec{};
                row[j] = fma(read<Vec>(logits + j * LANES), scale, bias);
            }
            finish_logits(row, head.offsets[key], logits, most);
        }
        UNROLL
        for (int j = 0; j < N; j++) largest[j] = most[j];
    }

    template <int N>
    void add_values(Size first, Size count, const float *from, const Vec *keep) const {
        pack_queries(from, count, weights);
        pack_transposed<Engine, MR, Engine::LEFT_BY_STEPS>(head.values + first * head.width,
                                                           head.width, head.width, count, values);
        multiply(values, weights, count, sums);
        for (Size at = 0; at < head.width * QUERY_BLOCK; at += QUERY_BLOCK)
            add_to_channel<N>(head.out + at, reinterpret_cast<const Vec *>(sums + at), first, keep);
    }
};

}  // namespace
}  // namespace sipblas

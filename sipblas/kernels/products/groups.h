// Feeds a multiplier groups of matrices that fit the L1 cache, and finishes its results.
#pragma once

#include "../common/complex.h"
#include "../common/lookahead.h"
#include "table.h"

namespace sipblas {
namespace {

constexpr Size MAX_LANE_ELEMENTS = 512;  // in a, b and out together

constexpr Size MAX_GATHERED_ELEMENTS = 32768, MAX_GATHERED_MATRICES = 32;

INLINE Size elements_of(const Product &p) { return p.m * p.k + p.k * p.n + p.m * p.n; }

// The L1 cache keeps a group of this many whole.
INLINE Size group_elements(const Product &p) { return p.l1_bytes * 6 / 10 / Complex64::BYTES; }

// With the batch axis last in memory, a cache line holds one element of several matrices. A group
// then takes them all, and lives in the L2 cache.
INLINE bool shares_lines(const Product &p) {
    auto is_last = [](const View &v) { return v.stride[0] == element_bytes(v.format); };
    return elements_of(p) > 64 && (is_last(p.a) || is_last(p.b) || is_last(p.out));
}

// sums = alpha * sums + beta * addend, over padded scratch. addend may be null.
void scale_and_add(char *sums, char *addend, Size n, Scalar alpha, Scalar beta) {
    clear_after(sums, n);
    if (addend) clear_after(addend, n);
    for (Size at = 0; at < n * Complex64::BYTES; at += sizeof(Vec)) {
        Vec v = scale(read<Vec>(sums + at), alpha);
        write(sums + at, addend ? v + scale(read<Vec>(addend + at), beta) : v);
    }
}

template <class Multiplier>
void multiply_in_groups(const Product &p, Scratch scratch) {
    const Size gathered =
        shares_lines(p) ? min(MAX_GATHERED_ELEMENTS / elements_of(p), MAX_GATHERED_MATRICES) : 1;
    const Size group = min(max(Multiplier::group_size(p), gathered), p.count);
    char *sums_buffer = scratch.take(group * p.m * p.n * Complex64::BYTES);
    char *c_buffer = scratch.take(group * p.m * p.n * Complex64::BYTES);
    Multiplier multiplier(p, group, scratch);

    const Matrices all_a = {p.a, p.count, p.m, p.k}, all_b = {p.b, p.count, p.k, p.n};
    const Matrices all_c = {p.c, p.count, p.m, p.n}, all_out = {p.out, p.count, p.m, p.n};
    const bool adds = !equals(p.beta, 0), scales = adds || !equals(p.alpha, 1);
    const bool direct = !scales && Multiplier::can_write(p, all_out);
    for (Size first = 0; first < p.count; first += group) {
        const Matrices a = all_a.slice(first, group), b = all_b.slice(first, group);
        const Matrices out = all_out.slice(first, group);
        const Matrices sums = direct ? out : out.dense_at(sums_buffer);
        Lookahead ahead(a, b, out);
        multiplier.multiply(p, a, b, sums, ahead);
        if (direct) continue;
        if (adds) copy(out.dense_at(c_buffer), all_c.slice(first, group));
        if (scales)
            scale_and_add(sums_buffer, adds ? c_buffer : nullptr, out.count * p.m * p.n, p.alpha,
                          p.beta);
        copy(out, sums);
    }
}

// This serves the product, and any with fewer rows or columns. An element of a group is held
// at most three times, and the last term covers the padding of the buffers.
Size gemm_scratch(const Product *p) {
    if (p->k > LONGEST_SUM) {
        Product piece = *p;
        piece.k = LONGEST_SUM;
        return gemm_scratch(&piece) + 2 * MAX_GATHERED_MATRICES * p->m * p->n * Complex64::BYTES +
               4 * CACHE_LINE;
    }
    const Size staged = streams_rows(p->m, &p->b) ? min(p->n, NARROW_COLS) : p->n;
    const Size held = p->m * p->k + p->k * staged + p->m * p->n;
    const Size elements = max(held, shares_lines(*p) ? MAX_GATHERED_ELEMENTS : 0);
    return 3 * max(max(elements, MAX_LANE_ELEMENTS * LANES) * Complex64::BYTES, p->l1_bytes) + 8192;
}

// Adds up the products of the pieces of a long sum.
template <void (*Multiply)(const Product &, char *)>
struct PieceMultiplier {
    char *rest;

    static Size group_size(const Product &) { return 1; }
    static bool can_write(const Product &, const Matrices &) { return false; }

    PieceMultiplier(const Product &, Size, Scratch &scratch) : rest(scratch.next) {}

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &) {
        Product piece = p;
        piece.a = a, piece.b = b, piece.c = piece.out = out, piece.count = out.count;
        piece.alpha = {1, 0}, piece.beta = {0, 0};
        for (Size done = 0; done < p.k; done += LONGEST_SUM, piece.beta = {1, 0}) {
            piece.k = min(p.k - done, LONGEST_SUM);
            piece.a.data = a.data + done * a.stride[2], piece.b.data = b.data + done * b.stride[1];
            Multiply(piece, rest);
        }
    }
};

}  // namespace
}  // namespace sipblas

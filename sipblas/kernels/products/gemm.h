// Batched complex products: picks a multiplier, and feeds it groups that fit the L1 cache.
#pragma once

#include "dots.h"
#include "lanes.h"
#include "rows.h"
#include "tiles.h"
#include "vector.h"

namespace sipblas {
namespace {

constexpr Size MAX_LANE_ELEMENTS = 512;  // in a, b and out together

constexpr Size MAX_GATHERED_ELEMENTS = 32768, MAX_GATHERED_MATRICES = 32;

INLINE Size elements_of(const Product &p) { return p.m * p.k + p.k * p.n + p.m * p.n; }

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

// Compares rough cycles for one matrix. Lanes pay for transpositions; tiles pay for idle lanes,
// and a fixed amount for each tile.
INLINE bool lanes_are_faster(const Product &p) {
    const Size elements = elements_of(p);
    if (elements > MAX_LANE_ELEMENTS) return false;
    const float lanes = (LANES < 16 ? 0.7f : 0.6f) * elements + 2.5f * p.m * p.n * p.k / LANES;
    const float tiles = 20 + max(p.m * ceil_div(p.n, PAIRS), 4) * (p.k + 2.0f);
    return lanes < tiles;
}

// Enough for this product, and for any with fewer rows or columns. An element of a group is held
// at most three times, and the last term covers the padding of the buffers.
Size gemm_scratch(const Product *p) {
    if (p->k > LONGEST_SUM) {
        Product piece = *p;
        piece.k = LONGEST_SUM;
        return gemm_scratch(&piece) + 2 * MAX_GATHERED_MATRICES * p->m * p->n * Complex64::BYTES +
               4 * CACHE_LINE;
    }
    const Size elements = max(elements_of(*p), shares_lines(*p) ? MAX_GATHERED_ELEMENTS : 0);
    return 3 * max(max(elements, MAX_LANE_ELEMENTS * LANES) * Complex64::BYTES, p->l1_bytes) + 8192;
}

void multiply_as_given(const Product &p, char *scratch);

// Adds up the products of the pieces of a long sum.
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
            multiply_as_given(piece, rest);
        }
    }
};

void multiply_as_given(const Product &p, char *scratch) {
    const Matrices a = {p.a, p.count, p.m, p.k}, b = {p.b, p.count, p.k, p.n};
    if (p.k > LONGEST_SUM)
        multiply_in_groups<PieceMultiplier>(p, {scratch});
    else if (p.by_dots)
        multiply_in_groups<DotMultiplier>(p, {scratch});
    else if (RowMultiplier::suits(a, b))
        multiply_in_groups<RowMultiplier>(p, {scratch});
    else if (VectorMultiplier::suits(a, b))
        multiply_in_groups<VectorMultiplier>(p, {scratch});
    else if (lanes_are_faster(p))
        multiply_in_groups<LaneMultiplier>(p, {scratch});
    else
        multiply_in_groups<TileMultiplier>(p, {scratch});
}

// Rows that all meet the same b can be cut into matrices of any height. Returns one that fills
// whole tiles and the L1 cache, or 0 if the product is better left as it is.
INLINE Size restacked_height(const Product &p) {
    constexpr Size MULTIPLE = 24;
    auto is_stacked = [&](const View &v) {
        return v.stride[2] == element_bytes(v.format) &&
               (p.count == 1 || v.stride[0] == p.m * v.stride[1]);
    };
    if (p.by_dots || (p.count > 1 && p.b.stride[0])) return 0;
    if (!is_stacked(p.a) || !is_stacked(p.out) || (!equals(p.beta, 0) && !is_stacked(p.c)))
        return 0;
    const Size height = (group_elements(p) - p.k * p.n) / (p.k + p.n) / MULTIPLE * MULTIPLE;
    if (height <= 0 || p.count * p.m < height) return 0;
    const bool by_rows = RowMultiplier::suits({p.a, 1, height, p.k}, {p.b, 1, p.k, p.n});
    return by_rows || !lanes_are_faster(p) ? height : 0;
}

// `count` matrices of `height` rows, from row `first` of the stack on.
INLINE Product restack(Product p, Size first, Size count, Size height) {
    auto cut = [=](View &v) { v.data += first * v.stride[1], v.stride[0] = height * v.stride[1]; };
    cut(p.a), cut(p.out);
    if (!equals(p.beta, 0)) cut(p.c);
    p.b.stride[0] = 0, p.count = count, p.m = height;
    return p;
}

void gemm(const Product *p, char *scratch) {
    const Size height = restacked_height(*p), rows = p->count * p->m;
    if (!height) return multiply_as_given(*p, scratch);
    multiply_as_given(restack(*p, 0, rows / height, height), scratch);
    if (const Size rest = rows % height)
        multiply_as_given(restack(*p, rows - rest, 1, rest), scratch);
}

}  // namespace
}  // namespace sipblas

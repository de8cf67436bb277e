// Batched complex products: picks a multiplier.
#pragma once

#include "dots.h"
#include "lanes.h"
#include "rows.h"
#include "short.h"
#include "tiles.h"
#include "vector.h"
#include "word_tiles.h"

namespace sipblas {
namespace {

// Compares estimated cycles for one matrix. Lanes pay for transpositions; tiles pay for idle lanes,
// and a fixed amount for each tile.
INLINE bool lanes_are_faster(const Product &p) {
    const Size elements = elements_of(p);
    if (elements > MAX_LANE_ELEMENTS) return false;
    const float lanes = (LANES < 16 ? 0.7f : 0.6f) * elements + 2.5f * p.m * p.n * p.k / LANES;
    const float tiles = 20 + max(p.m * ceil_div(p.n, PAIRS), 4) * (p.k + 2.0f);
    return lanes < tiles;
}

void multiply_as_given(const Product &p, char *scratch) {
    const Matrices a = {p.a, p.count, p.m, p.k}, b = {p.b, p.count, p.k, p.n};
    if (p.k > LONGEST_SUM) multiply_in_groups<PieceMultiplier<multiply_as_given>>(p, {scratch});
#ifdef SIPBLAS_BFLOAT16_PAIR_DOT
    else if (p.word_format == BCOMPLEX32)
        multiply_in_groups<WordMultiplier>(p, {scratch});
#endif
    else if (p.by_dots)
        multiply_in_groups<DotMultiplier>(p, {scratch});
    else if (RowMultiplier::suits(a, b))
        multiply_in_groups<RowMultiplier>(p, {scratch});
#ifdef SIPBLAS_DUPLICATING_LOADS
    else if (ShortMultiplier::suits(a, b))
        multiply_in_groups<ShortMultiplier>(p, {scratch});
#endif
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

// Batched inverse, solve and ridge regression, with one matrix in each lane.
#pragma once

#include "lane_lu.h"

namespace sipblas {
namespace {

// The operands of one group. `out` starts as b wherever it has b's shape.
struct Group {
    Lanes a, b, reg, gram, out;
    Size m, n, k, work;
    float uncertainty, probe_margin;
};

INLINE Vec total_magnitude(Lanes a, Size rows, Size cols) {
    Vec total = {};
    for (Size i = 0; i < rows; i++)
        for (Size j = 0; j < cols; j++) total += magnitude(a(i, j));
    return total;
}

// A b in the range of a singular matrix, as that of the normal equations always is, has a moderate
// solution and shows nothing. The probe takes the row after the Gram matrix.
template <int N>
INLINE Mask passes_probe(const Group &g, Lanes lu, Size n, Vec size) {
    const Lanes probe = {g.gram.from(n, 0).data, 0, 1, 0};
    float before = 0;
    for (Size i = 0; i < n; i++) {
        const Scalar element = probe_element(i);
        probe(i, 0) = Planar{splat(element.re), splat(element.im)};
        before += magnitude(element);
    }
    NoLookahead none;
    substitute<N>(lu, probe, n, 1, false, none);
    return grew_little(size * g.probe_margin, total_magnitude(probe, n, 1), splat(before));
}

template <int N, class Ahead>
INLINE Mask solve_square(const Group &g, bool inverse, Ahead &ahead) {
    const Size n = N ? N : g.n;
    const Lanes a = {g.a.data, 0, N ? N : g.a.row, 1};
    const Lanes x = {g.out.data, 0, N && inverse ? N : g.out.row, 1};
    Choice exchanges[N ? N : MAX_PIVOTING_SIDE];
    const Vec a_size = total_magnitude(a, n, n) * (g.uncertainty / n);
    Mask trusted = factor<false, N>(a, n, exchanges, ahead);
    if (!inverse) {
        const Vec b_size = total_magnitude(x, n, g.k);
        for_each_index<N>(n, [&](Size j) __attribute__((always_inline)) {
            exchange_rows(x, g.k, j, exchanges[j], ahead);
        });
        trusted &= substitute<N>(a, x, n, g.k, false, ahead);
        trusted &= passes_probe<N>(g, a, n, a_size) & has_room_below(b_size);
        return trusted & grew_little(a_size, total_magnitude(x, n, g.k), b_size);
    }
    for (Size i = 0; i < n; i++) {
        for (Size j = 0; j < n; j++) x(i, j) = Planar{};
        x(i, i).re = splat(1);
    }
    trusted &= substitute<N>(a, x, n, n, true, ahead);
    // A few rows meet every exchange of columns while they are in the L1 cache.
    const Size rows = n * n * Size(sizeof(Planar)) <= L1_BYTES ? n : 4;
    for (Size i = 0; i < n; i += rows)
        for_each_index<N>(n, [&](Size back) __attribute__((always_inline)) {
            const Size j = n - 1 - back;
            exchange_rows(x.from(i, 0).transposed(), min(n - i, rows), j, exchanges[j], ahead);
        });
    return trusted & grew_little(a_size, total_magnitude(x, n, n), splat(n));
}

// The normal equations square the scale, so that their terms could vanish without a sign.
INLINE Mask has_moderate_scale(Lanes a, Size rows, Size cols) {
    Words largest = {};
    for (Size i = 0; i < rows; i++)
        for (Size j = 0; j < cols; j++) {
            const Words size = Words(magnitude(a(i, j)));
            largest = size > largest ? size : largest;
        }
    const Vec size = Vec(largest);
    return (size == 0) | ((size > 0x1p-32f) & (size < 0x1p32f));
}

template <int N, class Ahead>
INLINE Mask solve_ridge(const Group &g, bool has_b, Ahead &ahead) {
    const bool wide = g.m < g.n;
    const Size side = N ? N : min(g.m, g.n), depth = max(g.m, g.n);
    const Lanes a = g.a.row_major(), b = g.b.row_major(), out = g.out.row_major();
    const Lanes gram = {g.gram.data, 0, N ? N : g.gram.row, 1};
    // A tall a was loaded conjugated, so either way the Gram matrix is p @ p^H.
    const Lanes p = wide ? a : a.transposed();
    Mask trusted = has_moderate_scale(a, g.m, g.n);
    if (has_b) trusted &= has_moderate_scale(b, g.m, g.k);

    for (Size i = 0; i < side; i += 2) {
        update<SET_CONJUGATING_B>(gram.from(i, 0), p.from(i, 0), p.transposed(), min(side - i, 2),
                                  min(i + 2, side), depth, ahead);
        ahead.catch_up_with(min(side - i, 2) * (i + 1) * depth);
    }
    Vec trace = {};
    for (Size i = 0; i < side; i++) trace += absolute(gram(i, i).re += g.reg.data->re);
    trace *= g.uncertainty;
    trusted &= factor<true, N>(gram, side, nullptr, ahead);
    const Mask damped = grew_little(trace, splat(1), g.reg.data->re);
    if (!all_of(damped)) trusted &= damped | passes_probe<N>(g, gram, side, trace);

    if (!has_b) {
        for (Size i = 0; i < side; i++)
            for (Size j = 0; j < depth; j++) out(i, j) = p(i, j);
    } else if (!wide) {
        set_product<SET>(out, p, b, side, g.k, depth, ahead);
    }
    trusted &= substitute<N>(gram, wide ? b : out, side, g.k, false, ahead);
    if (wide)
        set_product<SET_CONJUGATING_B>(out.transposed(), b.transposed(), p, g.k, g.n, g.m, ahead);
    return trusted;
}

// The sum of what one group's steps report to the lookahead: complex multiply-adds, roughly.
INLINE Size group_work(const Systems &s) {
    const Size side = min(s.m, s.n), depth = max(s.m, s.n);
    const Size work = side * (factoring_work(s.method == RIDGE, side) + side * s.k);
    return s.method != RIDGE ? work : work + side * depth * (side / 2 + (s.b.data ? s.k : 0));
}

template <int N, class Ahead>
INLINE Mask solve_by_method(const Group &g, int method, bool has_b, Ahead &ahead) {
    return method == RIDGE ? solve_ridge<N>(g, has_b, ahead) : solve_square<N>(g, !has_b, ahead);
}

template <int N>
__attribute__((noinline)) Mask solve_group(const Group &g, int method, bool has_b,
                                           PacedLookahead &ahead) {
    if constexpr (N == 0) {
        return solve_by_method<N>(g, method, has_b, ahead);
    } else {
        NoLookahead none;
        ahead.catch_up_with(g.work);
        return solve_by_method<N>(g, method, has_b, none);
    }
}

// Rows a power of two apart would share the sets of the L1 cache.
constexpr Size lane_pitch(Size cols) { return cols + (cols % 16 == 0); }

INLINE Lanes take_matrices(Scratch &scratch, Size count, Size rows, Size cols) {
    const Size pitch = lane_pitch(cols);
    return {take_lanes(scratch, count, rows * pitch), rows * pitch, pitch, 1};
}

// The lanes of all operands of one group, and room to stage the largest.
INLINE Size group_elements(const Systems &s) {
    const Size side = min(s.m, s.n), b_rows = s.b.data ? s.m : 0;
    return s.m * (s.n + 1) + (b_rows + s.n) * (s.k + 1) + (side + 1) * (side + 1) + 1 +
           max(s.m * s.n, max(b_rows, s.n) * s.k);
}

INLINE Size lane_scratch(const Systems &s) {
    return max(group_elements(s) * Size(sizeof(Planar)), L1_BYTES) + 8 * 2048;
}

void solve_in_lanes(const Systems &s, char *memory) {
    const bool ridge = s.method == RIDGE, has_b = s.b.data;
    const Size side = min(s.m, s.n);
    const Size step = LANES * max(L1_BYTES / Size(sizeof(Planar)) / group_elements(s), 1);
    Scratch scratch = {memory};
    const Lanes a = take_matrices(scratch, step, s.m, s.n);
    const Lanes out = take_matrices(scratch, step, s.n, s.k);
    const Lanes b = ridge ? take_matrices(scratch, step, has_b ? s.m : 0, s.k) : out;
    const Lanes reg = take_matrices(scratch, step, 1, 1);
    const Lanes gram = take_matrices(scratch, LANES, side + 1, side);
    char *staging = scratch.next;

    const float margin = probe_margin(s.uncertainty);
    const Size work = group_work(s);
    auto solver = solve_group<0>;
    repeat<4>([&](auto n) {
        if (side == n.VALUE + 1) solver = solve_group<n.VALUE + 1>;
    });
    for (Size first = 0; first < s.count; first += step) {
        auto part = [&](View view, Size rows, Size cols) {
            return Matrices{view, s.count, rows, cols}.slice(first, step);
        };
        const Matrices result = part(s.out, s.n, s.k);
        const Matrices left = part(s.a, s.m, s.n), right = has_b ? part(s.b, s.m, s.k) : result;
        PacedLookahead ahead(left, has_b ? &right : nullptr, result,
                             ceil_div(result.count, LANES) * work, 2 * TILE_COLS);
        load_lanes(left, a, staging, ridge && s.m >= s.n);
        if (has_b) load_lanes(right, b, staging);
        if (ridge) load_lanes(part(s.reg, 1, 1), reg, staging);
        for (Size done = 0; done < result.count; done += LANES) {
            const Size i = done / LANES;
            const Group group = {a[i], b[i], reg[i], gram,          out[i], s.m,
                                 s.n,  s.k,  work,   s.uncertainty, margin};
            const Mask trusted = solver(group, s.method, has_b, ahead);
            if (all_of(trusted)) continue;
            for (Size lane = 0; lane < min(result.count - done, LANES); lane++)
                if (!trusted[lane]) s.doubted[(first + done + lane) * s.doubted_stride] = true;
        }
        store_lanes(result, out, staging);
    }
}

}  // namespace
}  // namespace sipblas

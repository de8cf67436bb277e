// Batched inverse, solve and ridge regression, with one matrix in each lane.
#pragma once

#include "../systems.h"
#include "basis.h"
#include "lu.h"

namespace sipblas {
namespace {

// The operands of one group. `out` starts as b wherever it has b's shape.
struct SystemGroup {
    Lanes a, b, gram, out;
    Lanes basis, spare;  // For ridge, these are as large as `gram`, and twice that.
    Matrices reg;
    Size m, n, k, work, l1_bytes;
    float least_rcond;
    const Scalar *probe;
    float probe_size;
};

// The lanes in which each column of a matrix is zero, or in range for products.
INLINE Mask has_columns_in_range(Lanes a, Size rows, Size cols) {
    Mask in_range = ~Mask{};
    for (Size j = 0; j < cols; j++) {
        const Words size = largest_size(a.from(0, j), rows, 1);
        in_range &= (size == 0) | is_in_range_for_products(Vec(size));
    }
    return in_range;
}

// Any part of a solution that is not finite spreads to its first row, which is computed last.
INLINE Mask is_finite(Lanes x, Size cols) {
    Vec poison = {};
    for (Size j = 0; j < cols; j++) poison += (x(0, j).re - x(0, j).re) + (x(0, j).im - x(0, j).im);
    return poison == 0;
}

template <int N>
INLINE Vec largest_inverse_pivot(Lanes lu, Size n, const Vec *sizes) {
    Words largest = {};
    for_each_index<N>(n, [&](Size j) __attribute__((always_inline)) {
        largest = larger(largest, Words(absolute(magnitude(lu(j, j)) * sizes[j])));
    });
    return Vec(largest);
}

// |a| |x| for a column x, with each row weighed by the size of its column of a.
template <int N>
INLINE Vec weighed_size(Lanes x, Size n, const Vec *sizes) {
    Vec total = {};
    for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
        total = fma(magnitude(x(i, 0)), sizes[i], total);
    });
    return total;
}

// A b in the range of a singular matrix has a moderate solution, and shows nothing. So the probe
// is solved as well, in a column of its own.
template <int N>
INLINE void put_probe(const SystemGroup &g, Lanes column, Size n, const Vec *scales) {
    for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
        const Planar element = {splat(g.probe[i].re), splat(g.probe[i].im)};
        column(i, 0) = scales ? times(element, scales[i]) : element;
    });
}

// Scales the rows. Scaling the columns would change no pivot and no digit, so it is enough to know
// their sizes.
template <int N>
INLINE void equilibrate(Lanes a, Size n, Vec *row_scales, Vec *column_sizes) {
    for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
        Words size = {};
        Vec parts[N ? N : LONGEST_SIDE];
        for_each_index<N>(n, [&](Size j) __attribute__((always_inline)) {
            size = larger(size, Words(parts[j] = magnitude(a(i, j))));
        });
        const Vec scale = row_scales[i] = scale_for(size);
        for_each_index<N>(n, [&](Size j) __attribute__((always_inline)) {
            a(i, j) = times(a(i, j), scale);
            column_sizes[j] = fma(parts[j], scale, i ? column_sizes[j] : Vec{});
        });
    });
}

template <int N, class Ahead>
INLINE Mask solve_square(const SystemGroup &g, bool inverse, Ahead &ahead) {
    constexpr int MOST = N ? N : LONGEST_SIDE;
    const Size n = N ? N : g.n;
    const Lanes a = {g.a.data, 0, N ? N : g.a.row, 1};
    const Lanes x = {g.out.data, 0, N && inverse ? N : g.out.row, 1};
    Choice exchanges[MOST];
    Vec row_scales[MOST], sizes[MOST];
    equilibrate<N>(a, n, row_scales, sizes);
    factor<false, N>(a, n, exchanges, ahead);
    const Vec inverse_pivot = largest_inverse_pivot<N>(a, n, sizes);
    if (!inverse) {
        Mask in_range = ~Mask{};
        for (Size j = 0; j < g.k; j++) {
            Vec given = {}, scaled = {};
            for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
                const Vec size = magnitude(x(i, j));
                given += size, scaled = fma(size, row_scales[i], scaled);
                x(i, j) = times(x(i, j), row_scales[i]);
            });
            in_range &= (given == 0) | is_in_range_for_sums(scaled);
        }
        for_each_index<N>(n, [&](Size j) __attribute__((always_inline)) {
            exchange_rows(x, g.k, j, exchanges[j], ahead);
        });
        const Lanes probe = {g.gram.data, 0, 1, 0};
        put_probe<N>(g, probe, n, nullptr);
        NoLookahead none;
        solve_with_lu<N>(a, x, n, g.k, false, ahead);
        solve_with_lu<N>(a, probe, n, 1, false, none);
        const Vec growth = weighed_size<N>(probe, n, sizes) * (1 / g.probe_size);
        return in_range & is_finite(x, g.k) & is_trusted(growth, inverse_pivot, g.least_rcond);
    }
    set_identity(x, n);
    solve_with_lu<N>(a, x, n, n, true, ahead);
    // A few rows meet every exchange of columns while they are in the L1 cache.
    const Size rows = N ? N : n * n * Size(sizeof(Planar)) <= g.l1_bytes ? n : 4;
    Vec growth = {};
    for (Size first = 0; first < n; first += rows) {
        const Size count = min(n - first, rows);
        for_each_index<N>(n, [&](Size back) __attribute__((always_inline)) {
            const Size j = n - 1 - back;
            exchange_rows(x.from(first, 0).transposed(), count, j, exchanges[j], ahead);
        });
        for (Size i = first; i < first + count; i++) {
            Vec size = {};
            for_each_index<N>(n, [&](Size j) __attribute__((always_inline)) {
                size += magnitude(x(i, j));
                x(i, j) = times(x(i, j), row_scales[j]);
            });
            growth = fma(size, sizes[i], growth);
        }
    }
    return is_trusted(growth * (1.0f / n), inverse_pivot, g.least_rcond);
}

// Scales reg with its matrix. What is out of range for float32 is negligible, or is doubted.
__attribute__((noinline)) Vec load_reg(const Matrices &reg, Vec scale) {
    Vec v;
    for (int lane = 0; lane < LANES; lane++)
        v[lane] = read<double>(reg.data + min(lane, reg.count - 1) * reg.stride[0]) * scale[lane] *
                  scale[lane];
    return v;
}

// Brings the matrices that are out of range for products to about 1, and returns the factors.
__attribute__((noinline)) Vec bring_into_range(Lanes a, Size rows, Size cols, Mask leave) {
    const Words size = largest_size(a, rows, cols);
    const Vec scale =
        leave | (size == 0) | is_in_range_for_products(Vec(size)) ? splat(1) : scale_for(size);
    multiply_all(a, rows, cols, scale);
    return scale;
}

// Factors `gram`, and returns the lanes in which one pass is enough. `shifted` is as large.
template <int N, class Ahead>
INLINE Mask factor_gram(Lanes gram, Lanes shifted, Size n, Size depth, const Vec *diagonal,
                        Ahead &ahead) {
    const Vec least = least_eigenvalue_for_one_pass<N>(gram, n, depth);
    for (Size i = 0; i < n && !N; i++)
        for (Size j = 0; j < i; j++) shifted(i, j) = gram(i, j);
    factor<true, N>(gram, n, nullptr, ahead);
    // With a unit diagonal, no eigenvalue is below the determinant over this factor. For a few
    // rows that bound is close enough.
    Vec bound = least * (N == 2 ? 2 : N ? 2.38f : 2.72f);
    for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
        bound = bound < 1 ? bound * (diagonal[i] * gram(i, i).re) : splat(1);
    });
    if (N || all_of(bound < 1)) return bound < 1;
    // The eigenvalues all exceed a number if the matrix is still definite without it.
    for (Size i = 0; i < n; i++) shifted(i, i) = {diagonal[i] * (1 - least), Vec{}};
    NoLookahead none;
    factor<true, N>(shifted, n, nullptr, none);
    return (bound < 1) | (shifted(n - 1, n - 1).re > 0);
}

// Makes and factors the normal equations again, in the basis that their factor gives.
template <int N>
INLINE void second_pass(const SystemGroup &g, Lanes p, Vec reg, Mask leave) {
    const Size n = N ? N : min(g.m, g.n), pitch = N ? N : g.gram.row;
    const Lanes gram = {g.gram.data, 0, pitch, 1}, l = {g.basis.data, 0, pitch, 1},
                spare = {g.spare.data, 0, pitch, 1};
    for_each_index<N>(n, [&](Size i) __attribute__((always_inline)) {
        for (Size j = 0; j < i; j++) l(i, j) = select(leave, Planar{}, gram(i, j));
    });
    Triangle<N>{l, n}.change(p, max(g.m, g.n), reg, spare, gram, spare.from(n, 0));
    NoLookahead none;
    factor<true, N>(gram, n, nullptr, none);
}

// Scaling a Gram matrix to a unit diagonal would change no digit, so only rcond takes that scaling.
template <int N, class Ahead>
INLINE Mask solve_ridge(const SystemGroup &g, bool has_b, Ahead &ahead) {
    const bool wide = g.m < g.n;
    const Size side = N ? N : min(g.m, g.n), depth = max(g.m, g.n);
    const Lanes a = g.a.row_major(), b = g.b.row_major(), out = g.out.row_major();
    const Lanes gram = {g.gram.data, 0, N ? N : g.gram.row, 1};
    // A tall a was loaded conjugated, so either way the Gram matrix is p @ p^H.
    const Lanes p = wide ? a : a.transposed();
    Vec scale = splat(1);
    Mask is_plain;
    bool scaled = false;
    for (;; scaled = true) {
        set_gram(gram, p, side, depth, ahead);
        is_plain = ~Mask{};
        for (Size i = 0; i < side; i++) is_plain &= is_square_in_range(gram(i, i).re);
        if (scaled || all_of(is_plain) ||
            all_of((scale = bring_into_range(a, g.m, g.n, is_plain)) == 1))
            break;
    }

    const Vec reg =
        scaled || g.reg.stride[0] ? load_reg(g.reg, scale) : splat(read<double>(g.reg.data));
    Vec diagonal[N ? N : LONGEST_RIDGE_SIDE], largest = {};
    Mask trusted = has_b ? has_columns_in_range(b, g.m, g.k) : ~Mask{};
    for_each_index<N>(side, [&](Size i) __attribute__((always_inline)) {
        diagonal[i] = gram(i, i).re += reg;
        trusted &= is_square_in_range(diagonal[i]);
        largest = diagonal[i] > largest ? diagonal[i] : largest;
    });
    // Only the column itself can tell zeros from squares that have underflowed.
    if (!all_of(is_plain)) trusted &= is_plain | has_columns_in_range(p.transposed(), depth, side);
    const Triangle<N> basis = {{g.basis.data, 0, gram.row, 1}, side};
    const Mask is_mild = factor_gram<N>(gram, basis.l, side, depth, diagonal, ahead);

    // No eigenvalue is below reg, which often settles the matter.
    const Mask settled = (largest * (g.least_rcond * side) <= reg) | (is_mild & (reg == 0));
    if (!all_of(settled)) {
        const Vec inverse_pivot = largest_inverse_pivot<N>(gram, side, diagonal);
        Vec smallest = rough_root(largest);
        for (Size i = 0; i < side; i++) {
            diagonal[i] = rough_root(diagonal[i]);
            smallest = diagonal[i] < smallest ? diagonal[i] : smallest;
        }
        const Vec imbalance = reg > 0 ? rough_root(largest) / smallest : splat(1);
        const Lanes probe = {g.gram.from(side, 0).data, 0, 1, 0};
        put_probe<N>(g, probe, side, diagonal);
        NoLookahead none;
        solve_with_lu<N>(gram, probe, side, 1, false, none);
        const Vec growth = weighed_size<N>(probe, side, diagonal) * (side / g.probe_size);
        trusted &=
            settled | is_trusted(growth * imbalance, inverse_pivot * imbalance, g.least_rcond);
    }

    const Mask leave = is_mild | ~trusted;
    const bool is_changed = !all_of(leave);
    if (is_changed) second_pass<N>(g, p, reg, leave);
    if (is_changed && wide) basis.solve(b, g.k);
    if (!has_b) {
        for (Size i = 0; i < side; i++)
            for (Size j = 0; j < depth; j++) out(i, j) = p(i, j);
    } else if (!wide) {
        set_product<SET>(out, p, b, side, g.k, depth, ahead);
    }
    solve_with_lu<N>(gram, wide ? b : out, side, g.k, false, ahead);
    if (is_changed && !wide) basis.template solve_transposed<SUBTRACT_CONJUGATING_A>(out, g.k);
    trusted &= is_finite(wide ? b : out, g.k);
    if (wide)
        set_product<SET_CONJUGATING_B>(out.transposed(), b.transposed(), p, g.k, g.n, g.m, ahead);
    if (scaled) multiply_all(out, g.n, g.k, scale);
    return trusted;
}

// The sum of what one group's steps report to the lookahead: complex multiply-adds, roughly.
INLINE Size group_work(const Systems &s) {
    const bool ridge = s.operation == RIDGE;
    const Size side = min(s.m, s.n), depth = max(s.m, s.n);
    const Size work = side * (factoring_work(ridge, side) + side * s.k);
    return ridge ? work + side * depth * (side / 2 + (s.b.data ? s.k : 0)) : work;
}

template <int N, class Ahead>
INLINE Mask solve_either(const SystemGroup &g, bool ridge, bool has_b, Ahead &ahead) {
    return ridge ? solve_ridge<N>(g, has_b, ahead) : solve_square<N>(g, !has_b, ahead);
}

template <int N>
__attribute__((noinline)) Mask solve_group(const SystemGroup &g, bool ridge, bool has_b,
                                           PacedLookahead &ahead) {
    if constexpr (N == 0) {
        return solve_either<N>(g, ridge, has_b, ahead);
    } else {
        NoLookahead none;
        ahead.catch_up_with(g.work);
        return solve_either<N>(g, ridge, has_b, none);
    }
}

INLINE Size staged_elements(const Systems &s) {
    return max(s.m * s.n, max(s.b.data ? s.m : 0, s.n) * s.k);
}

// The lanes of all operands of one group, and the staging for the largest.
INLINE Size group_elements(const Systems &s) {
    const Size side = min(s.m, s.n), b_rows = s.b.data ? s.m : 0;
    return s.m * (s.n + 1) + (b_rows + s.n) * (s.k + 1) + (side + 1) * (side + 1) + 1 +
           staged_elements(s);
}

// Ridge regression adds a basis, and two spare matrices that start in the staging.
Size lane_scratch(const Batch *batch) {
    const Systems s = {*batch};
    const Size side = s.operation == RIDGE ? min(s.m, s.n) : 0, square = side * (side + 1);
    const Size more = square + max(2 * square - staged_elements(s), 0);
    return max(group_elements(s) * Size(sizeof(Planar)), s.l1_bytes) + more * sizeof(Planar) +
           10 * 2048;
}

void solve_in_lanes(const Batch *batch, char *memory) {
    const Systems s = {*batch};
    const bool ridge = s.operation == RIDGE, has_b = s.b.data;
    const Size side = min(s.m, s.n);
    const Size step = LANES * max(s.l1_bytes / Size(sizeof(Planar)) / group_elements(s), 1);
    Scratch scratch = {memory};
    const Lanes a = take_matrices(scratch, step, s.m, s.n);
    const Lanes out = take_matrices(scratch, step, s.n, s.k);
    const Lanes b = ridge ? take_matrices(scratch, step, has_b ? s.m : 0, s.k) : out;
    const Lanes gram = take_matrices(scratch, LANES, side + 1, side);
    const Lanes basis = take_matrices(scratch, LANES, ridge * side, side);
    char *staging = scratch.next;
    // Nothing is staged while a group is solved.
    const Lanes spare = take_matrices(scratch, LANES, ridge * 2 * side, side);

    const float least_rcond = trusted_rcond(ridge ? max(s.m, s.n) : 0);
    Scalar probe[LONGEST_RIDGE_SIDE];
    const float probe_size = make_probe(probe, side);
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
        SystemGroup group = {a,   b,   gram, out,        basis,       spare, {},        s.m,
                             s.n, s.k, work, s.l1_bytes, least_rcond, probe, probe_size};
        for (Size done = 0; done < result.count; done += LANES) {
            if (ridge) group.reg = Matrices{s.reg, s.count, 1, 1}.slice(first + done, LANES);
            const Mask trusted = solver(group, ridge, has_b, ahead);
            group.a = group.a[1], group.b = group.b[1], group.out = group.out[1];
            doubt_the_rest(s, first + done, trusted);
        }
        clear_past_the_end(group.out.data);
        store_lanes(result, out, staging);
    }
}

}  // namespace
}  // namespace sipblas

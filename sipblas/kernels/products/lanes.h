// Products of matrices too small to fill a vector with a row: one matrix in each lane.
#pragma once

#include "../common/lanes.h"
#include "../common/lookahead.h"
#include "table.h"

namespace sipblas {
namespace {

constexpr int MAX_UNROLLED_DEPTH = 4;

// K is k when that is short enough to keep a row of a in registers, else 0.
template <int K>
__attribute__((noinline)) void multiply_lanes(const Lanes a, const Lanes b, Planar *out,
                                              Size groups, Size m, Size n, Size k,
                                              Lookahead ahead) {
    const Size burst = ahead.spread_over_bursts(groups * m * n);
    for (Size group = 0; group < groups; group++)
        for (Size i = 0; i < m; i++) {
            const Planar *row = a.data + group * a.group + i * a.row;
            Planar held[K + 1];
            UNROLL
            for (int p = 0; p < K; p++) held[p] = row[p * a.col];
            for (Size j = 0; j < n; j++) {
                const Planar *col = b.data + group * b.group + j * b.col;
                PlanarSum sum;
                UNROLL
                for (int p = 0; p < K; p++) sum.add(held[p], col[p * b.row]);
                if (K == 0)
                    for (Size p = 0; p < k; p++) sum.add(row[p * a.col], col[p * b.row]);
                *out++ = sum.total();
                ahead.burst(burst);
            }
        }
}

struct LaneMultiplier {
    Planar *a_lanes, *b_lanes, *out_lanes;
    char *staging;

    static Size group_size(const Product &p) {
        const Size elements = p.l1_bytes / 2 / Complex64::BYTES;
        return LANES * max(elements / LANES / (p.m * p.k + p.k * p.n + p.m * p.n), 1);
    }
    static bool can_write(const Product &, const Matrices &out) { return are_records(out); }

    LaneMultiplier(const Product &p, Size count, Scratch &scratch)
        : a_lanes(take_lanes(scratch, count, p.m * p.k)),
          b_lanes(take_lanes(scratch, count, p.k * p.n)),
          out_lanes(take_lanes(scratch, count, p.m * p.n)),
          staging(scratch.take(count * p.k * max(p.m, p.n) * Complex64::BYTES)) {}

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &ahead) {
        Lanes left = load_lanes_in_any_order(a, a_lanes, staging, p.conj_a);
        Lanes right = load_lanes_in_any_order(b, b_lanes, staging, p.conj_b);
        repeat<MAX_UNROLLED_DEPTH + 1>([&](auto depth) {
            if (depth.VALUE == (p.k > MAX_UNROLLED_DEPTH ? 0 : p.k))
                multiply_lanes<depth.VALUE>(left, right, out_lanes, ceil_div(out.count, LANES), p.m,
                                            p.n, p.k, ahead);
        });
        clear_past_the_end(out_lanes + ceil_div(out.count, LANES) * p.m * p.n);
        store_lanes(out, {out_lanes, p.m * p.n, p.n, 1}, nullptr);
    }
};

}  // namespace
}  // namespace sipblas

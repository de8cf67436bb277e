// Long sums with too few results to fill a vector: each is a dot product, with k across the lanes.
#pragma once

#include "dot.h"
#include "../common/lookahead.h"
#include "table.h"

namespace sipblas {
namespace {

struct DotMultiplier {
    char *a_staging, *b_staging;

    static Size group_size(const Product &p) {
        return max(p.l1_bytes / 2 / Complex64::BYTES / ((p.m + p.n) * p.k), 1);
    }
    static bool can_write(const Product &, const Matrices &out) { return out.format == COMPLEX64; }

    DotMultiplier(const Product &p, Size count, Scratch &scratch)
        : a_staging(scratch.take(count * p.m * p.k * Complex64::BYTES)),
          b_staging(scratch.take(count * p.k * p.n * Complex64::BYTES)) {}

    static Matrices as_runs(const Matrices &rows, char *staging) {
        return is_complex(rows.format) && rows.has_contiguous_rows() ? rows : stage(rows, staging);
    }

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &) {
        const Matrices rows = as_runs(a, a_staging), cols = as_runs(b.transposed(), b_staging);
        const float a_sign = p.conj_a ? -1 : 1, b_sign = p.conj_b ? -1 : 1;
        auto run = [](const Matrices &from, Size matrix, Size row) {
            return Run{from.data + matrix * from.stride[0] + row * from.stride[1], from.format};
        };
        for (Size matrix = 0; matrix < out.count; matrix++)
            for (Size i = 0; i < p.m; i++)
                for (Size j = 0; j < p.n; j++) {
                    const Run x = run(rows, matrix, i), y = run(cols, matrix, j);
                    float sums[4];
                    dot(&x, &y, p.k, sums);
                    write(run(out, matrix, i).data + j * out.stride[2],
                          Scalar{sums[0] - a_sign * b_sign * sums[1],
                                 b_sign * sums[2] + a_sign * sums[3]});
                }
    }
};

}  // namespace
}  // namespace sipblas

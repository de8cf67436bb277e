// Inverse and solve of one matrix at a time, with vectors along its rows.
//
// This suits matrices too few to fill the lanes, or so large that a group of them outgrows the
// caches. In Crout's order, with L transposed, every step is one row less a sum of earlier rows.
#pragma once

#include "../common/complex.h"
#include "../common/lookahead.h"
#include "systems.h"

namespace sipblas {
namespace {

// Rows of complex64, each followed by at least a vector of zeros.
struct PaddedRows {
    Scalar *data;
    Size pitch;

    static INLINE Size pitch_for(Size cols) { return round_up(cols, PAIRS) + PAIRS; }
    INLINE PaddedRows(Scratch &scratch, Size rows, Size cols) : pitch(pitch_for(cols)) {
        data = reinterpret_cast<Scalar *>(scratch.take(rows * pitch * sizeof(Scalar)));
    }
    INLINE Scalar *at(Size i, Size j) const { return data + i * pitch + j; }
    INLINE Matrices matrix(Size rows, Size cols) const {
        constexpr Size BYTES = sizeof(Scalar);
        return {
            {reinterpret_cast<char *>(data), {0, pitch * BYTES, BYTES}, COMPLEX64}, 1, rows, cols};
    }
    INLINE void load(const Matrices &from) const {
        for (Size i = 0; i < from.rows; i++)
            for (Size j = pitch - 2 * PAIRS; j < pitch; j += PAIRS) write(at(i, j), Vec{});
        copy(matrix(from.rows, from.cols), from);
    }
};

// The sum over p < depth of factors[p * factor_step] times the row at rows[p * row_step].
struct RowSum {
    const Scalar *factors, *rows;
    Size factor_step, row_step, depth;
};

// So many independent sums hide the latency of a multiply-add.
constexpr int STRIP_VECTORS = 8 * sizeof(Vec) / sizeof(Sum);

template <int Vectors = STRIP_VECTORS>
INLINE void subtract_rows(Scalar *row, Size cols, RowSum terms) {
    for (; cols > (Vectors - 1) * PAIRS; cols -= Vectors * PAIRS) {
        Sum sums[Vectors];
        const Scalar *factors = terms.factors, *rows = terms.rows;
        for (Size p = terms.depth; p; p--, factors += terms.factor_step, rows += terms.row_step) {
            const Factor factor = load_factor(reinterpret_cast<const char *>(factors));
            UNROLL
            for (int j = 0; j < Vectors; j++)
                sums[j].add(factor, held(read<Vec>(rows + j * PAIRS)));
        }
        UNROLL
        for (int j = 0; j < Vectors; j++, row += PAIRS)
            write(row, read<Vec>(row) - sums[j].total());
        terms.rows += Vectors * PAIRS;
    }
    if constexpr (Vectors > 1) subtract_rows<Vectors <= 4 ? Vectors - 1 : 4>(row, cols, terms);
}

INLINE void scale_row(Scalar *row, Size cols, const Scalar *by) {
    const Vec factor = splat_pair(by);
    for (Size j = 0; j < cols; j += PAIRS) write(row + j, complex_mul(read<Vec>(row + j), factor));
}

template <class T>
INLINE void exchange_at(void *a, void *b) {
    const T was_a = read<T>(a);
    write(a, read<T>(b)), write(b, was_a);
}

// Returns the magnitude of each number, in both of its lanes.
INLINE Vec magnitudes(const Scalar *from) {
    const Vec parts = absolute(read<Vec>(from));
    return parts + swap_parts(parts);
}

INLINE float magnitude(Scalar z) { return __builtin_fabsf(z.re) + __builtin_fabsf(z.im); }

template <int Distance = LANES / 2>
INLINE uint32_t largest_of_pairs(Words v) {
    const Words other = shuffle<partner_lane<Distance>>(v, v);
    v = larger(v, other);
    if constexpr (Distance > 2) return largest_of_pairs<Distance / 2>(v);
    return v[0];
}

// The last bits of each size make way for its place, counted down so that the first of equals wins.
INLINE Size find_largest(const Scalar *numbers, Size count) {
    constexpr uint32_t LAST = LONGEST_BY_ROWS - 1;
    static_assert((LAST & LONGEST_BY_ROWS) == 0);
    Words places, best = {};
    UNROLL
    for (int lane = 0; lane < LANES; lane++) places[lane] = LAST - lane / 2;
    for (Size i = 0; i < count; i += PAIRS, places -= PAIRS) {
        const Words key = (Words(magnitudes(numbers + i)) & ~LAST) | places;
        best = larger(best, key);
    }
    // The padding is NaN if the matrix is.
    return min(~largest_of_pairs(best) & LAST, count - 1);
}

struct RowSystem {
    Size n, k;  // k counts the probe, which shows what a b in the range of a would hide.
    PaddedRows upper, lower, x;  // `lower` is transposed.
    PaddedRows vectors;          // It has a row of n numbers for each of these.
    enum { RECIPROCALS, COLUMN_SIZES, PROBE, VECTORS };
    PaddedRows b_sizes;  // It has the columns' sizes, as given and as scaled.
    float probe_size;

    RowSystem(Scratch scratch, Size side, Size cols)
        : n(side),
          k(cols),
          upper(scratch, n, n),
          lower(scratch, n, n),
          x(scratch, n, k),
          vectors(scratch, VECTORS, n),
          b_sizes(scratch, 2, k),
          probe_size(make_probe(vectors.at(PROBE, 0), n)) {}

    INLINE void exchange_rows(Size i, Size other) const {
        for (Size p = 0; p <= i; p++) exchange_at<uint64_t>(lower.at(p, i), lower.at(p, other));
        for (Size j = i / PAIRS * PAIRS; j < n; j += PAIRS)
            exchange_at<Vec>(upper.at(i, j), upper.at(other, j));
        for (Size j = 0; j < k; j += PAIRS) exchange_at<Vec>(x.at(i, j), x.at(other, j));
    }

    INLINE void factor(PacedLookahead &ahead) const {
        for (Size j = 0; j < n; j++) {
            ahead.catch_up_with(1);
            Scalar *column = lower.at(j, j);
            for (Size i = j; i < n; i++) write(lower.at(j, i), read<uint64_t>(upper.at(i, j)));
            write(lower.at(j, n), Vec{});
            subtract_rows(column, n - j,
                          {upper.at(0, j), lower.at(0, j), upper.pitch, lower.pitch, j});
            const Size chosen = find_largest(column, n - j);
            const Scalar pivot = column[chosen];
            const float scale = 1 / (pivot.re * pivot.re + pivot.im * pivot.im);
            *vectors.at(RECIPROCALS, j) = {pivot.re * scale, -pivot.im * scale};
            if (chosen) exchange_rows(j, j + chosen);
            subtract_rows(upper.at(j, j + 1), n - j - 1,
                          {lower.at(0, j), upper.at(0, j + 1), lower.pitch, upper.pitch, j});
            scale_row(column + 1, n - j - 1, vectors.at(RECIPROCALS, j));
        }
    }

    // Scales the rows of a and b, and sums the magnitudes in their columns.
    INLINE void equilibrate() const {
        auto add = [](Scalar *sums, const Scalar *numbers, Size i) __attribute__((always_inline)) {
            write(sums, magnitudes(numbers) + (i ? read<Vec>(sums) : Vec{}));
        };
        for (Size i = 0; i < n; i++) {
            Words size = {};
            for (Size j = 0; j < n; j += PAIRS)
                size = larger(size, Words(magnitudes(upper.at(i, j))));
            const Vec scale = scale_for(Words{} + largest_of_pairs(size));
            for (Size j = 0; j < n; j += PAIRS) {
                write(upper.at(i, j), read<Vec>(upper.at(i, j)) * scale);
                add(vectors.at(COLUMN_SIZES, j), upper.at(i, j), i);
            }
            for (Size j = 0; j < k; j += PAIRS) {
                add(b_sizes.at(0, j), x.at(i, j), i);
                write(x.at(i, j), read<Vec>(x.at(i, j)) * scale);
                add(b_sizes.at(1, j), x.at(i, j), i);
            }
        }
    }

    // It takes a strip of columns at a time, which stays in the L1 cache.
    INLINE void substitute() const {
        for (Size j = 0; j < k; j += STRIP_VECTORS * PAIRS) {
            const Size cols = min(k - j, STRIP_VECTORS * PAIRS);
            for (Size i = 1; i < n; i++)
                subtract_rows(x.at(i, j), cols,
                              {lower.at(0, i), x.at(0, j), lower.pitch, x.pitch, i});
            for (Size i = n - 1; i >= 0; i--) {
                subtract_rows(x.at(i, j), cols,
                              {upper.at(i, n - 1), x.at(n - 1, j), -1, -x.pitch, n - 1 - i});
                scale_row(x.at(i, j), cols, vectors.at(RECIPROCALS, i));
            }
        }
    }

    // Without b.data, b is the identity. Returns whether the result can be trusted.
    bool solve(const Matrices &a, const Matrices &b, const Matrices &out) const {
        PacedLookahead ahead(a, b.data ? &b : nullptr, out, n);
        upper.load(a);
        if (b.data) {
            x.load(b);
        } else {
            for (Size i = 0; i < n * x.pitch; i += PAIRS) write(x.data + i, Vec{});
            for (Size i = 0; i < n; i++) x.at(i, i)->re = 1;
        }
        equilibrate();
        if (b.data)
            for (Size i = 0; i < n; i++) *x.at(i, k - 1) = *vectors.at(PROBE, i);
        factor(ahead);
        substitute();
        copy(out, x.matrix(n, out.cols));

        // Any part of a solution that is not finite spreads to its first row.
        Mask in_range = ~Mask{};
        for (Size j = 0; j < k; j += PAIRS) {
            const Vec given = read<Vec>(b_sizes.at(0, j)), first = read<Vec>(x.at(0, j));
            in_range &= (given == 0) | is_in_range_for_sums(read<Vec>(b_sizes.at(1, j)));
            in_range &= first - first == 0;
        }
        Words inverse_pivot = {};
        Vec growth = {};
        for (Size i = 0; i < n; i++) {
            const Vec size = splat(vectors.at(COLUMN_SIZES, i)->re);
            const Vec ratio = size * magnitude(*vectors.at(RECIPROCALS, i));
            inverse_pivot = larger(inverse_pivot, Words(absolute(ratio)));
            growth =
                fma(size, b.data ? splat(magnitude(*x.at(i, k - 1))) : unscaled_row(i), growth);
        }
        growth = b.data ? growth / probe_size : sum_lanes(growth) / float(n);
        return all_of(in_range & is_trusted(growth, Vec(inverse_pivot), TRUSTED_RCOND));
    }

    // Lanes that add up to the size of a row of the scaled matrix's inverse.
    INLINE Vec unscaled_row(Size i) const {
        Vec size = {};
        for (Size j = 0; j < n; j += PAIRS) {
            const Vec inverse_scale = scale_for(Words(read<Vec>(b_sizes.at(1, j))));
            size = fma(absolute(read<Vec>(x.at(i, j))), inverse_scale, size);
        }
        return size;
    }
};

Size row_scratch(const Batch *batch) {
    const Systems s = {*batch};
    const Size elements = (2 * s.n + RowSystem::VECTORS) * PaddedRows::pitch_for(s.n) +
                          (s.n + 2) * PaddedRows::pitch_for(s.k + 1);
    return elements * sizeof(Scalar) + 10 * CACHE_LINE;
}

void solve_by_rows(const Batch *batch, char *memory) {
    const Systems s = {*batch};
    const RowSystem system({memory}, s.n, s.k + (s.b.data != nullptr));
    for (Size i = 0; i < s.count; i++) {
        auto one = [&](View view, Size cols) {
            return Matrices{view, s.count, s.n, cols}.slice(i, 1);
        };
        if (!system.solve(one(s.a, s.n), s.b.data ? one(s.b, s.k) : Matrices{}, one(s.out, s.k)))
            s.status[i * s.status_stride] = DOUBTFUL;
    }
}

}  // namespace
}  // namespace sipblas

// Products of one row and a matrix. Each element of the matrix is used once, so it is read in
// place, in its own format and either order, and memory sets the pace.
#pragma once

#include "../common/complex.h"
#include "../common/lookahead.h"
#include "table.h"

namespace sipblas {
namespace {

constexpr Size STREAM_DISTANCE = 4096;  // bytes from a load to its prefetch

// Memory serves a few streams at a time, so a wide b is crossed in bands of rows.
constexpr Size SHORTEST_BAND = 8;

// out = x @ b for one matrix. x and out are contiguous complex64.
struct VectorProduct {
    const char *x, *b;
    char *out;
    Sum *carried;       // from one band to the next
    Size n, k, stride;  // between the contiguous rows, or columns, of b
    Size band;
    Vec signs;
};

template <class In, int Vectors>
INLINE void multiply_strip(const VectorProduct &p, Size row, Size end, Size col, Size last_pairs) {
    Sum sums[Vectors], *const carried = p.carried + col / PAIRS;
    if (row) {
        UNROLL
        for (int j = 0; j < Vectors; j++) sums[j] = carried[j];
    }
    const char *b = p.b + row * p.stride + col * In::BYTES;
    for (; row < end; row++, b += p.stride) {
        const Factor factor = load_factor(p.x + row * Complex64::BYTES);
        UNROLL
        for (int j = 0; j < Vectors; j++) {
            const char *from = b + j * PAIRS * In::BYTES;
            if (j * PAIRS * In::BYTES % CACHE_LINE == 0) prefetch(from, p.band * p.stride);
            const Vec v = load_up_to<In, PAIRS>(from, last_pairs);
            sums[j].add(factor, flip_signs(v, p.signs));
        }
    }
    UNROLL
    for (int j = 0; j < Vectors; j++) {
        char *to = p.out + (col + j * PAIRS) * Complex64::BYTES;
        if (end < p.k)
            carried[j] = sums[j];
        else
            Complex64::store(to, sums[j].total(), last_pairs);
    }
}

template <class In>
INLINE void multiply_band(const VectorProduct &p, Size row, Size end) {
    Size col = 0;
    for (; col + 4 * PAIRS <= p.n; col += 4 * PAIRS) multiply_strip<In, 4>(p, row, end, col, PAIRS);
    for (; col + 2 * PAIRS <= p.n; col += 2 * PAIRS) multiply_strip<In, 2>(p, row, end, col, PAIRS);
    for (; col < p.n; col += PAIRS) multiply_strip<In, 1>(p, row, end, col, min(p.n - col, PAIRS));
}

template <class In>
INLINE void multiply_by_rows(const VectorProduct &p) {
    // A tiny matrix has its own call, so that it is compiled without the carrying.
    if (p.k <= p.band) return multiply_band<In>(p, 0, p.k);
    for (Size row = 0; row < p.k; row += p.band) multiply_band<In>(p, row, min(row + p.band, p.k));
}

// Blocks are transposed in registers. That keeps the order of the sums, and so their bits.
template <class In, int Vectors>
INLINE void multiply_columns(const VectorProduct &p, Size col, Size cols) {
    // A long column is a stream of its own. Short ones fetch those that come next, and in the
    // order of their bytes if there are no gaps.
    const bool is_long = p.k * In::BYTES > STREAM_DISTANCE;
    const bool in_order = !is_long && p.stride == p.k * In::BYTES;
    const Size distance =
        is_long ? STREAM_DISTANCE / 8 : max(STREAM_DISTANCE, Vectors * PAIRS * p.stride);
    const Size gap = in_order ? PAIRS * In::BYTES : p.stride;
    const Size gain = in_order ? (cols - 1) * In::BYTES : 0;
    Sum sums[Vectors];
    for_each_vector<PAIRS>(p.k, [&](Size row, Size rows) __attribute__((always_inline)) {
        const char *from = p.b + col * p.stride + row * In::BYTES;
        uintptr_t ahead = uintptr_t(from) + distance + row * gain;
        UNROLL
        for (int vector = 0; vector < Vectors; vector++) {
            Vec v[PAIRS];
            UNROLL
            for (int j = 0; j < PAIRS; j++) {
                prefetch(ahead), ahead += gap;
                v[j] = load_up_to<In, PAIRS>(from, rows);
                from += j + 1 < cols ? p.stride : 0;
            }
            interleave<PAIRS, 2>(v);
            UNROLL
            for (int i = 0; i < PAIRS; i++) {
                const char *x = p.x + (row + i) * Complex64::BYTES;
                if (i < rows) sums[vector].add(load_factor(x), flip_signs(v[i], p.signs));
            }
        }
    });
    UNROLL
    for (int j = 0; j < Vectors; j++)
        Complex64::store(p.out + (col + j * PAIRS) * Complex64::BYTES, sums[j].total(),
                         min(cols, PAIRS));
}

// With short vectors, one vector of sums would wait on its own latency.
template <class In>
INLINE void multiply_by_columns(const VectorProduct &p) {
    constexpr int VECTORS = PAIRS > 4 ? 1 : 2, STEP = VECTORS * PAIRS;
    Size col = 0;
    // Columns that are whole pages apart share a set of the L1 cache, which holds few of them.
    if (p.stride % 4096)
        for (; col + STEP <= p.n; col += STEP) multiply_columns<In, VECTORS>(p, col, STEP);
    for (; col < p.n; col += PAIRS) multiply_columns<In, 1>(p, col, min(p.n - col, PAIRS));
}

template <class In, bool ByRows>
__attribute__((noinline)) void multiply_vectors(const Matrices x, const Matrices b,
                                                const Matrices out, Sum *carried, Vec signs) {
    const Size band = max(STREAM_DISTANCE / (b.cols * In::BYTES), SHORTEST_BAND);
    VectorProduct p = {x.data, b.data, out.data, carried, b.cols, b.rows, b.stride[ByRows ? 1 : 2],
                       band,   signs};
    for (Size matrix = 0; matrix < out.count; matrix++) {
        ByRows ? multiply_by_rows<In>(p) : multiply_by_columns<In>(p);
        p.x += x.stride[0], p.b += b.stride[0], p.out += out.stride[0];
    }
}

struct VectorMultiplier {
    char *staging;
    Sum *carried;

    static bool suits(const Matrices &a, const Matrices &b) {
        if (a.rows != 1 || !is_complex(b.format)) return false;
        if (!b.has_contiguous_rows() && !b.transposed().has_contiguous_rows()) return false;
        return 2 * b.cols > PAIRS && b.rows * b.cols > 16;
    }
    static Size group_size(const Product &p) {
        return max(p.l1_bytes / 4 / Complex64::BYTES / (p.k + p.n), 1);
    }
    static bool can_write(const Product &, const Matrices &out) {
        return out.format == COMPLEX64 && out.has_contiguous_rows();
    }

    VectorMultiplier(const Product &p, Size count, Scratch &scratch)
        : staging(scratch.take(count * p.k * Complex64::BYTES)),
          carried(reinterpret_cast<Sum *>(scratch.take(ceil_div(p.n, PAIRS) * sizeof(Sum)))) {}

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &) {
        const bool usable = a.format == COMPLEX64 && !p.conj_a && a.has_contiguous_rows();
        const Matrices x = usable ? a : stage(a, staging, p.conj_a);
        with_part(b.format, [&](auto part) {
            using In = Complex<decltype(part)>;
            if (b.has_contiguous_rows())
                multiply_vectors<In, true>(x, b, out, carried, conjugating(p.conj_b));
            else
                multiply_vectors<In, false>(x, b, out, carried, conjugating(p.conj_b));
        });
    }
};

}  // namespace
}  // namespace sipblas

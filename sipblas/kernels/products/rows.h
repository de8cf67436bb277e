// Products with a square b whose side N is a power of two and fits a vector. Then a and out have
// the same layout, several rows share a vector, and nothing is packed or staged.
#pragma once

#include "../common/complex.h"
#include "../common/lookahead.h"
#include "table.h"

namespace sipblas {
namespace {

// Longer rows cost more in shuffles than tiles cost in staging.
constexpr int LONGEST_ROW = min(PAIRS, 4);

// Every row gets row P of the matrix that the lane lies in.
template <int N, int P>
constexpr int matrix_row_lane(int i) {
    return i / (2 * N * N) * 2 * N * N + 2 * N * P + i % (2 * N);
}
// Every row gets row P of the vector.
template <int N, int P>
constexpr int vector_row_lane(int i) {
    return 2 * N * P + i % (2 * N);
}
// Every pair of lanes gets element P of the row of N numbers that the pair lies in.
template <int N, int P>
constexpr int row_element_lane(int i) {
    return i / (2 * N) * 2 * N + 2 * P + i % 2;
}

template <int N>
INLINE Vec multiply_rows(Vec a, const Multiplicand *b_rows) {
    Sum sum;
#ifdef SIPBLAS_SEPARATE_HALVES
    // A broadcast from memory is then cheaper than a shuffle.
    if constexpr (N == PAIRS) {
        asm("" : "+m"(a));
        UNROLL
        for (int p = 0; p < N; p++)
            sum.add(splat_pair(reinterpret_cast<char *>(&a) + p * Complex64::BYTES), b_rows[p]);
        return sum.total();
    }
#endif
    repeat<N>([&](auto p) __attribute__((always_inline)) {
        sum.add(shuffle<row_element_lane<N, p.VALUE>>(a, a), b_rows[p.VALUE]);
    });
    return sum.total();
}

struct RowProduct {
    View a, b, out;
    Size count, m;
    Vec a_signs, b_signs;
};

// Adjacent N x N matrices that share vectors.
template <int N, class In, class Out>
__attribute__((noinline)) void multiply_whole_matrices(const RowProduct p) {
    for_each_vector<PAIRS>(p.count * N * N, [&](Size i, Size n) __attribute__((always_inline)) {
        const Vec a = flip_signs(In::load(p.a.data + i * In::BYTES, n), p.a_signs);
        const Vec b = flip_signs(In::load(p.b.data + i * In::BYTES, n), p.b_signs);
        Multiplicand b_rows[N];
        repeat<N>([&](auto row) {
            b_rows[row.VALUE] = pick_multiplicand<matrix_row_lane<N, row.VALUE>>(b);
        });
        Out::store(p.out.data + i * Out::BYTES, multiply_rows<N>(a, b_rows), n);
    });
}

template <int N, class In, class Out>
__attribute__((noinline)) void multiply_row_runs(const RowProduct p, Lookahead ahead) {
    ahead.spread_over(p.count * ceil_div(p.m * N, PAIRS));
    for (Size matrix = 0; matrix < p.count; matrix++) {
        const char *a = p.a.data + matrix * p.a.stride[0], *b = p.b.data + matrix * p.b.stride[0];
        char *out = p.out.data + matrix * p.out.stride[0];
        Multiplicand b_rows[N];
        repeat<N>([&](auto row) __attribute__((always_inline)) {
            constexpr int ROWS = min(PAIRS / N, N), PLACE = decltype(row)::VALUE % ROWS;
            const char *from = b + (row.VALUE - PLACE) * N * In::BYTES;
            const Vec v = load_up_to<In, PAIRS>(from, ROWS * N);
            b_rows[row.VALUE] =
                pick_multiplicand<vector_row_lane<N, PLACE>>(flip_signs(v, p.b_signs));
        });
        for_each_vector<PAIRS>(p.m * N, [&](Size i, Size n) __attribute__((always_inline)) {
            const char *from = a + i * In::BYTES;
            const Vec rows = flip_signs(load_up_to<In, PAIRS>(from, n), p.a_signs);
            Out::store(out + i * Out::BYTES, multiply_rows<N>(rows, b_rows), n);
            ahead.step();
        });
    }
}

template <class In, class Out, int N = 1>
void multiply_by_square(const RowProduct &p, Size n, bool adjacent, const Lookahead &ahead) {
    if constexpr (N < LONGEST_ROW)
        if (n > N) return multiply_by_square<In, Out, 2 * N>(p, n, adjacent, ahead);
    if constexpr (N * N <= PAIRS)
        if (adjacent && p.m == N) return multiply_whole_matrices<N, In, Out>(p);
    multiply_row_runs<N, In, Out>(p, ahead);
}

struct RowMultiplier {
    static bool suits(const Matrices &a, const Matrices &b) {
        const Size n = b.cols;
        if (b.rows != n || n > LONGEST_ROW || (n & (n - 1))) return false;
        if (!is_complex(a.format) || a.format != b.format) return false;
        if (!a.is_row_major() || !b.is_row_major()) return false;
        return a.rows * n >= PAIRS || (a.rows == n && a.is_dense() && b.is_dense());
    }
    static Size group_size(const Product &p) {
        constexpr Size ELEMENTS = 1024;
        return max(ELEMENTS / (p.m * p.n), 1);
    }
    static bool can_write(const Product &p, const Matrices &out) {
        return out.is_dense() && (out.format == p.a.format || out.format == COMPLEX64);
    }

    RowMultiplier(const Product &, Size, Scratch &) {}

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &ahead) {
        const RowProduct product = {
            a, b, out, out.count, p.m, conjugating(p.conj_a), conjugating(p.conj_b)};
        const bool adjacent = a.is_dense() && b.is_dense();
        with_part(a.format, [&](auto part) {
            using In = Complex<decltype(part)>;
            if (out.format == a.format)
                multiply_by_square<In, In>(product, p.n, adjacent, ahead);
            else
                multiply_by_square<In, Complex64>(product, p.n, adjacent, ahead);
        });
    }
};

}  // namespace
}  // namespace sipblas

// Products so small that b stays in registers. Each kernel is compiled for one shape of b, so a row
// of the result is straight code, and the processor overlaps it with the next rows and matrices.
#pragma once

#include "tiles.h"

// On NEON, b would take more registers than there are.
#ifdef SIPBLAS_DUPLICATING_LOADS
namespace sipblas {
namespace {

constexpr int SHORT_SIDE = 8, SHORT_ROWS = 16;
// A row of b takes two registers, and the sums take four.
constexpr int SHORT_SUM = min((REGISTERS - 4) / 2, SHORT_SIDE);

struct ShortProduct {
    View a, b, out;
    Size count, m, n;
    Vec a_signs, b_signs;
    bool reads_a_in_place;
};

// The Width is that of a ComplexTile, and so are the order of the sums and the place of the last.
template <int K, int Width>
struct HeldRows {
    static constexpr int WHOLE = Width / 2;
    static constexpr bool HALVED = Width % 2, IS_ONE = Width == 2;
    // Rows of one vector are made ready once. Longer ones would then not fit the registers.
    Multiplicand ready[K];
    Vec plain[K][2], ends[K];

    template <class In>
    INLINE void load(const char *b, Size pitch, Size n, Vec signs) {
        UNROLL
        for (int p = 0; p < K; p++, b += pitch) {
            const Vec first = flip_signs(IS_ONE ? load_up_to<In, PAIRS>(b, n) : In::load(b), signs);
            ready[p] = {real_parts(first), imag_parts(first)};
            if (IS_ONE) continue;
            const Vec last = flip_signs(In::load(b + (n - PAIRS) * In::BYTES), signs);
            plain[p][0] = first, plain[p][1] = last, ends[p] = HalfSum::multiplicand(last);
        }
    }

    template <class Out>
    INLINE void multiply(const char *row, char *out, Size n) const {
        Sum sums[WHOLE];
        HalfSum end;
        UNROLL
        for (int p = 0; p < K; p++, row += Complex64::BYTES) {
            if constexpr (WHOLE == 2) {
                sums[0].add(row, plain[p][0]), sums[1].add(row, plain[p][1]);
            } else {
                const Vec factor = splat_pair(row);
                sums[0].add(factor, ready[p]);
                if (HALVED) end.add(factor, ends[p]);
            }
        }
        if (IS_ONE) return Out::store(out, sums[0].total(), n);
        Out::store(out + (n - PAIRS) * Out::BYTES, HALVED ? end.total() : sums[WHOLE - 1].total());
        Out::store(out, sums[0].total());
    }
};

template <int K, int Width, class In, class Out>
__attribute__((noinline)) void multiply_short(const ShortProduct p, Lookahead ahead) {
    // The next matrix is widened while this one is multiplied.
    Vec buffers[2][SHORT_ROWS * K / PAIRS + 1];
    auto rows_of = [&](Size matrix) __attribute__((always_inline)) -> const char * {
        const char *a = p.a.data + matrix * p.a.stride[0];
        if (p.reads_a_in_place) return a;
        Vec *to = buffers[matrix % 2];
        char *start = reinterpret_cast<char *>(to);
        for (Size i = 0, last = p.m * K - PAIRS;; i += PAIRS) {
            const Size at = min(i, last);
            write(start + at * Complex64::BYTES,
                  flip_signs(In::load(a + at * In::BYTES), p.a_signs));
            if (i >= last) return start;
        }
    };
    const Size burst = ahead.spread_over_bursts(p.count);
    const char *next = rows_of(0);
    for (Size matrix = 0; matrix < p.count; matrix++) {
        const char *a = next;
        if (matrix + 1 < p.count) next = rows_of(matrix + 1);
        HeldRows<K, Width> b;
        b.template load<In>(p.b.data + matrix * p.b.stride[0], p.b.stride[1], p.n, p.b_signs);
        ahead.burst(burst);
        char *out = p.out.data + matrix * p.out.stride[0];
        KEEP_ROLLED
        for (Size i = 0; i < p.m; i++, a += K * Complex64::BYTES, out += p.out.stride[1])
            b.template multiply<Out>(a, out, p.n);
    }
}

struct ShortMultiplier {
    static bool suits(const Matrices &a, const Matrices &b) {
        if (a.format != b.format || a.format > COMPLEX32) return false;
        if (!a.is_row_major() || !b.has_contiguous_rows()) return false;
        return 1 < a.rows && a.rows <= SHORT_ROWS && a.rows * a.cols >= PAIRS && 4 <= b.rows &&
               b.rows <= SHORT_SUM && max(PAIRS / 2, 3) < b.cols && b.cols <= SHORT_SIDE;
    }
    static Size group_size(const Product &p) { return TileMultiplier::group_size(p); }
    static bool can_write(const Product &p, const Matrices &out) {
        return (out.format == COMPLEX64 || out.format == p.a.format) && out.has_contiguous_rows();
    }

    ShortMultiplier(const Product &, Size, Scratch &) {}

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &ahead) {
        using Half = Complex<Float16>;
        const ShortProduct product = {a,
                                      b,
                                      out,
                                      out.count,
                                      p.m,
                                      p.n,
                                      conjugating(p.conj_a),
                                      conjugating(p.conj_b),
                                      a.format == COMPLEX64 && !p.conj_a};
        const int width = 2 * ceil_div(p.n, PAIRS) - Tiling::is_halved(p.n);
        repeat<2 * SHORT_SIDE / PAIRS - 1>([&](auto w) {
            repeat<SHORT_SUM - 3>([&](auto k) {
                constexpr int WIDTH = decltype(w)::VALUE + 2, K = k.VALUE + 4;
                if (width != WIDTH || p.k != K) return;
                if (a.format == COMPLEX64)
                    multiply_short<K, WIDTH, Complex64, Complex64>(product, ahead);
                else if (out.format == COMPLEX64)
                    multiply_short<K, WIDTH, Half, Complex64>(product, ahead);
                else
                    multiply_short<K, WIDTH, Half, Half>(product, ahead);
            });
        });
    }
};

}  // namespace
}  // namespace sipblas
#endif

// bcomplex32 products by the bfloat16 dot instruction, of which one is a whole complex
// multiply-add.
#pragma once

#include "tiles.h"
#include "words.h"

#ifdef SIPBLAS_BFLOAT16_PAIR_DOT
namespace sipblas {
namespace {

constexpr int WORD_VECTORS = 4;
constexpr int word_rows(int vectors) { return min(COMPLEX_ACCUMULATORS / vectors, 8); }

// `tiles` equal tiles, one below the other. A row's last vector has so many `pairs`.
struct WordColumn {
    View a, b, out;
    Size tiles, k, pairs, burst;
};

template <int Rows, int Vectors>
__attribute__((noinline)) Words multiply_word_tiles(const WordColumn &c, Words largest,
                                                    Lookahead &ahead) {
    for (Size tile = 0; tile < c.tiles; tile++) {
        RowWalker<Rows> a(c.a.data + tile * Rows * c.a.stride[1], c.a.stride[1]);
        const char *b = c.b.data;
        Vec sums[Rows][Vectors] = {};
        ahead.burst(c.burst);
        Size left = c.k;
        do {
            Vec b_row[Vectors];
            UNROLL
            for (int j = 0; j < Vectors; j++) b_row[j] = held(read<Vec>(b + j * sizeof(Vec)));
            UNROLL
            for (int i = 0; i < Rows; i++) {
                const Vec factor = Vec(Words{} + read<uint32_t>(a[i]));
                UNROLL
                for (int j = 0; j < Vectors; j++)
                    sums[i][j] = bfloat16_dot(b_row[j], factor, sums[i][j]);
            }
            a.advance(c.a.stride[2]), b = opaque(b + c.b.stride[1]);
        } while (--left);

        auto store = [&](Size bytes, auto put) __attribute__((always_inline)) {
            char *out = c.out.data + tile * Rows * c.out.stride[1];
            UNROLL
            for (int i = 0; i < Rows; i++, out = opaque(out + c.out.stride[1])) {
                UNROLL
                for (int j = 0; j < Vectors; j++) {
                    largest = largest_of(largest, sums[i][j]);
                    put(out + j * PAIRS * bytes, sums[i][j], j < Vectors - 1 ? LANES : 2 * c.pairs);
                }
            }
        };
        if (c.out.format == COMPLEX64)
            store(8, [](char *to, Vec v, Size n) { store_floats(to, v, n); });
        else
            store(4, [](char *to, Vec v, Size n) { store_shorts(to, normal_to_bfloat16(v), n); });
    }
    return largest;
}

INLINE auto word_kernel(int rows, int vectors) {
    auto kernel = multiply_word_tiles<1, 1>;
    repeat<WORD_VECTORS>([&](auto j) {
        constexpr int VECTORS = decltype(j)::VALUE + 1;
        if (vectors != VECTORS) return;
        repeat<word_rows(VECTORS)>([&](auto i) {
            if (rows == i.VALUE + 1) kernel = multiply_word_tiles<i.VALUE + 1, VECTORS>;
        });
    });
    return kernel;
}

struct WordMultiplier : WordOperands {
    using WordOperands::WordOperands;

    static Size group_size(const Product &p) { return TileMultiplier::group_size(p); }
    static bool can_write(const Product &, const Matrices &out) {
        return (out.format == COMPLEX64 || out.format == BCOMPLEX32) && out.has_contiguous_rows();
    }

    void multiply(const Product &p, const Matrices &given_a, const Matrices &given_b,
                  const Matrices &out, Lookahead &ahead) {
        const Matrices a = halves(given_a, a_halves, false), b = halves(given_b, b_halves, true);
        const Matrices words = words_of(p, b);
        const Cut across(ceil_div(p.n, PAIRS), WORD_VECTORS);
        const Cut down(p.m, word_rows(across.size + (across.longer > 0)));
        const Size burst = ahead.spread_over_bursts(out.count * across.pieces * down.pieces);
        for (Size matrix = 0; matrix < out.count; matrix++) {
            Words largest = {};
            for (Size strip = 0, col = 0; strip < across.pieces; strip++) {
                const int vectors = across.size + (strip < across.longer);
                const Size end = min(col + vectors * PAIRS, p.n);
                WordColumn column = {a.slice(matrix, 1),
                                     words.slice(matrix, 1).columns(col, end),
                                     out.slice(matrix, 1).columns(col, end),
                                     down.longer,
                                     p.k,
                                     end - col - (vectors - 1) * PAIRS,
                                     burst};
                if (down.longer)
                    largest = word_kernel(down.size + 1, vectors)(column, largest, ahead);
                column.a.data += down.longer * (down.size + 1) * a.stride[1];
                column.out.data += down.longer * (down.size + 1) * out.stride[1];
                column.tiles = down.pieces - down.longer;
                largest = word_kernel(down.size, vectors)(column, largest, ahead);
                col = end;
            }
            if (may_have_overflowed(largest))
                raise_flags(p, a.slice(matrix, 1), b.slice(matrix, 1), out.format);
        }
    }
};

}  // namespace
}  // namespace sipblas
#endif

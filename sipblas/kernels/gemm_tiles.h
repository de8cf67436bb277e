// Products whose rows fill vectors: a tile of the result stays in registers for all of k.
#pragma once

#include "complex.h"
#include "lookahead.h"

namespace sipblas {
namespace {

constexpr int tile_rows(int vectors) {
    return min(COMPLEX_ACCUMULATORS * sizeof(Vec) / sizeof(Sum) / vectors, 8);
}

// One column of equal tiles in each of `count` complex64 matrices. Rows of b and out are
// contiguous; b is read in whole vectors, and the last vector of out has `last_pairs` numbers.
struct TileColumn {
    View a, b, out;
    Size count, tiles, k, last_pairs;
};

template <int Rows, int Vectors, int Fetches>
INLINE void multiply_column(const TileColumn c, Lookahead &shared) {
    Lookahead ahead = shared;
    for (Size matrix = 0; matrix < c.count; matrix++)
        for (Size row = 0; row < c.tiles * Rows; row += Rows) {
            const char *a = c.a.data + matrix * c.a.stride[0] + row * c.a.stride[1];
            const char *b = c.b.data + matrix * c.b.stride[0];
            Sum sums[Rows][Vectors];
            Size left = c.k;
            do {
                Vec b_row[Vectors];
                UNROLL
                for (int j = 0; j < Vectors; j++) b_row[j] = read<Vec>(b + j * sizeof(Vec));
                UNROLL
                for (int i = 0; i < Rows; i++) {
                    Factor factor = load_factor(a + i * c.a.stride[1]);
                    UNROLL
                    for (int j = 0; j < Vectors; j++) sums[i][j].add(factor, b_row[j]);
                }
                a += c.a.stride[2], b += c.b.stride[1];
                ahead.step<Fetches>();
            } while (--left);
            if (Fetches == 1) ahead.rotate();

            char *out = c.out.data + matrix * c.out.stride[0] + row * c.out.stride[1];
            UNROLL
            for (int i = 0; i < Rows; i++, out += c.out.stride[1]) {
                constexpr int LAST = Vectors - 1;
                UNROLL
                for (int j = 0; j < LAST; j++) {
                    write(out + j * sizeof(Vec), sums[i][j].total());
                }
                Complex64::store(out + LAST * sizeof(Vec), sums[i][LAST].total(), c.last_pairs);
            }
        }
    shared = ahead;
}

// Three prefetches slow the steps of a small tile. Where one keeps up, the streams take turns.
template <int Rows, int Vectors>
__attribute__((noinline)) void multiply_complex_tiles(const TileColumn &column, Lookahead &ahead) {
    if constexpr (COMPLEX_ACCUMULATORS < 24)
        if (ahead.can_take_turns()) return multiply_column<Rows, Vectors, 1>(column, ahead);
    multiply_column<Rows, Vectors, Lookahead::STREAMS>(column, ahead);
}

using TileKernel = void (*)(const TileColumn &, Lookahead &);

INLINE TileKernel tile_kernel(int rows, int vectors) {
    TileKernel kernel = nullptr;
    repeat<COMPLEX_VECTORS>([&](auto j) {
        constexpr int VECTORS = decltype(j)::VALUE + 1;
        if (vectors != VECTORS) return;
        repeat<tile_rows(VECTORS)>([&](auto i) {
            if (rows == i.VALUE + 1) kernel = multiply_complex_tiles<i.VALUE + 1, VECTORS>;
        });
    });
    return kernel;
}

// A length cut into the fewest pieces of at most `limit`: some of `size`, and `longer` of one
// more. Even pieces spare the product a thin last tile, which would wait on latency.
struct Cut {
    int pieces, size, longer;

    Cut(int length, int limit)
        : pieces((length + limit - 1) / limit), size(length / pieces), longer(length % pieces) {}
};

struct TileMultiplier {
    char *a_staging, *b_staging;
    Cut across, down;

    static Size group_size(const Product &p) {
        constexpr Size ELEMENTS =
            L1_BYTES * 6 / 10 / Complex64::BYTES;  // the L1 cache keeps a group whole
        return max(ELEMENTS / (p.m * p.k + p.k * p.n + p.m * p.n), 1);
    }
    static bool can_write(const Product &, const Matrices &out) {
        return out.format == COMPLEX64 && out.has_contiguous_rows();
    }

    TileMultiplier(const Product &p, Size count, Scratch &scratch)
        : a_staging(scratch.take(count * p.m * p.k * Complex64::BYTES)),
          b_staging(scratch.take(count * p.k * p.n * Complex64::BYTES)),
          across(ceil_div(p.n, PAIRS), COMPLEX_VECTORS),
          down(p.m, tile_rows(across.size + (across.longer > 0))) {}

    // Elements of a are broadcast one by one, so either order in memory serves.
    Matrices prepare_left(const Matrices &a, bool conj) const {
        if (a.is_column_major())
            return a.format == COMPLEX64 && !conj
                       ? a
                       : stage(a.transposed(), a_staging, conj).transposed();
        bool usable = a.format == COMPLEX64 && !conj && a.has_contiguous_rows();
        return usable ? a : stage(a, a_staging, conj);
    }

    Matrices prepare_right(const Matrices &b, bool conj) const {
        bool usable = b.format == COMPLEX64 && !conj && b.is_row_major() && b.cols % PAIRS == 0;
        if (usable) return b;
        // The last row's vector runs on. Stale bytes there could be subnormal, and slow on Intel.
        write(b_staging + (b.is_shared() ? 1 : b.count) * b.rows * b.cols * Complex64::BYTES,
              Vec{});
        return stage(b, b_staging, conj);
    }

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &ahead) {
        const Matrices left = prepare_left(a, p.conj_a), right = prepare_right(b, p.conj_b);
        ahead.spread_over(out.count * across.pieces * down.pieces * p.k);
        for (Size piece = 0, col = 0; piece < across.pieces; piece++) {
            const int vectors = across.size + (piece < across.longer);
            TileColumn column = {left,
                                 right,
                                 out,
                                 out.count,
                                 down.longer,
                                 p.k,
                                 min(p.n - col - (vectors - 1) * PAIRS, PAIRS)};
            column.b.data += col * Complex64::BYTES;
            column.out.data += col * Complex64::BYTES;
            if (down.longer) tile_kernel(down.size + 1, vectors)(column, ahead);

            const Size rows_done = down.longer * (down.size + 1);
            column.a.data += rows_done * left.stride[1];
            column.out.data += rows_done * out.stride[1];
            column.tiles = down.pieces - down.longer;
            tile_kernel(down.size, vectors)(column, ahead);
            col += vectors * PAIRS;
        }
    }
};

}  // namespace
}  // namespace sipblas

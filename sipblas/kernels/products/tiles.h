// Products whose rows fill vectors: a tile of the result stays in registers for all of k.
#pragma once

#include "groups.h"

namespace sipblas {
namespace {

constexpr int tile_rows(int vectors) {
    return min(COMPLEX_ACCUMULATORS * sizeof(Vec) / sizeof(Sum) / vectors, 8);
}

// One column of equal tiles in each of `count` matrices. a and b are complex64. Rows of b and out
// are contiguous; b is read in whole vectors, and the last vector of out has `last_pairs` numbers.
struct TileColumn {
    View a, b, out;
    Size count, tiles, k, last_pairs;
    Size burst;  // steps of the lookahead before each tile; with 0, one in each step of k
};

// Walks along Rows rows. x86 has too few registers for an offset to each, so three share a pointer.
template <int Rows>
struct RowWalker {
    const char *thirds[ceil_div(Rows, 3)];
    Size pitch;

    INLINE RowWalker(const char *first, Size row_stride) : pitch(row_stride) {
        UNROLL
        for (int i = 0; i < Rows; i += 3) thirds[i / 3] = first + i * pitch;
    }
    INLINE const char *operator[](int row) const { return thirds[row / 3] + row % 3 * pitch; }
    INLINE void advance(Size bytes) {
        UNROLL
        for (const char *&row : thirds) row = opaque(row + bytes);
    }
};

// One step of k: a column of a times a row of b.
template <int Rows, int Vectors>
INLINE void add_step(Sum (&sums)[Rows][Vectors], const RowWalker<Rows> &a, const char *b) {
#ifdef SIPBLAS_DUPLICATING_LOADS
    // One operand is loaded twice, a part at a time. b has fewer loads, if the registers hold it.
    if constexpr (Rows > Vectors && 2 * (Rows + 1) * Vectors < REGISTERS) {
        Multiplicand b_row[Vectors];
        UNROLL
        for (int j = 0; j < Vectors; j++) {
            const char *from = b + j * sizeof(Vec);
            b_row[j] = {load_duplicating<0>(from), load_duplicating<1>(from)};
        }
        UNROLL
        for (int i = 0; i < Rows; i++) {
            const Vec factor = splat_pair(a[i]);
            UNROLL
            for (int j = 0; j < Vectors; j++) sums[i][j].add(factor, b_row[j]);
        }
        return;
    }
#endif
    Vec b_row[Vectors];
    UNROLL
    for (int j = 0; j < Vectors; j++) b_row[j] = read<Vec>(b + j * sizeof(Vec));
    UNROLL
    for (int i = 0; i < Rows; i++) {
        const Factor factor = load_factor(a[i]);
        UNROLL
        for (int j = 0; j < Vectors; j++) sums[i][j].add(factor, b_row[j]);
    }
}

template <class Out, int Rows, int Vectors>
INLINE void store_tile(const Sum (&sums)[Rows][Vectors], char *out, Size pitch, Size last_pairs) {
    constexpr int LAST = Vectors - 1;
    UNROLL
    for (int i = 0; i < Rows; i++, out += pitch) {
        UNROLL
        for (int j = 0; j < LAST; j++) Out::store(out + j * PAIRS * Out::BYTES, sums[i][j].total());
        Out::store(out + LAST * PAIRS * Out::BYTES, sums[i][LAST].total(), last_pairs);
    }
}

// Prefetches would slow the short steps of narrow vectors, so those fetch before each tile. But
// a product one vector wide has too little arithmetic to hide a long burst behind.
constexpr bool FETCHES_IN_BURSTS = LANES < 16;
constexpr Size LONGEST_THIN_BURST = 12;

template <int Rows, int Vectors>
__attribute__((noinline)) void multiply_complex_tiles(const TileColumn &c, Lookahead &shared) {
    for (Size matrix = 0; matrix < c.count; matrix++)
        for (Size row = 0; row < c.tiles * Rows; row += Rows) {
            RowWalker<Rows> a(c.a.data + matrix * c.a.stride[0] + row * c.a.stride[1],
                              c.a.stride[1]);
            const char *b = c.b.data + matrix * c.b.stride[0];
            Lookahead ahead = shared;
            Sum sums[Rows][Vectors];
            auto add_steps = [&](bool fetches) __attribute__((always_inline)) {
                Size left = c.k;
                do {
                    add_step(sums, a, b);
                    a.advance(c.a.stride[2]), b += c.b.stride[1];
                    if (fetches) ahead.step();
                } while (--left);
            };
            if (FETCHES_IN_BURSTS && (Vectors > 1 || c.burst))
                ahead.burst(c.burst), add_steps(false);
            else
                add_steps(true);
            shared.offset = ahead.offset;

            char *out = c.out.data + matrix * c.out.stride[0] + row * c.out.stride[1];
            if (c.out.format == COMPLEX32)
                store_tile<Complex<Float16>>(sums, out, c.out.stride[1], c.last_pairs);
            else
                store_tile<Complex64>(sums, out, c.out.stride[1], c.last_pairs);
        }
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

    static Size group_size(const Product &p) { return max(group_elements(p) / elements_of(p), 1); }
    static bool can_write(const Product &, const Matrices &out) {
        return (out.format == COMPLEX64 || out.format == COMPLEX32) && out.has_contiguous_rows();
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
        clear_after(b_staging, (b.is_shared() ? 1 : b.count) * b.rows * b.cols);
        return stage(b, b_staging, conj);
    }

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &ahead) {
        const Matrices left = prepare_left(a, p.conj_a), right = prepare_right(b, p.conj_b);
        const Size tiles = out.count * across.pieces * down.pieces;
        const bool in_bursts =
            FETCHES_IN_BURSTS && (p.n > PAIRS || ahead.lines() < LONGEST_THIN_BURST * tiles);
        const Size burst = in_bursts ? ahead.spread_over_bursts(tiles) : 0;
        if (!in_bursts) ahead.spread_over(tiles * p.k);
        for (Size piece = 0, col = 0; piece < across.pieces; piece++) {
            const int vectors = across.size + (piece < across.longer);
            const Size last_pairs = min(p.n - col - (vectors - 1) * PAIRS, PAIRS);
            TileColumn column = {left, right, out, out.count, down.longer, p.k, last_pairs, burst};
            column.b.data += col * Complex64::BYTES;
            column.out.data += col * element_bytes(out.format);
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

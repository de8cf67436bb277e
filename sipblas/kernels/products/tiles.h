// Products whose rows fill vectors: a tile of the result stays in registers for all of k.
#pragma once

#include "groups.h"

namespace sipblas {
namespace {

// A tile's width counts half vectors where a HalfSum pays, and else whole ones. It pays if the
// tile loads each factor into every pair anyway; on NEON that would be a second load.
#ifdef SIPBLAS_DUPLICATING_LOADS
constexpr int VECTOR_WIDTH = 2;
#else
constexpr int VECTOR_WIDTH = 1;
#endif
constexpr int WIDEST = COMPLEX_VECTORS * VECTOR_WIDTH;

constexpr int tile_rows(int width) {
    return min(COMPLEX_ACCUMULATORS * sizeof(Vec) / sizeof(Sum) * VECTOR_WIDTH / width, 8);
}

// One column of equal tiles in each of `count` matrices. a and b are complex64, and rows of b and
// out are contiguous. A row's last vector is moved back to end with the row, so that only a row
// shorter than a vector needs a partial store.
struct TileColumn {
    View a, b, out;
    Size count, tiles, k;
    Size last, pairs;  // the column at which the last vector starts, and its numbers
    Size burst;        // steps of the lookahead before each tile; with 0, one in each step of k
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

// The sums of one tile. A width that whole Sums do not fill ends in a HalfSum.
template <int Rows, int Width>
struct ComplexTile {
    static constexpr int WHOLE = Width / VECTOR_WIDTH, VECTORS = ceil_div(Width, VECTOR_WIDTH);
    static constexpr bool HALVED = WHOLE < VECTORS;
    Sum sums[Rows][WHOLE];
    HalfSum ends[Rows];

    // One step of k: a column of a times a row of b.
    INLINE void add_step(const RowWalker<Rows> &a, const char *b, Size last) {
        auto b_vector = [=](int j) { return b + (j < VECTORS - 1 ? j * sizeof(Vec) : last); };
        const Vec b_end = HALVED ? HalfSum::multiplicand(read<Vec>(b + last)) : Vec{};
        auto add_rows = [&](const auto &b_row, auto load) __attribute__((always_inline)) {
            UNROLL
            for (int i = 0; i < Rows; i++) {
                const auto factor = load(a[i]);
                UNROLL
                for (int j = 0; j < WHOLE; j++) sums[i][j].add(factor, b_row[j]);
                if (HALVED) ends[i].add(splat_pair(a[i]), b_end);
            }
        };
#ifdef SIPBLAS_DUPLICATING_LOADS
        // One operand is loaded twice, a part at a time. b has fewer loads, if registers hold it.
        if constexpr (Rows + HALVED > WHOLE && (Rows + 1) * Width < REGISTERS) {
            Multiplicand b_row[WHOLE];
            UNROLL
            for (int j = 0; j < WHOLE; j++)
                b_row[j] = {load_duplicating<0>(b_vector(j)), load_duplicating<1>(b_vector(j))};
            return add_rows(b_row, splat_pair);
        }
#endif
        Vec b_row[WHOLE];
        UNROLL
        for (int j = 0; j < WHOLE; j++) b_row[j] = read<Vec>(b_vector(j));
        add_rows(b_row, load_factor);
    }

    template <class Out>
    INLINE void store(char *out, Size pitch, Size last, Size pairs) const {
        UNROLL
        for (int i = 0; i < Rows; i++, out = opaque(out + pitch)) {
            // This comes first, because the whole vectors write over its spare half.
            if (HALVED) Out::store(out + last * Out::BYTES, ends[i].total());
            UNROLL
            for (int j = 0; j < WHOLE; j++) {
                char *to = out + (j < VECTORS - 1 ? j * PAIRS : last) * Out::BYTES;
                if (VECTORS > 1)
                    Out::store(to, sums[i][j].total());
                else
                    Out::store(to, sums[i][j].total(), pairs);
            }
        }
    }
};

// Prefetches would slow the short steps of narrow vectors, so those fetch before each tile. But
// a product one vector wide has too little arithmetic to hide a long burst behind.
constexpr bool FETCHES_IN_BURSTS = LANES < 16;
constexpr Size LONGEST_THIN_BURST = 12;

template <int Rows, int Width>
__attribute__((noinline)) void multiply_complex_tiles(const TileColumn &c, Lookahead &shared) {
    for (Size matrix = 0; matrix < c.count; matrix++) {
        const char *rows = c.a.data + matrix * c.a.stride[0];
        const char *const strip = c.b.data + matrix * c.b.stride[0];
        char *out = c.out.data + matrix * c.out.stride[0];
        for (Size tiles = c.tiles; tiles; tiles--) {
            RowWalker<Rows> a(rows, c.a.stride[1]);
            const char *b = strip;
            Lookahead ahead = shared;
            ComplexTile<Rows, Width> tile;
            auto add_steps = [&](bool fetches) __attribute__((always_inline)) {
                Size left = c.k;
                do {
                    tile.add_step(a, b, c.last * Complex64::BYTES);
                    a.advance(c.a.stride[2]), b = opaque(b + c.b.stride[1]);
                    if (fetches) ahead.step();
                } while (--left);
            };
            if ((FETCHES_IN_BURSTS && tile.VECTORS > 1) || c.burst)
                ahead.burst(c.burst), add_steps(false);
            else
                add_steps(true);
            shared.offset = ahead.offset;

            if (c.out.format == COMPLEX32)
                tile.template store<Complex<Float16>>(out, c.out.stride[1], c.last, c.pairs);
            else
                tile.template store<Complex64>(out, c.out.stride[1], c.last, c.pairs);
            rows += Rows * c.a.stride[1], out += Rows * c.out.stride[1];
        }
    }
}

// `stage` is slow on rows this short, so this copies a strip of whole vectors of complex64.
INLINE Matrices pack_strip(const Matrices &strip, char *buffer, bool conj) {
    if (strip.format != COMPLEX64 || !strip.has_contiguous_rows() || strip.count > 1 ||
        strip.cols != COMPLEX_VECTORS * PAIRS)
        return stage(strip, buffer, conj);
    const char *from = strip.data;
    const Vec signs = conjugating(conj);
    Vec *to = reinterpret_cast<Vec *>(buffer);
    for (Size rows = strip.rows, pitch = strip.stride[1]; rows; rows--, from += pitch) {
        UNROLL
        for (int j = 0; j < COMPLEX_VECTORS; j++)
            *to++ = flip_signs(read<Vec>(from + j * sizeof(Vec)), signs);
    }
    return strip.dense_at(buffer);
}

using TileKernel = void (*)(const TileColumn &, Lookahead &);

INLINE TileKernel tile_kernel(int rows, int width) {
    TileKernel kernel = nullptr;
    repeat<WIDEST - VECTOR_WIDTH + 1>([&](auto j) {
        constexpr int WIDTH = decltype(j)::VALUE + VECTOR_WIDTH;
        if (width != WIDTH) return;
        repeat<tile_rows(WIDTH)>([&](auto i) {
            if (rows == i.VALUE + 1) kernel = multiply_complex_tiles<i.VALUE + 1, WIDTH>;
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

// Strips of columns that have one width, and how each is cut into tiles.
struct Strips {
    int count, width;
    Cut down;

    Strips(Size strips, int tile_width, Size rows)
        : count(strips), width(tile_width), down(rows, tile_rows(tile_width)) {}
};

// The narrower strips, the wider ones, and the last, which may end in a half vector.
struct Tiling {
    Strips strips[3];

    explicit Tiling(const Product &p) : Tiling(p, Cut(ceil_div(p.n, PAIRS), COMPLEX_VECTORS)) {}

    Tiling(const Product &p, Cut across)
        : strips{{across.pieces - max(across.longer, 1), across.size * VECTOR_WIDTH, p.m},
                 {max(across.longer - 1, 0), (across.size + 1) * VECTOR_WIDTH, p.m},
                 {1, (across.size + (across.longer > 0)) * VECTOR_WIDTH - is_halved(p.n), p.m}} {}

    static bool is_halved(Size n) {
        return VECTOR_WIDTH == 2 && n > PAIRS && (n - 1) % PAIRS < PAIRS / 2;
    }
    Size tiles() const {
        Size total = 0;
        for (const Strips &kind : strips) total += kind.count * kind.down.pieces;
        return total;
    }
};

struct TileMultiplier {
    char *a_staging, *b_staging;
    Tiling tiling;

    static Size group_size(const Product &p) { return max(group_elements(p) / elements_of(p), 1); }
    static bool can_write(const Product &, const Matrices &out) {
        return (out.format == COMPLEX64 || out.format == COMPLEX32) && out.has_contiguous_rows();
    }

    TileMultiplier(const Product &p, Size count, Scratch &scratch)
        : a_staging(scratch.take(count * p.m * p.k * Complex64::BYTES)),
          b_staging(scratch.take(count * p.k * p.n * Complex64::BYTES)),
          tiling(p) {}

    // Elements of a are broadcast one by one, so either order in memory serves.
    Matrices prepare_left(const Matrices &a, bool conj) const {
        if (a.is_column_major())
            return a.format == COMPLEX64 && !conj
                       ? a
                       : stage(a.transposed(), a_staging, conj).transposed();
        bool usable = a.format == COMPLEX64 && !conj && a.has_contiguous_rows();
        return usable ? a : stage(a, a_staging, conj);
    }

    // The rows of a strip that lie far apart share a few sets of the L1 cache, and do not stay
    // there from one tile to the next. Such a b is packed, a strip at a time.
    bool packs_strips(const Product &p, const Matrices &b) const {
        const Size pitch = max(__builtin_labs(b.stride[1]), p.n * Complex64::BYTES);
        return p.n > COMPLEX_VECTORS * PAIRS && tiling.strips[0].down.pieces > 4 &&
               p.k * pitch > p.l1_bytes * 3 / 4;
    }

    Matrices prepare_right(const Matrices &b, bool conj) const {
        if (b.cols < PAIRS)
            clear_after(b_staging, (b.is_shared() ? 1 : b.count) * b.rows * b.cols);
        else if (b.format == COMPLEX64 && !conj && b.has_contiguous_rows())
            return b;
        return stage(b, b_staging, conj);
    }

    // Returns the steps of a burst, or 0 if the tiles are to fetch as they go.
    Size spread(const Product &p, Size count, Lookahead &ahead) const {
        const Size tiles = count * tiling.tiles();
        if (FETCHES_IN_BURSTS && (p.n > PAIRS || ahead.lines() < LONGEST_THIN_BURST * tiles))
            return ahead.spread_over_bursts(tiles);
        ahead.spread_over(tiles * p.k);
        return 0;
    }

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &ahead) {
        const bool packs = packs_strips(p, b);
        const Matrices left = prepare_left(a, p.conj_a);
        const Matrices right = packs ? b : prepare_right(b, p.conj_b);
        // A part of a larger product has no next matrices to fetch.
        const bool fetches_strips = packs && !ahead.bytes && b.has_contiguous_rows();
        Size burst = spread(p, out.count, ahead);
        const Size pairs = min(p.n, PAIRS);
        Size end = 0;
        for (const auto &[count, width, rows] : tiling.strips)
            for (int piece = 0; piece < count; piece++) {
                const Size col = min(end, p.n - pairs);
                end = min(end + ceil_div(width, VECTOR_WIDTH) * PAIRS, p.n);
                Matrices strip = right.columns(col, end);
                if (fetches_strips) burst = ahead.aim_at_next_columns(strip, rows.pieces);
                if (packs) strip = pack_strip(strip, b_staging, p.conj_b);
                TileColumn column = {left,        strip, out.columns(col, end), out.count,
                                     rows.longer, p.k,   end - pairs - col,     pairs,
                                     burst};
                if (rows.longer) tile_kernel(rows.size + 1, width)(column, ahead);

                const Size rows_done = rows.longer * (rows.size + 1);
                column.a.data += rows_done * left.stride[1];
                column.out.data += rows_done * out.stride[1];
                column.tiles = rows.pieces - rows.longer;
                tile_kernel(rows.size, width)(column, ahead);
            }
    }
};

}  // namespace
}  // namespace sipblas

// Real left @ right.T on packed panels, in float32 or with bfloat16 instructions.
//
// A block of k is one vector of 32-bit words for each row. Left panels keep those vectors whole,
// so packing them needs no shuffle and each by-lane load serves four steps. Right panels are
// transposed, to give a vector of rows for each step.
#pragma once

#include "formats.h"

namespace sipblas {
namespace {

template <class Part>
INLINE Vec load_clipped(const char *row, Size start, Size length) {
    const Size n = min(length - start, LANES);
    if (n == LANES) return Part::load(row + start * Part::BYTES);
    return n > 0 ? Part::load(row + start * Part::BYTES, n) : Vec{};
}

struct Float32Words {
    static constexpr Size DEPTH = LANES;

    template <class Part>
    static INLINE Vec load_block(const char *row, Size start, Size k) {
        return load_clipped<Part>(row, start, k);
    }
};

struct Bfloat16Words {
    static constexpr Size DEPTH = 2 * LANES;

    template <class Part>
    static INLINE Vec load_block(const char *row, Size start, Size k) {
        if (is_same<Part, Bfloat16> && start + DEPTH <= k)
            return read<Vec>(row + start * Part::BYTES);
        Vec low = load_clipped<Part>(row, start, k);
        Vec high = load_clipped<Part>(row, start + LANES, k);
#ifdef SIPBLAS_BFLOAT16_DOT
        return bfloat16_factors(low, high);
#else
        return Vec(bfloat16_bits(evens(low, high)) | bfloat16_bits(odds(low, high)) << 16);
#endif
    }
};

// An engine is an instruction with its tile. SPAN is the words of k that the instruction takes
// from a row, and also the rows of the left operand that it takes.
struct FmaEngine : Float32Words {
    static constexpr int ROWS = REAL_ROWS, VECTORS = REAL_VECTORS, SPAN = 1;

    template <int Lane>
    static INLINE Vec step(Vec right, Quad left, Vec sum) {
        return fma_lane<Lane>(right, left, sum);
    }
};

#ifdef SIPBLAS_BFLOAT16_DOT
struct Bfloat16Engine : Bfloat16Words {
    static constexpr int ROWS = REAL_ROWS, VECTORS = REAL_VECTORS, SPAN = 1;

    template <int Lane>
    static INLINE Vec step(Vec right, Quad left, Vec sum) {
        return bfloat16_dot_lane<Lane>(right, left, sum);
    }
};
#elif defined(SIPBLAS_BFLOAT16_MMLA)
struct Bfloat16Engine : Bfloat16Words {
    static constexpr int ROWS = 2 * REAL_ROWS, VECTORS = REAL_VECTORS / 2, SPAN = 2;

    template <int>
    static INLINE Vec step(Vec right, Quad left, Vec sum) {
        return bfloat16_mmla(left, right, sum);
    }
};
#else
using Bfloat16Engine = FmaEngine;
#endif

// Loads one block of N rows, from `first` on, and interleaves them in units of SPAN words.
template <class Engine, class Part, int N>
INLINE void load_interleaved(Vec *v, Rows from, Size first, Size rows, Size start, Size k) {
    UNROLL
    for (int i = 0; i < N; i++) {
        v[i] = first + i < rows ? Engine::template load_block<Part>(
                                      from.data + (first + i) * from.stride, start, k)
                                : Vec{};
    }
    interleave<N, Engine::SPAN>(v);
}

template <class Engine>
void pack_left(const Rows &from, Size rows, Size k, const Panels &to) {
    constexpr int ROWS = Engine::ROWS, SPAN = Engine::SPAN;
    with_part(from.format, [=](auto part) {
        Size row = 0;
        // Whole panels of whole blocks need no checks, which would cost more than a short row.
        for (char *panel = to.data; k % Engine::DEPTH == 0 && row + ROWS <= rows;
             row += ROWS, panel += to.stride) {
            Vec *next = reinterpret_cast<Vec *>(panel);
            for (Size start = 0; start < k; start += Engine::DEPTH) {
                Rows block = from;
                block.data += row * from.stride + start * part.BYTES;
                UNROLL
                for (int i = 0; i < ROWS; i += SPAN, next += SPAN)
                    load_interleaved<Engine, decltype(part), SPAN>(next, block, i, ROWS, 0,
                                                                   Engine::DEPTH);
            }
        }
        for (; row < to.count * ROWS; row += SPAN) {
            Vec *next = reinterpret_cast<Vec *>(to.data + row / ROWS * to.stride) + row % ROWS;
            for (Size start = 0; start < k; start += Engine::DEPTH, next += ROWS)
                load_interleaved<Engine, decltype(part), SPAN>(next, from, row, rows, start, k);
        }
    });
}

template <class Engine>
void pack_right(const Rows &from, Size rows, Size k, const Panels &to) {
    constexpr int N = LANES / Engine::SPAN, WIDTH = Engine::VECTORS * Engine::SPAN;
    with_part(from.format, [=](auto part) {
        for (Size column = 0; column < to.count * WIDTH; column++) {
            Vec *next = reinterpret_cast<Vec *>(to.data + column / WIDTH * to.stride);
            for (Size start = 0; start < k; start += Engine::DEPTH, next += N * WIDTH) {
                Vec v[N];
                load_interleaved<Engine, decltype(part), N>(v, from, column * N, rows, start, k);
                UNROLL
                for (int i = 0; i < N; i++) next[i * WIDTH + column % WIDTH] = v[i];
            }
        }
    });
}

template <int Vectors>
INLINE void prefetch_vectors(const void *first) {
    UNROLL
    for (size_t i = 0; i < Vectors * sizeof(Vec); i += CACHE_LINE) prefetch<L1_CACHE>(first, i);
}

// What later tiles will read, for one tile to prefetch as it goes.
struct Upcoming {
    const char *left;   // the next tile's, whose rows are all needed at once
    const char *right;  // this tile's share of the next panel, which lies in a far cache
    Size right_step;    // for each turn of the loop
};

// Whichever operand is held for a whole step takes registers; the other passes through.
constexpr bool HOLDS_LEFT = sizeof(Quad) >= 4 * sizeof(float);
// Floats of a row that one turn of the loop takes. With more, gcc spills the tile; with fewer,
// the loop's own instructions show.
constexpr Size TURN = HOLDS_LEFT ? 4 : LANES == 16 ? 2 : LANES;

template <class Engine>
__attribute__((noinline)) void multiply_real_tile(const float *left, const Vec *right, Size blocks,
                                                  float *out, Size pitch, bool add,
                                                  const Upcoming &next) {
    constexpr int SPAN = Engine::SPAN, HEIGHT = Engine::ROWS / SPAN, WIDTH = Engine::VECTORS * SPAN;
    // Read one by one: a wider load of what was just stored would wait for the last tile's stores.
    const char *next_left = next.left, *next_right = next.right;
    // gcc unrolls two turns whatever it is told, and then spills.
    const Size words = SPAN * LANES == 2 * TURN ? opaque(2 * TURN) : SPAN * LANES;
    Vec sums[HEIGHT][WIDTH] = {};
    UNROLL
    for (int i = 0; i < Engine::ROWS; i++) prefetch_vectors<Engine::VECTORS>(out + i * pitch);
    do {
        if constexpr (!HOLDS_LEFT) {
            prefetch_vectors<HEIGHT>(next_left);
            next_left += HEIGHT * sizeof(Vec);
        }
        KEEP_ROLLED
        for (Size word = 0; word < words; word += TURN, left += TURN) {
            prefetch(next_right);
            next_right += next.right_step;
            Quad factors[HEIGHT];
            UNROLL
            for (int i = 0; i < HEIGHT; i++) factors[i] = load_quad(left + i * SPAN * LANES);
            repeat<TURN / (SPAN * SPAN)>([&](auto lane) __attribute__((always_inline)) {
                UNROLL
                for (int n = 0; n < HEIGHT * WIDTH; n++) {
                    const int i = HOLDS_LEFT ? n % HEIGHT : n / WIDTH;
                    const int j = HOLDS_LEFT ? n / HEIGHT : n % WIDTH;
                    sums[i][j] =
                        Engine::template step<lane.VALUE>(right[j], factors[i], sums[i][j]);
                }
                right += WIDTH;
            });
        }
        left += (HEIGHT - 1) * SPAN * LANES;
    } while (--blocks);

    UNROLL
    for (int i = 0; i < Engine::ROWS; i++, out += pitch) {
        UNROLL
        for (int j = 0; j < Engine::VECTORS; j++) {
            const Vec *from = &sums[i / SPAN][j * SPAN];
            Vec v = from[0];
            if constexpr (SPAN == 2) v = i % 2 ? odds<2>(v, from[1]) : evens<2>(v, from[1]);
            write(out + j * LANES, add ? read<Vec>(out + j * LANES) + v : v);
        }
    }
}

// In each pass, a piece of a right panel stays in the L1 cache while the left panels stream past.
template <class Engine>
void multiply_panels(Panels left, Panels right, Size blocks, float *out, Size pitch) {
    constexpr Size COLS = Engine::VECTORS * LANES, PASS = L1_BYTES / 2 / (COLS * sizeof(Vec));
    constexpr Size LEFT_PASS = PASS * Engine::ROWS * sizeof(Vec),
                   RIGHT_PASS = PASS * COLS * sizeof(Vec);
    constexpr Size TURNS = PASS * Engine::SPAN * LANES / TURN;
    const Size step = min(ceil_div(RIGHT_PASS / TURNS, max(left.count, 1)), CACHE_LINE);
    for (Size done = 0; done < blocks;
         done += PASS, left.data += LEFT_PASS, right.data += RIGHT_PASS)
        for (Size j = 0; j < right.count; j++) {
            const bool ends_pass = j + 1 == right.count;
            const char *a = left.data, *b = right.data + j * right.stride;
            Upcoming next = {a, ends_pass ? right.data + RIGHT_PASS : b + right.stride, step};
            for (Size i = 0; i < left.count; i++, a += left.stride, next.right += TURNS * step) {
                next.left =
                    i + 1 < left.count ? a + left.stride : left.data + ends_pass * LEFT_PASS;
                multiply_real_tile<Engine>(
                    reinterpret_cast<const float *>(a), reinterpret_cast<const Vec *>(b),
                    min(PASS, blocks - done), out + i * Engine::ROWS * pitch + j * COLS, pitch,
                    done > 0, next);
            }
        }
}

template <class Engine>
constexpr RealGemm real_gemm() {
    constexpr Size RIGHT_ROWS = Engine::VECTORS * LANES;
    return {Engine::ROWS,      RIGHT_ROWS,         Engine::DEPTH,          sizeof(Vec),
            pack_left<Engine>, pack_right<Engine>, multiply_panels<Engine>};
}

}  // namespace
}  // namespace sipblas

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
        Vec low = load_clipped<Part>(row, start, k);
        Vec high = load_clipped<Part>(row, start + LANES, k);
        return Vec(bfloat16_bits(evens(low, high)) | bfloat16_bits(odds(low, high)) << 16);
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
void pack_left(Rows from, Size rows, Size k, Panels to) {
    constexpr int ROWS = Engine::ROWS, SPAN = Engine::SPAN;
    with_part(from.format, [=](auto part) {
        for (Size row = 0; row < to.count * ROWS; row += SPAN) {
            Vec *next = reinterpret_cast<Vec *>(to.data + row / ROWS * to.stride) + row % ROWS;
            for (Size start = 0; start < k; start += Engine::DEPTH, next += ROWS)
                load_interleaved<Engine, decltype(part), SPAN>(next, from, row, rows, start, k);
        }
    });
}

template <class Engine>
void pack_right(Rows from, Size rows, Size k, Panels to) {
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

template <class Engine>
__attribute__((noinline)) void multiply_real_tile(const float *left, const Vec *right, Size blocks,
                                                  float *out, Size pitch, bool add) {
    constexpr int ROWS = Engine::ROWS, VECTORS = Engine::VECTORS;
    Vec sums[ROWS][VECTORS] = {};
    do {
        UNROLL
        for (int quad = 0; quad < LANES; quad += 4) {
            Quad factors[ROWS];
            UNROLL
            for (int i = 0; i < ROWS; i++) factors[i] = load_quad(left + i * LANES + quad);
            repeat<4>([&](auto lane) __attribute__((always_inline)) {
                UNROLL
                for (int i = 0; i < ROWS; i++) {
                    UNROLL
                    for (int j = 0; j < VECTORS; j++) {
                        sums[i][j] =
                            Engine::template step<lane.VALUE>(right[j], factors[i], sums[i][j]);
                    }
                }
                right += VECTORS;
            });
        }
        left += ROWS * LANES;
    } while (--blocks);

    UNROLL
    for (int i = 0; i < ROWS; i++, out += pitch) {
        UNROLL
        for (int j = 0; j < VECTORS; j++) {
            write(out + j * LANES, add ? read<Vec>(out + j * LANES) + sums[i][j] : sums[i][j]);
        }
    }
}

// A right panel stays in the L1 cache while the narrower left panels stream past it.
template <class Engine>
void multiply_panels(Panels left, Panels right, Size blocks, float *out, Size pitch, bool add) {
    for (Size j = 0; j < right.count; j++)
        for (Size i = 0; i < left.count; i++)
            multiply_real_tile<Engine>(
                reinterpret_cast<const float *>(left.data + i * left.stride),
                reinterpret_cast<const Vec *>(right.data + j * right.stride), blocks,
                out + i * Engine::ROWS * pitch + j * Engine::VECTORS * LANES, pitch, add);
}

template <class Engine>
constexpr RealGemm real_gemm() {
    return {Engine::ROWS,      Engine::VECTORS * LANES, Engine::DEPTH,          sizeof(Vec),
            pack_left<Engine>, pack_right<Engine>,      multiply_panels<Engine>};
}

}  // namespace
}  // namespace sipblas

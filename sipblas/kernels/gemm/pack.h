// Packs the rows of a real matrix into an engine's panels.
//
// Left panels keep each block of a row whole, so packing them needs no shuffle and each by-lane
// load serves four steps. Right panels are transposed, to give a vector of rows for each step.
// An engine of outer products wants both sides so, and says LEFT_BY_STEPS.
#pragma once

#include "../common/formats.h"
#include "table.h"

namespace sipblas {
namespace {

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
void pack_right(const Rows &from, Size rows, Size k, const Panels &to) {
    constexpr int N = LANES / Engine::SPAN, WIDTH = Engine::VECTORS * Engine::SPAN;
    with_part(from.format, [=](auto part) {
        for (Size column = 0; column < to.count * WIDTH; column++) {
            Vec *next = reinterpret_cast<Vec *>(to.data + column / WIDTH * to.stride);
            for (Size start = 0; start < k; start += Engine::KR, next += N * WIDTH) {
                Vec v[N];
                load_interleaved<Engine, decltype(part), N>(v, from, column * N, rows, start, k);
                UNROLL
                for (int i = 0; i < N; i++) next[i * WIDTH + column % WIDTH] = v[i];
            }
        }
    });
}

template <class Engine>
void pack_left(const Rows &from, Size rows, Size k, const Panels &to) {
    constexpr int MR = Engine::MR, SPAN = Engine::SPAN;
    if (Engine::LEFT_BY_STEPS) return pack_right<Engine>(from, rows, k, to);
    with_part(from.format, [=](auto part) {
        Size row = 0;
        // Whole panels of whole blocks need no checks, which would cost more than a short row.
        for (char *panel = to.data; k % Engine::KR == 0 && row + MR <= rows;
             row += MR, panel += to.stride) {
            Vec *next = reinterpret_cast<Vec *>(panel);
            for (Size start = 0; start < k; start += Engine::KR) {
                Rows block = from;
                block.data += row * from.stride + start * part.BYTES;
                UNROLL
                for (int i = 0; i < MR; i += SPAN, next += SPAN)
                    load_interleaved<Engine, decltype(part), SPAN>(next, block, i, MR, 0,
                                                                   Engine::KR);
            }
        }
        for (; row < to.count * MR; row += SPAN) {
            Vec *next = reinterpret_cast<Vec *>(to.data + row / MR * to.stride) + row % MR;
            for (Size start = 0; start < k; start += Engine::KR, next += MR)
                load_interleaved<Engine, decltype(part), SPAN>(next, from, row, rows, start, k);
        }
    });
}

// Packs a transpose: `from` has `rows` floats for each step of k, and steps are `pitch` apart.
template <class Engine, int Height, bool BySteps>
void pack_transposed(const float *from, Size pitch, Size rows, Size k, const Panels &to) {
    static_assert(Engine::SPAN == 1);
    auto place = [&](Size row, Size start) {
        return reinterpret_cast<Vec *>(to.data + row / Height * to.stride) +
               start / Engine::KR * Height;
    };
    for (Size row = 0; row < to.count * Height; row += LANES)
        for (Size start = 0; start < k; start += Engine::KR) {
            Vec v[LANES] = {};
            auto load = [&](Size steps, Size width) __attribute__((always_inline)) {
                UNROLL
                for (int i = 0; i < LANES; i++) {
                    v[i] = Engine::word_of(i, [&](Size step) __attribute__((always_inline)) {
                        if (step >= steps) return Vec{};
                        return load_floats(from + (start + step) * pitch + row, width);
                    });
                }
            };
            if (start + Engine::KR <= k && row + LANES <= rows)
                load(Engine::KR, LANES);
            else if (row < rows)
                load(k - start, min(rows - row, LANES));
            if constexpr (!BySteps) interleave<LANES>(v);
            UNROLL
            for (int i = 0; i < LANES; i++) {
                if constexpr (BySteps)
                    place(row, start)[(i * Height + row % Height) / LANES] = v[i];
                else if (row + i < to.count * Height)
                    place(row + i, start)[(row + i) % Height] = v[i];
            }
        }
}

}  // namespace
}  // namespace sipblas

// Transpositions among vectors.
#pragma once

#include "vector.h"

namespace sipblas {
namespace {

// Where crossing the middle of a vector is dear, each half is shuffled alone, and halves change
// places only once.
#ifdef SIPBLAS_SEPARATE_HALVES
constexpr int SECTION = LANES / 2;
#else
constexpr int SECTION = LANES;
#endif

// Applies Pick, which is made for vectors of one section, to each section.
template <int Width, int (*Pick)(int)>
constexpr int section_lane(int i) {
    constexpr int SIZE = SECTION / Width;
    const int lane = Pick(i % SIZE);
    return lane / SIZE * (LANES / Width) + i / SIZE * SIZE + lane % SIZE;
}
template <int Width, int (*Pick)(int)>
INLINE Vec shuffle_sections(Vec a, Vec b) {
    return shuffle_groups<Width, section_lane<Width, Pick>>(a, b);
}

template <int High>
constexpr int half_lane(int i) {
    return i / PAIRS * LANES + High * PAIRS + i % PAIRS;
}

// Turns field f of every record, in v[f], into records of N fields one after another.
// A field is Width lanes wide. With N * Width == LANES this is a transposition.
template <int N, int Width = 1>
INLINE void interleave(Vec *v) {
    constexpr int FIELDS = SECTION / Width, M = SECTION == LANES ? N : min(N, FIELDS);
    Vec next[N];
    UNROLL
    for (int stage = 1; stage < M; stage *= 2) {
        UNROLL
        for (int i = 0; i < N; i += 2) {
            const Vec *from = v + i / M * M + i % M / 2;
            next[i] = shuffle_sections<Width, zip_lane<FIELDS, 0>>(from[0], from[M / 2]);
            next[i + 1] =
                shuffle_sections<Width, zip_lane<FIELDS, FIELDS / 2>>(from[0], from[M / 2]);
        }
        UNROLL
        for (int i = 0; i < N; i++) v[i] = next[i];
    }
    if constexpr (SECTION < LANES && N > 1) {
        UNROLL
        for (int i = 0; i < N / 2; i++) {
            const Vec a = v[M == N ? 2 * i : i], b = v[M == N ? 2 * i + 1 : i + M];
            next[i] = shuffle<half_lane<0>>(a, b), next[i + N / 2] = shuffle<half_lane<1>>(a, b);
        }
        UNROLL
        for (int i = 0; i < N; i++) v[i] = next[i];
    }
}

template <int N>
INLINE void deinterleave(Vec *v) {
    if constexpr (N == LANES) return interleave<N>(v);
    Vec next[N];
    if constexpr (SECTION < LANES) {
        UNROLL
        for (int i = 0; i < N / 2; i++) {
            next[2 * i] = shuffle<half_lane<0>>(v[i], v[i + N / 2]);
            next[2 * i + 1] = shuffle<half_lane<1>>(v[i], v[i + N / 2]);
        }
        UNROLL
        for (int i = 0; i < N; i++) v[i] = next[i];
    }
    UNROLL
    for (int stage = 1; stage < N; stage *= 2) {
        UNROLL
        for (int i = 0; i < N / 2; i++) {
            next[i] = shuffle_sections<1, unzip_lane<0>>(v[2 * i], v[2 * i + 1]);
            next[i + N / 2] = shuffle_sections<1, unzip_lane<1>>(v[2 * i], v[2 * i + 1]);
        }
        UNROLL
        for (int i = 0; i < N; i++) v[i] = next[i];
    }
}

}  // namespace
}  // namespace sipblas

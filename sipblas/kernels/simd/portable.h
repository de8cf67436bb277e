// Parts of the vocabulary for 128-bit instruction sets that have no masked loads and stores.
#pragma once

namespace sipblas {
namespace {

// Tests choose more, to run on any CPU the code of an engine that needs wide vectors.
#ifndef SIPBLAS_PORTABLE_LANES
#define SIPBLAS_PORTABLE_LANES 4
#endif
constexpr int LANES = SIPBLAS_PORTABLE_LANES;
using Vec = float __attribute__((vector_size(4 * LANES)));
using Words = uint32_t __attribute__((vector_size(4 * LANES)));
using Shorts = uint16_t __attribute__((vector_size(2 * LANES)));

template <class Vector, class Lane>
INLINE Vector load_first(const void *from, Size n) {
    if (n == LANES) return read<Vector>(from);
    Vector v = {};
    UNROLL
    for (int i = 0; i < LANES - 1; i++) {
        if (i < n) v[i] = read<Lane>(static_cast<const char *>(from) + i * sizeof(Lane));
    }
    return v;
}

template <class Vector, class Lane>
INLINE void store_first(void *to, Vector v, Size n) {
    if (n == LANES) return write(to, v);
    UNROLL
    for (int i = 0; i < LANES - 1; i++) {
        if (i < n) write<Lane>(static_cast<char *>(to) + i * sizeof(Lane), v[i]);
    }
}

INLINE Vec load_floats(const void *from, Size n) { return load_first<Vec, float>(from, n); }
INLINE void store_floats(void *to, Vec v, Size n) { store_first<Vec, float>(to, v, n); }
INLINE Shorts load_shorts(const void *from) { return read<Shorts>(from); }
INLINE Shorts load_shorts(const void *from, Size n) {
    return load_first<Shorts, uint16_t>(from, n);
}
INLINE void store_shorts(void *to, Shorts v) { write(to, v); }
INLINE void store_shorts(void *to, Shorts v, Size n) { store_first<Shorts, uint16_t>(to, v, n); }

// Arm cores notice a run of whole-line stores by themselves.
INLINE void stream(void *to, Vec v) { write(to, v); }
INLINE void stream(void *to, Shorts v) { write(to, v); }
INLINE void stream_fence() {}

INLINE Vec splat_pair(const void *from) {
    using Pairs = uint64_t __attribute__((vector_size(sizeof(Vec))));
    return Vec(Pairs{} + read<uint64_t>(from));
}

}  // namespace
}  // namespace sipblas

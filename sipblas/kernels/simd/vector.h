// The vector vocabulary. An instruction set's header supplies:
//
//   LANES, Vec, Words, Shorts   floats, 32-bit and 16-bit integers, LANES of each
//   load_floats, store_floats   the first n lanes only; the others load as 0
//   load_shorts, store_shorts   all lanes, or the first n
//   stream, stream_fence        aligned stores that bypass the caches
//   extend, truncate            between Shorts and Words
//   from_half, to_half          between float16 bits and floats, rounding to nearest even
//   fma, square_root            a * b + c; rounded correctly
//   splat_pair                  one complex number in every pair of lanes
//   Quad, load_quad, fma_lane   four floats, and a multiply-add by one of them
//   COMPLEX_*, REAL_*           tile sizes that fit its registers
//
// It may add all_of, complex_fma, bfloat16_dot with normal_to_bfloat16, bfloat16_dot_lane with
// bfloat16_factors, bfloat16_mmla, bfloat16_pairs, extend_bytes, load_duplicating, negated_fma,
// subtract_add or transpose_shorts, and say so with a macro.
// With SIPBLAS_SEPARATE_HALVES, shuffles across the middle of a vector are avoided.
// SIPBLAS_STRONG_PREFETCHER is for cores that follow runs unaided and await many lines at once.
//
// Arithmetic, comparisons and shuffles are the compiler's generic vector operations.
// Everything has internal linkage, so that the linker cannot mix code from two tiers.
#pragma once

#include <stdint.h>
#include <string.h>

#include "../common/types.h"

// Tiles stay in registers only if their loops are inlined and unrolled. With the sanitizers'
// checks or without the optimiser, that takes long to compile.
#if defined(__SANITIZE_ADDRESS__) || !defined(__OPTIMIZE__)
#define INLINE inline
#define UNROLL
#else
#define INLINE inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 32")
#endif
#define KEEP_ROLLED _Pragma("GCC unroll 1")

// Ends a translation unit. The table is a constant, so no code of a tier runs until the CPU is
// known to have it.
#define SIPBLAS_EXPORT(table) extern const void *const SIPBLAS_TABLE = &table

namespace sipblas {
namespace {

// With memcpy, gcc would keep arrays of vectors on the stack.
template <class T>
struct __attribute__((packed, may_alias)) Unaligned {
    T value;
};

template <class T>
INLINE T read(const void *from) {
    return static_cast<const Unaligned<T> *>(from)->value;
}

template <class T>
INLINE void write(void *to, T value) {
    static_cast<Unaligned<T> *>(to)->value = value;
}

// Hides how a pointer or an offset moves, or gcc derives a register for each address from it.
template <class T>
INLINE T opaque(T value) {
    asm("" : "+r"(value));
    return value;
}

constexpr Size min(Size a, Size b) { return a < b ? a : b; }
constexpr Size max(Size a, Size b) { return a > b ? a : b; }
constexpr Size ceil_div(Size a, Size b) { return (a + b - 1) / b; }
constexpr Size round_up(Size a, Size b) { return ceil_div(a, b) * b; }

// Has a value computed for the sake of the floating-point flags that it sets.
template <class T>
INLINE void compute_for_flags(T value) {
    [[maybe_unused]] volatile T sink = value;
}

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <int N>
struct Constant {
    static constexpr int VALUE = N;
};

// Calls body(Constant<0>) to body(Constant<N - 1>), for instructions that encode an index.
template <int N, class Body>
INLINE void repeat(Body body) {
    if constexpr (N > 0) {
        repeat<N - 1>(body);
        body(Constant<N - 1>{});
    }
}

}  // namespace
}  // namespace sipblas

#include SIPBLAS_SIMD_HEADER

namespace sipblas {
namespace {

constexpr int PAIRS = LANES / 2;  // complex numbers in a vector
constexpr Size CACHE_LINE = 64;

// Lane i of the result is lane Pick(i) of a followed by b.
template <int (*Pick)(int), int... Lane, class Vector>
INLINE Vector shuffle(Vector a, Vector b) {
    if constexpr (sizeof...(Lane) < sizeof(a) / sizeof(a[0])) {
        return shuffle<Pick, Lane..., sizeof...(Lane)>(a, b);
    } else {
#ifdef __clang__
        return __builtin_shufflevector(a, b, Pick(Lane)...);
#else
        return __builtin_shuffle(a, b, decltype(a < b){Pick(Lane)...});
#endif
    }
}

// Moves whole pairs if Width is 2. Only in this form does gcc find SVE's instructions for that.
template <int Width, int (*Pick)(int)>
INLINE Vec shuffle_groups(Vec a, Vec b) {
    using Pairs = double __attribute__((vector_size(sizeof(Vec))));
    static_assert(Width <= 2);
    if constexpr (Width == 2)
        return Vec(shuffle<Pick>(Pairs(a), Pairs(b)));
    else
        return shuffle<Pick>(a, b);
}

template <int Groups, int Start>
constexpr int zip_lane(int i) {
    return Start + i / 2 + i % 2 * Groups;
}
template <int Odd>
constexpr int unzip_lane(int i) {
    return 2 * i + Odd;
}
template <int Distance>
constexpr int partner_lane(int i) {
    return i ^ Distance;
}
template <int Part>
constexpr int part_lane(int i) {
    return i / 2 * 2 + Part;
}
constexpr int first_pair_lane(int i) { return i % 2; }

// These four move groups of Width lanes.
template <int Width = 1>
INLINE Vec zip_low(Vec a, Vec b) {
    return shuffle_groups<Width, zip_lane<LANES / Width, 0>>(a, b);
}
template <int Width = 1>
INLINE Vec zip_high(Vec a, Vec b) {
    return shuffle_groups<Width, zip_lane<LANES / Width, PAIRS / Width>>(a, b);
}
template <int Width = 1>
INLINE Vec evens(Vec a, Vec b) {
    return shuffle_groups<Width, unzip_lane<0>>(a, b);
}
template <int Width = 1>
INLINE Vec odds(Vec a, Vec b) {
    return shuffle_groups<Width, unzip_lane<1>>(a, b);
}

INLINE Vec swap_parts(Vec v) { return shuffle<partner_lane<1>>(v, v); }
INLINE Vec real_parts(Vec v) { return shuffle<part_lane<0>>(v, v); }
INLINE Vec imag_parts(Vec v) { return shuffle<part_lane<1>>(v, v); }
INLINE Vec first_pair(Vec v) { return shuffle<first_pair_lane>(v, v); }

// Subtracting zero keeps the sign of a zero, and compiles to a plain broadcast.
INLINE Vec splat(float x) { return x - Vec{}; }
INLINE Vec flip_signs(Vec v, Vec signs) { return Vec(Words(v) ^ Words(signs)); }
INLINE Vec real_signs() { return zip_low(splat(-0.0f), Vec{}); }
INLINE Vec imag_signs() { return zip_low(Vec{}, splat(-0.0f)); }
INLINE Vec conjugating(bool conj) { return conj ? imag_signs() : Vec{}; }

// c - a * b. On x86, gcc would spend an instruction on the sign.
#ifndef SIPBLAS_NEGATED_FMA
INLINE Vec negated_fma(Vec a, Vec b, Vec c) { return fma(-a, b, c); }
#endif

// Loads an operand once, where gcc would load it again for every multiply-add.
INLINE Vec held(Vec v) {
#ifdef __AVX2__
    asm("" : "+v"(v));
#endif
    return v;
}

using Mask = decltype(Vec{} < Vec{});

INLINE Vec absolute(Vec v) { return Vec(Words(v) & 0x7fffffff); }

// The sum of all lanes, in every lane; or with Nearest = 2, of all pairs in every pair.
template <int Distance = LANES / 2, int Nearest = 1>
INLINE Vec sum_lanes(Vec v) {
    v += shuffle<partner_lane<Distance>>(v, v);
    if constexpr (Distance > Nearest) return sum_lanes<Distance / 2, Nearest>(v);
    return v;
}

#ifndef SIPBLAS_ALL_OF
INLINE bool all_of(Mask mask) { return sum_lanes(mask ? Vec{} : splat(1))[0] == 0; }
#endif

// Calls body(start, count) for each vector of n elements, of which Step fill one.
template <int Step = LANES, class Body>
INLINE void for_each_vector(Size n, Body body) {
    Size i = 0;
    for (; i + Step <= n; i += Step) body(i, Step);
    if (i < n) body(i, n - i);
}

#ifdef SIPBLAS_STRONG_PREFETCHER
constexpr bool STRONG_PREFETCHER = true;
#else
constexpr bool STRONG_PREFETCHER = false;
#endif

enum Cache { L1_CACHE = 3, L2_CACHE = 2 };

// This adds integers, because the address may lie past the end of an array.
template <Cache Into = L2_CACHE, class Address>
INLINE void prefetch(Address address, Size offset = 0) {
    __builtin_prefetch(reinterpret_cast<const void *>(uintptr_t(address) + offset), 0, Into);
}

}  // namespace
}  // namespace sipblas

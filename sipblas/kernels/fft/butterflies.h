// The passes of a transform in each lane. With the parts apart, no butterfly needs a shuffle.
#pragma once

#include "../common/complex.h"
#include "../common/lookahead.h"
#include "table.h"

namespace sipblas {
namespace {

INLINE Planar operator+(const Planar &a, const Planar &b) { return {a.re + b.re, a.im + b.im}; }
INLINE Planar operator-(const Planar &a, const Planar &b) { return {a.re - b.re, a.im - b.im}; }
INLINE Planar operator*(const Planar &a, const Planar &b) {
    return {negated_fma(a.im, b.im, a.re * b.re), fma(a.re, b.im, a.im * b.re)};
}
// a + i b and a - i b.
INLINE Planar plus_i(const Planar &a, const Planar &b) { return {a.re - b.im, a.im + b.re}; }
INLINE Planar minus_i(const Planar &a, const Planar &b) { return {a.re + b.im, a.im - b.re}; }

INLINE Planar splat_number(const float *table, Size index) {
    return {splat(table[2 * index]), splat(table[2 * index + 1])};
}

// A butterfly takes all its points, and then calls emit(k, value) for each frequency k.
template <class Emit>
INLINE void butterfly4(const Planar &a, const Planar &b, const Planar &c, const Planar &d,
                       Emit emit) {
    const Planar sum = a + c, difference = a - c, odd_sum = b + d, odd_difference = b - d;
    emit(0, sum + odd_sum), emit(2, sum - odd_sum);
    emit(1, minus_i(difference, odd_difference)), emit(3, plus_i(difference, odd_difference));
}

// Radix = Rows * 4 points take butterflies of Rows points, twiddles, and butterflies of 4.
template <int Radix, class Take, class Emit>
INLINE void even_butterfly(Take take, const float *roots, Emit emit) {
    if constexpr (Radix == 2) {
        const Planar a = take(0), b = take(1);
        emit(0, a + b), emit(1, a - b);
    } else {
        constexpr int ROWS = Radix / 4;
        Planar v[ROWS][4];
        UNROLL
        for (int j = 0; j < 4; j++) {
            auto keep = [&](int k, const Planar &z) __attribute__((always_inline)) {
                if (j * k == 0)
                    v[k][j] = z;
                else if (j * k == ROWS)
                    v[k][j] = {z.im, -z.re};
                else
                    v[k][j] = z * splat_number(roots, j * k);
            };
            if constexpr (ROWS == 1)
                keep(0, take(j));
            else
                even_butterfly<ROWS>([&](int i)
                                         __attribute__((always_inline)) { return take(j + 4 * i); },
                                     roots, keep);
        }
        UNROLL
        for (int k = 0; k < ROWS; k++)
            butterfly4(v[k][0], v[k][1], v[k][2], v[k][3],
                       [&](int i, const Planar &z)
                           __attribute__((always_inline)) { emit(k + ROWS * i, z); });
    }
}

// Calls body(1) to body(half), unrolled if the radix is a constant.
template <int Radix, class Body>
INLINE void for_each_pair(int half, Body body) {
    if constexpr (Radix) {
        UNROLL
        for (int j = 1; j <= Radix / 2; j++) body(j);
    } else {
        KEEP_ROLLED
        for (int j = 1; j <= half; j++) body(j);
    }
}

// Points j and radix - j meet conjugate roots, which halves the products. Radix 0 stands for any.
template <int Radix, class Take, class Emit>
INLINE void odd_butterfly(int radix, Take take, const float *roots, Emit emit) {
    constexpr int ROOM = (Radix ? Radix : fft::LARGEST_RADIX) / 2 + 1;
    Planar sums[ROOM], differences[ROOM];
    const Planar first = take(0);
    Planar total = first;
    for_each_pair<Radix>(radix / 2, [&](int j) __attribute__((always_inline)) {
        const Planar a = take(j), b = take(radix - j);
        sums[j] = a + b, differences[j] = a - b, total = total + sums[j];
    });
    emit(0, total);
    for_each_pair<Radix>(radix / 2, [&](int k) __attribute__((always_inline)) {
        Planar even = first, odd = {Vec{}, Vec{}};
        int turn = 0;
        for_each_pair<Radix>(radix / 2, [&](int j) __attribute__((always_inline)) {
            turn += turn + k < radix ? k : k - radix;
            const Planar root = splat_number(roots, turn);
            even = {fma(sums[j].re, root.re, even.re), fma(sums[j].im, root.re, even.im)};
            odd = {fma(differences[j].re, root.im, odd.re),
                   fma(differences[j].im, root.im, odd.im)};
        });
        emit(k, plus_i(even, odd)), emit(radix - k, minus_i(even, odd));
    });
}

// A decimation in frequency has its twiddles after the butterflies, and leaves the frequencies at
// the indices in `order`. A decimation in time is its transpose, and starts from there.
enum Twiddles { NONE, AFTER, BEFORE };

// A pass takes `points` in blocks of radix * m. Only that where m is 1 has no twiddles.
template <int Radix, Twiddles When>
__attribute__((noinline)) void run_pass(const fft::Pass &pass, Planar *data, Size points, Size m,
                                        Stretches &shared) {
    const int radix = Radix ? Radix : pass.radix;
    const float *roots = pass.roots;
    if (When == NONE) m = 1;
    Stretches ahead = shared;
    for (const Planar *end = data + points; data < end; data += radix * m) {
        const float *twiddles = pass.twiddles;
        for (Planar *x = data; x < data + m; x++, twiddles += 2 * (radix - 1)) {
            auto take = [&](int j) __attribute__((always_inline)) {
                return When == BEFORE && j ? x[j * m] * splat_number(twiddles, j - 1) : x[j * m];
            };
            auto emit = [&](int k, const Planar &z) __attribute__((always_inline)) {
                x[k * m] = When == AFTER && k ? z * splat_number(twiddles, k - 1) : z;
            };
            if constexpr (Radix && Radix % 2 == 0)
                even_butterfly<Radix>(take, roots, emit);
            else
                odd_butterfly<Radix>(radix, take, roots, emit);
            ahead.catch_up_with(radix);
        }
    }
    shared = ahead;
}

template <Twiddles When, int Radix = 0, int... Others>
INLINE void run_pass_of(const fft::Pass &pass, Planar *data, Size points, Size m,
                        Stretches &ahead) {
    if constexpr (Radix)
        if (pass.radix != Radix) return run_pass_of<When, Others...>(pass, data, points, m, ahead);
    if constexpr (Radix != 16)
        if (m > 1) return run_pass<Radix, When>(pass, data, points, m, ahead);
    run_pass<Radix, NONE>(pass, data, points, m, ahead);
}

// Passes from `first` on, over `points` in blocks of `size`. Depth first until they fit the L1
// cache.
template <Twiddles When>
void run_passes(const fft::Passes &passes, Planar *data, Stretches &ahead, Size first, Size points,
                Size size) {
    constexpr Size CACHED_POINTS = 16384 / sizeof(Planar);
    const fft::Pass &pass = passes.each[first];
    const Size m = uint32_t(size) / uint32_t(pass.radix),
               part = points > CACHED_POINTS ? m : points;
    auto run = [&] {
        run_pass_of<When, 16, 8, 4, 2, 3, 5, 7, 11, 13>(pass, data, points, m, ahead);
    };
    if (When == AFTER) run();
    for (Size start = 0; m > 1 && start < points; start += part)
        run_passes<When>(passes, data + start, ahead, first + 1, part, m);
    if (When == BEFORE) run();
}

template <Twiddles When>
INLINE void run_passes(const fft::Passes &passes, Planar *data, Stretches &ahead) {
    if (passes.count) run_passes<When>(passes, data, ahead, 0, passes.n, passes.n);
}

}  // namespace
}  // namespace sipblas

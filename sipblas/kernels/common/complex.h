// Complex arithmetic on vectors.
//
// A Sum holds interleaved numbers and a PlanarSum keeps their parts apart, but both add the same
// terms in the same order. A product therefore has the same bits whichever kernel computes it.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

template <class Vector>
struct PlanarOf {
    Vector re, im;

    PlanarOf() = default;
    INLINE PlanarOf(Vector real, Vector imag) : re(real), im(imag) {}
    // gcc's own copy goes by half vectors through the stack, and the next load stalls.
    INLINE PlanarOf(const PlanarOf &z) : re(z.re), im(z.im) {}
    INLINE PlanarOf &operator=(const PlanarOf &z) { return re = z.re, im = z.im, *this; }
};
using Planar = PlanarOf<Vec>;

#ifndef SIPBLAS_FACTOR_IN_REGISTER
// One complex number that multiplies whole vectors.
using Factor = const char *;

INLINE Factor load_factor(const char *from) { return from; }

template <int Part>
INLINE Vec fma_part(Vec a, Factor b, Vec c) {
    return fma(a, splat(read<float>(b + Part * sizeof(float))), c);
}
#endif

#ifndef SIPBLAS_SUBTRACT_ADD
// a - b in the real lanes, and a + b in the imaginary ones.
INLINE Vec subtract_add(Vec a, Vec b) { return a + flip_signs(b, real_signs()); }
#endif

#ifdef SIPBLAS_COMPLEX_FMA
// Starting from -0 keeps the sign of a zero product.
INLINE Vec complex_mul(Vec x, Vec y, bool conj = false) {
    return complex_fma(x, flip_signs(y, conjugating(conj)), splat(-0.0f));
}

// A vector of numbers, made ready to multiply several others.
struct Multiplicand {
    Vec numbers;
};

template <int (*Pick)(int)>
INLINE Multiplicand pick_multiplicand(Vec v) {
    return {shuffle<Pick>(v, v)};
}

struct Sum {
    Vec sum = {};

    INLINE void add(Factor a, Vec b) { sum = complex_fma(b, a, sum); }
    INLINE void add(Vec a, Multiplicand b) { sum = complex_fma(b.numbers, a, sum); }
    INLINE Vec total() const { return sum; }
};

struct PlanarSum {
    Planar sum = {};

    INLINE void add(Planar a, Planar b) {
        sum = {negated_fma(b.im, a.im, fma(b.re, a.re, sum.re)),
               fma(b.im, a.re, fma(b.re, a.im, sum.im))};
    }
    INLINE Planar total() const { return sum; }
};
#else
INLINE Vec complex_mul(Vec x, Vec y, bool conj = false) {
    const Vec signed_imag = flip_signs(imag_parts(y), conj ? imag_signs() : real_signs());
    return fma(x, real_parts(y), swap_parts(x) * signed_imag);
}

// A vector of numbers, made ready to multiply several others: each part fills both lanes.
struct Multiplicand {
    Vec re, im;
};

template <int (*Pick)(int), int Part>
constexpr int picked_part_lane(int i) {
    return Pick(part_lane<Part>(i));
}

template <int (*Pick)(int)>
INLINE Multiplicand pick_multiplicand(Vec v) {
    return {shuffle<picked_part_lane<Pick, 0> >(v, v), shuffle<picked_part_lane<Pick, 1> >(v, v)};
}

// Two accumulators keep every shuffle out of the inner loop. One Sum takes one kind of `add`.
struct Sum {
    Vec by_re = {}, by_im = {};

    INLINE void add(Factor a, Vec b) {
        by_re = fma_part<0>(b, a, by_re);
        by_im = fma_part<1>(b, a, by_im);
    }
    // The same four sums of products, with two of them in each other's place.
    INLINE void add(Vec a, Multiplicand b) {
        by_re = fma(a, b.re, by_re);
        by_im = fma(a, b.im, by_im);
    }
    INLINE Vec total() const { return subtract_add(by_re, swap_parts(by_im)); }
};

struct PlanarSum {
    Planar by_re = {}, by_im = {};

    INLINE void add(Planar a, Planar b) {
        by_re = {fma(a.re, b.re, by_re.re), fma(a.re, b.im, by_re.im)};
        by_im = {fma(a.im, b.re, by_im.re), fma(a.im, b.im, by_im.im)};
    }
    INLINE Planar total() const { return {by_re.re - by_im.im, by_re.im + by_im.re}; }
};
#endif

// A Sum of two accumulators, for only the last half of a vector's numbers. Both then fit one
// vector, and a term takes one multiply-add.
struct HalfSum {
    Vec by_re_and_im = {};

    static constexpr int spread_lane(int i) { return PAIRS + i % PAIRS / 2 * 2 + i / PAIRS; }
    static constexpr int by_re_lane(int i) { return i % PAIRS; }
    static constexpr int swapped_by_im_lane(int i) { return PAIRS + (i % PAIRS ^ 1); }

    // Each real part twice, and then each imaginary part twice.
    static INLINE Vec multiplicand(Vec v) { return shuffle<spread_lane>(v, v); }
    INLINE void add(Vec a, Vec b) { by_re_and_im = fma(a, b, by_re_and_im); }
    // The result fills both halves.
    INLINE Vec total() const {
        const Vec v = by_re_and_im;
        return subtract_add(shuffle<by_re_lane>(v, v), shuffle<swapped_by_im_lane>(v, v));
    }
};

INLINE bool equals(Scalar s, float real) { return s.re == real && s.im == 0; }

// A real factor scales each part alone, so that an infinity is not multiplied by zero.
INLINE Vec scale(Vec v, Scalar by) {
    return by.im == 0 ? v * by.re : complex_mul(v, splat_pair(&by));
}

}  // namespace
}  // namespace sipblas

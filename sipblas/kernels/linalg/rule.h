// The one rule for trouble.
//
// A solver scales a matrix by powers of two, factors it, and estimates rcond, the reciprocal of its
// condition number. If rcond is small or the numbers are out of range, the matrix is DOUBTFUL, and
// is solved again with more precision. If rcond is then down to the rounding errors, it is
// SINGULAR.
//
// Every test takes numbers or vectors of them, and NaN fails it.
#pragma once

#include "../simd/vector.h"
#include "table.h"

namespace sipblas {
namespace {

using namespace linalg;

// Float32 leaves a singular matrix an rcond of about 2**-24. The rest is a margin for the estimate.
constexpr float TRUSTED_RCOND = 0x1p-17f;

// The rounding errors of a Gram matrix's long sums add up, and lift its rcond with them.
INLINE float trusted_rcond(Size gram_depth) {
    return gram_depth <= 8 ? TRUSTED_RCOND : TRUSTED_RCOND * __builtin_sqrtf(gram_depth / 8.0f);
}

// The normal equations err about cond(a) times as much as LAPACK's least squares, so they serve as
// they are only up to this condition number of the Gram matrix, taken with a unit diagonal. It is
// less for longer sums. Past it they are made again, in a better basis or in double precision.
INLINE float most_gram_condition(Size gram_depth) {
    return gram_depth <= 32 ? 32 : 32 * __builtin_sqrtf(32.0f / gram_depth);
}

// It takes the estimate of blocked/lu.h, which is about sqrt(n) for the identity.
INLINE bool suits_normal_equations(double rcond, Size n, Size gram_depth) {
    return rcond * most_gram_condition(gram_depth) > __builtin_sqrt(n);
}

// Down to this rcond, the errors of a Gram matrix in double precision stay below a float's last
// bit, and its factor is good enough to give a better basis.
INLINE double trusted_rcond_in_double(Size gram_depth) {
    return trusted_rcond(gram_depth) * 0x1p-12;
}

// A positive reg ties the scales of the columns together: the errors of the normal equations then
// grow by the ratio of the largest column to the smallest, and rcond must be that much larger.
// Where a separate product makes the Gram matrix, this ratio is the most that is trusted.
constexpr float MOST_IMBALANCE = 0x1p8f;

// In double precision, elimination adds up about n rounding errors of random sign.
INLINE bool is_singular(double rcond, Size n) { return !(rcond > 0x1p-50 * __builtin_sqrt(n)); }

// Ridge regression takes what is left of an element for zero, if elimination has cancelled all but
// this much of it. Otherwise the rounding errors of dependent columns would outweigh a small reg.
// Those errors grow with the steps taken. A larger share would drop digits that are real.
INLINE double negligible_after(Size steps) { return 0x1p-48 * __builtin_sqrt(steps); }

// A vector's phase is taken from its first element whose square exceeds this. The phase of a
// smaller one would be mostly rounding.
constexpr float LEAST_PHASE_SQUARE = 0x1p-20f;

// Whether a column of this size keeps all its digits in float32, through sums and through products
// of three. A column of zeros is in range as well.
template <class Sizes>
INLINE auto is_in_range_for_sums(Sizes size) {
    return (size > 0x1p-96f) & (size < 0x1p127f);
}
template <class Sizes>
INLINE auto is_in_range_for_products(Sizes size) {
    return (size > 0x1p-32f) & (size < 0x1p32f);
}
template <class Squares>
INLINE auto is_square_in_range(Squares square) {
    return (square > 0x1p-64f) & (square < 0x1p64f);
}

// Sizes as integers are in the same order, with NaN last.
INLINE Words larger(Words a, Words b) { return a > b ? a : b; }

// The power of two that brings a size into [1, 2), or 0 or infinity if there is none.
INLINE Vec scale_for(Words size) { return Vec(0x7f000000 - (size & 0x7f800000)); }

// This one takes any size: a subnormal one stays below 1, and the largest come to less than 4.
INLINE Vec finite_scale_for(Words size) {
    size = larger(size, Words{} + 0x00800000);
    return scale_for(size > 0x7e800000 ? Words{} + 0x7e800000 : size);
}
INLINE Mask is_finite(Words size) { return size < 0x7f800000; }

// Estimates of rcond solve for one more right-hand side, in no relation to any matrix. Its parts
// are hashed, between -1 and 1: in a regular sequence, sums of some elements equal others, as the
// rows of a singular matrix do.
constexpr float probe_part(Size i) {
    uint32_t bits = i + 1;
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 15) * 0x9e3779b9;
    return int32_t(bits) * 0x1p-31f;
}
constexpr Scalar probe_element(Size i) { return {probe_part(2 * i), probe_part(2 * i + 1)}; }

// Returns the probe's size.
INLINE float make_probe(Scalar *probe, Size n) {
    float size = 0;
    for (Size i = 0; i < n; i++) {
        probe[i] = probe_element(i);
        size += __builtin_fabsf(probe[i].re) + __builtin_fabsf(probe[i].im);
    }
    return size;
}

// It judges a float32 solver. `growth` is |a| |x| / |b| for the probe or the identity, and
// `inverse_pivot` the largest ratio of a column's size to its pivot. Each bounds the condition
// number from below, and a matrix that hides from one by chance shows in the other.
INLINE Mask is_trusted(Vec growth, Vec inverse_pivot, float least_rcond) {
    return (growth * least_rcond <= 1) & (inverse_pivot * least_rcond <= 1);
}

}  // namespace
}  // namespace sipblas

// Scaling of one matrix by powers of two. The scales are kept as exponents, so none can overflow.
#pragma once

#include "dense.h"

namespace sipblas::blocked {
namespace {

// Scales that differ by less than this, in exponents, leave room for the digits even when squared.
template <class T>
constexpr int SPREAD = MAX_EXPONENT<T> * 3 / 8;

INLINE Range range_of(const int *exponents, Size count) {
    Range range;
    for (Size i = 0; i < count; i++) range.add(exponents[i]);
    return range;
}

// Finds the largest exponent in each row, and returns their range.
template <class T>
INLINE Range measure_rows(Dense<T> a, int *exponents, Multiplier &multiplier) {
    for (Size i = 0; i < a.rows; i++) exponents[i] = ZERO_EXPONENT;
    for (Size j = 0; j < a.cols && multiplier.allows(a.rows); j++)
        for (Size i = 0; i < a.rows; i++) exponents[i] = max(exponents[i], exponent_of(a(i, j)));
    return range_of(exponents, a.rows);
}

// Divides each row by 2**shifts[i], if there are any, and each column by what brings it to
// about 1 or by 2**least, if that is more. Returns the exponent of the smallest column after.
template <class T>
INLINE int scale_columns(Dense<T> a, const int *shifts, int *exponents, Multiplier &multiplier,
                         int least = ZERO_EXPONENT) {
    int smallest = 0;
    for (Size j = 0; j < a.cols && multiplier.allows(a.rows); j++) {
        int own = 2 * ZERO_EXPONENT;
        T size = 0;
        for (Size i = 0; i < a.rows && !shifts; i++) {
            const T re = absolute(a(i, j).re), im = absolute(a(i, j).im), part = re > im ? re : im;
            size = part > size ? part : size;
        }
        if (!shifts) own = exponent_of(Number<T>{size, 0});
        for (Size i = 0; i < a.rows && shifts; i++)
            own = max(own, exponent_of(a(i, j)) - shifts[i]);
        const bool is_zero = own < ZERO_EXPONENT / 2, is_finite = own < INFINITE_EXPONENT / 2;
        const int exponent = max(own, least);
        exponents[j] = is_finite && exponent > ZERO_EXPONENT / 2 ? exponent : 0;
        if (is_zero) continue;
        smallest = is_finite ? min(smallest, own - exponent) : ZERO_EXPONENT;
        for (Size i = 0; i < a.rows; i++)
            a(i, j) = times_two_to(a(i, j), -exponents[j] - (shifts ? shifts[i] : 0));
    }
    return smallest;
}

// It does the same for b, where an element may matter however much smaller than the others it is.
// The largest goes as far above 1 as the smallest needs, but leaves room to grow.
template <class T>
void scale_right_sides(Dense<T> b, const int *shifts, int *exponents, Multiplier &multiplier) {
    for (Size j = 0; j < b.cols && multiplier.allows(b.rows); j++) {
        Range range;
        for (Size i = 0; i < b.rows; i++)
            if (b(i, j).size() != 0) range.add(exponent_of(b(i, j)) - (shifts ? shifts[i] : 0));
        const int lift = min(range.spread() / 2, MAX_EXPONENT<T> * 5 / 8);
        const bool is_plain = range.spread() >= 0 && range.most < INFINITE_EXPONENT / 2;
        exponents[j] = is_plain ? range.most - lift : 0;
        for (Size i = 0; i < b.rows; i++)
            b(i, j) = times_two_to(b(i, j), -exponents[j] - (shifts ? shifts[i] : 0));
    }
}

}  // namespace
}  // namespace sipblas::blocked

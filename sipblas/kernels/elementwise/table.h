// Operations on runs of complex numbers. out may be an input; `stream` writes it past the caches.
#pragma once

#include "../common/types.h"

namespace sipblas::elementwise {

constexpr Size MOST_SUMS = 1024;

// A sample is gain * x + offset, kept between low and high.
struct Converter {
    Scalar gain, offset;
    float low, high;
};

struct Table {
    // If all three have one format, x and y may have any step.
    void (*mul)(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream);
    // The same with one number of y for each row of n, all in one format. n is from 2 to 16.
    void (*mul_rows)(const Run *x, const Run *y, const Run *out, Size rows, Size n, bool conj);
    // The same for a tile of contiguous rows. All have one format, or out is COMPLEX64.
    void (*mul_tile)(const View *x, const View *y, const View *out, const Size *size, bool conj);
    // out = alpha * x + y. y may be null, and then x may hold any pairs.
    void (*axpy)(Scalar alpha, const Run *x, const Run *y, const Run *out, Size n, bool stream);
    // out is FLOAT32, or COMPLEX64 with the result in both parts.
    void (*abs2)(const Run *x, const Run *out, Size n);
    void (*angle)(const Run *x, const Run *out, Size n);
    // Complex64 out = x - offset[0] - offset[1], where x holds any pairs. It is read as adjacent.
    void (*centre)(const Scalar *offset, const Run *x, char *out, Size n);
    // out is COMPLEX64, COMPLEX32, or a format of signed integers, also for unsigned samples.
    void (*quantize)(const Converter *converter, const Run *x, const Run *out, Size n);
    // To each of at most MOST_SUMS pairs of doubles, adds terms of any readable format, or the
    // squares of their parts. In x, stride[1] leads to the next sum and stride[2] to the next term.
    void (*add_terms)(const View *x, Size sums, Size terms, bool squares, double *to);
    // Stores sums / divisor at any step, or in FLOAT32 the norms. It may change the sums.
    void (*store_sums)(double *sums, Size count, double divisor, const Run *out);
};

}  // namespace sipblas::elementwise

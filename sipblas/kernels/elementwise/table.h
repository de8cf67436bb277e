// Operations on runs of complex numbers. out may be an input; `stream` writes it past the caches.
#pragma once

#include "../common/types.h"

namespace sipblas::elementwise {

struct Table {
    // If all three have one format, x and y may have any step.
    void (*mul)(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream);
    // The same with one number of y for each row of n, all in one format. n is 2, 4, 8 or 16.
    void (*mul_rows)(const Run *x, const Run *y, const Run *out, Size rows, Size n, bool conj);
    // out = alpha * x + y. y has the format of out, or is null, and then x may hold any pairs.
    void (*axpy)(Scalar alpha, const Run *x, const Run *y, const Run *out, Size n, bool stream);
    // out is FLOAT32, or COMPLEX64 with the result in both parts.
    void (*abs2)(const Run *x, const Run *out, Size n);
};

}  // namespace sipblas::elementwise

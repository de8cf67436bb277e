// Changes of layout and type, which every family needs.
#pragma once

#include "types.h"

namespace sipblas::common {

struct Table {
    Size lanes;  // floats in a vector

    // Copies any readable format to COMPLEX64, or COMPLEX64 to any that is written.
    void (*copy)(const View *to, const View *from, const Size *size, bool conj);
    void (*widen)(const float *from, double *to, Size n);
    // Rounding `to_odd` keeps enough for a second rounding, to a half type, to be as good as one.
    void (*narrow)(const double *from, float *to, Size n, bool to_odd);
};

}  // namespace sipblas::common

// Products of small complex matrices, and of vectors.
#pragma once

#include "../common/types.h"

namespace sipblas {

// A longer sum is taken in pieces, which bounds the scratch and the rounding error.
constexpr Size LONGEST_SUM = 1024;

// From this side on, a product fills the tile of a matrix engine, and pays for packing words.
constexpr Size ENGINE_SIDE = 16;

// out = alpha * a @ b + beta * c for `count` matrices. c is not read when beta is zero.
// out may be c, and overlaps nothing else.
struct Product {
    View a, b, c, out;
    Size count, m, n, k;
    Scalar alpha, beta;
    bool conj_a, conj_b;
    // Dot products sum in another order, so the choice is made once for all tiles.
    bool by_dots;
    // So do the instructions for 16-bit floats. This is the half format of both factors if those
    // may be used, and else COMPLEX64.
    int word_format;
    Size l1_bytes;
};

// One row times a b whose rows are read where they lie. No cache has to hold such a b, and no
// more than NARROW_COLS of its columns are ever staged.
constexpr Size NARROW_COLS = 32;
static constexpr bool streams_rows(Size m, const View *b) {
    return m == 1 && is_complex(b->format) && b->stride[2] == element_bytes(b->format);
}

namespace products {

struct Table {
    Size (*gemm_scratch)(const Product *product);
    void (*gemm)(const Product *product, char *scratch);
    Size row_multiple;  // so many rows fill whole tiles
    // The four sums of x.re * y.re, x.im * y.im, x.re * y.im and x.im * y.re. No run repeats.
    void (*dot)(const Run *x, const Run *y, Size n, float *sums);
};

}  // namespace products
}  // namespace sipblas

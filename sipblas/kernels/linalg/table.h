// Batched inverse, solve and ridge regression.
#pragma once

#include "../common/types.h"

namespace sipblas {

// The methods round differently, so a call keeps to one.
enum Method {
    // Not a solver, but a step of ridge regression by separate products. `out` holds the dense
    // COMPLEX64 Gram matrices. It adds reg, and doubts what single precision cannot solve.
    REGULARIZE,
    LANES_SQUARE,  // one matrix in each vector lane
    LANES_RIDGE,   // the same, from the Gram matrix to the result
    BY_ROWS,       // one square matrix at a time, with vectors along its rows
    BLOCKED,       // one matrix of any size at a time
    BLOCKED_DOUBLE
};

constexpr Size MAX_LANES_SQUARE = 64, MAX_LANES_RIDGE = 128, MAX_BY_ROWS = 256;

// What became of a matrix: see rule.h.
enum Status : char { SOLVED, DOUBTFUL, SINGULAR };

// c -= a @ b for column-major complex matrices of this precision.
struct Subtraction {
    bool in_double;
    Size m, n, k;
    const void *a, *b;
    void *c;
    Size lda, ldb, ldc;
};
using Subtract = void (*)(const Subtraction *product);

// `count` systems, in which a is m x n, b is m x k and out is n x k. Without b.data, b is the
// identity and a is not wide. With reg.data, which is 1 x 1 and FLOAT64, this is ridge regression.
// out overlaps nothing. Only BLOCKED_DOUBLE takes COMPLEX128.
//
// BLOCKED_DOUBLE solves the systems whose status is not SOLVED, and may change it to SINGULAR. The
// others solve all, and may change it to DOUBTFUL.
struct Systems {
    View a, b, reg, out;
    char *status;
    Size status_stride;
    Size count, m, n, k;
    int method;
    bool is_retry;  // of systems that single precision doubts
    bool is_hard;   // the lanes doubted them, and so they are far from well-conditioned
    // If not 0, REGULARIZE or BLOCKED judges Gram matrices, whose sums added so many terms in turn.
    Size gram_depth;
    Size l1_bytes;
    Subtract subtract;   // for large blocks; may be null
    bool (*carry_on)();  // asked now and then; false abandons the results
};

namespace linalg {

struct Table {
    Size (*solve_scratch)(const Systems *systems);
    void (*solve)(const Systems *systems, char *scratch);
};

}  // namespace linalg
}  // namespace sipblas

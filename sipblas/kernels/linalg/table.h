// Solvers and factorisations of batches of matrices.
#pragma once

#include "../common/types.h"

namespace sipblas::linalg {

// Results and inputs are in the order of each one's signature. Without b, SOLVE and RIDGE take the
// identity for it, and then a must not be wide.
enum Operation { SOLVE, SOLVE_TRIANGULAR, RIDGE, CHOLESKY, EIGH, QR, SVD, PINV, LMMSE, OPERATIONS };
enum Input { MATRIX, RIGHT_SIDES, DAMPING, NOISE_COV, INPUTS };

// The methods round differently, so a call keeps to one, and then retries IN_DOUBLE.
enum Method {
    IN_LANES,   // One matrix lies in each vector lane.
    IN_DOUBLE,  // It takes one matrix of any size and scale at a time, and only DOUBTFUL ones.
    BLOCKED,    // SOLVE and SOLVE_TRIANGULAR at any size, in the call's own precision.
    BY_ROWS,    // SOLVE of one matrix at a time, with vectors along its rows.
    // This step precedes SOLVE in ridge regression by separate products. The result holds the dense
    // COMPLEX64 Gram matrices. It adds reg, and doubts what single precision cannot solve.
    REGULARIZE,
    METHODS
};

// The longest sides for which the kernels have room on the stack.
constexpr Size LONGEST_SIDE = 64, LONGEST_RIDGE_SIDE = 128, LONGEST_BY_ROWS = 256;

// What became of a matrix: see rule.h. IN_DOUBLE may make it SINGULAR, and the others DOUBTFUL.
enum Status : char { SOLVED, DOUBTFUL, SINGULAR };

// Equal matrices. A vector is one row. A real input is FLOAT64, and a real result is contiguous.
// The lanes take no other double precision, except in a covariance.
struct Stack {
    View view;  // Its data is null if it was not given.
    Size rows, cols;
    const char *next;  // The next call's data, if known, is fetched early.
};

// What the last call left in the scratch, for the same matrices.
enum Kept { NOTHING, COVARIANCE, ALL_BUT_RIGHT_SIDES };

// SciPy's routines, each of which is called between `enter` and `leave`.
struct Lapack {
    void (*enter)(), (*leave)();
    void *gemm[2], *trsv[2][2], *trsm[2][2];  // By [is double] and [is complex].
    void *zpotrf, *zheevd, *zgeqrf, *zungqr, *zgesdd;
};

// The results overlap nothing.
struct Batch {
    Stack results[3], inputs[INPUTS];
    char *status;
    Size status_stride, count;
    int operation, method;
    int kept;          // In the lanes, anything but NOTHING needs a count of at most one vector.
    bool lower, conj;  // Which triangle of the matrix is read, and whether it is conjugated.
    bool whitens_y;    // LMMSE's other way is cheaper for many columns, and rounds differently.
    bool is_retry;     // Single precision doubted these, and it is all that the results need.
    bool is_hard;      // The lanes doubted these, so they are far from well-conditioned.
    // If not 0, REGULARIZE or BLOCKED judges Gram matrices, whose sums added so many terms in turn.
    Size gram_depth;
    Size l1_bytes;
    const Lapack *lapack;  // SOLVE, RIDGE and LMMSE with white noise can do without.
    bool (*carry_on)();    // It is asked now and then, and false abandons the results.
};

struct Kernel {
    Size (*scratch)(const Batch *batch);
    void (*run)(const Batch *batch, char *scratch);
};

struct Table {
    Kernel kernels[METHODS][OPERATIONS];
};

}  // namespace sipblas::linalg

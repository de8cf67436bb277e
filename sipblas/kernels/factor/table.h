// Factorisations of small matrices, with one matrix in each vector lane.
#pragma once

#include "../common/types.h"

namespace sipblas::factor {

// Results and inputs are in the order of each one's signature.
enum Operation { CHOLESKY, SOLVE_TRIANGULAR, EIGH, QR, SVD, PINV, LMMSE };

// Of a side that is factored, of any matrix, and of the columns that one call solves for.
constexpr Size LONGEST_SIDE = 64, MOST_ELEMENTS = LONGEST_SIDE * LONGEST_SIDE;
constexpr Size MOST_SOLVED = MOST_ELEMENTS / 2;

// Equal matrices. A vector is one row: a real result is contiguous FLOAT32, a real input FLOAT64.
// Only a covariance may be COMPLEX128.
struct Stack {
    View view;  // its data is null if it was not given
    Size rows, cols;
    const char *next;  // where the next call's data is, to fetch it early; may be null
};

// What the last call left in the scratch, for the same matrices.
enum Kept { NOTHING, COVARIANCE, ALL_BUT_RIGHT_SIDES };

struct Batch {
    int operation;
    Stack results[3], inputs[4];
    char *status;  // set to DOUBTFUL for a matrix that needs double precision: see linalg/rule.h
    Size status_stride, count;
    bool lower, conj;  // the triangle of the first input that is read; whether it is conjugated
    bool whitens_y;    // LMMSE: the other way is cheaper for many columns, and rounds differently
    int kept;          // anything but NOTHING needs a count of at most one vector
};

struct Table {
    Size (*scratch)(const Batch *batch);
    void (*run)(const Batch *batch, char *scratch);
};

}  // namespace sipblas::factor

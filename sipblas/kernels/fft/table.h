// Fourier transforms, with one transform, or one column of a long one, in each vector lane.
#pragma once

#include "../common/types.h"

namespace sipblas::fft {

// A larger prime factor is quicker by Bluestein's algorithm.
constexpr int LARGEST_RADIX = 61;
constexpr int MOST_PASSES = 16;

// One pass of a decimation in frequency, over blocks of radix * m points. Tables are complex64.
struct Pass {
    Size radix;             // 16 only where m is 1
    const float *roots;     // of unity, `radix` of them
    const float *twiddles;  // for each j below m, and each r from 1 to radix - 1
};

// The transform that each lane does, in place.
struct Passes {
    Size n, count;
    Pass each[MOST_PASSES];
    const int32_t *order;  // where each frequency ends up
};

// If `second` has no length, each lane takes a transform of the batch. Else one transform is split:
// `first` runs down the columns of a matrix of first.n rows, and `second` along its rows.
struct Plan {
    Size n;
    Passes first, second;
    // These come between the two: real, then imaginary parts for each group of columns and row.
    const float *twiddles;
    // A long transform has only those of row 1, in the same layout, and makes the others from them.
    const double *roots;
};

// The input or the result.
struct End {
    View view;            // stride[1] leads to the next transform, and stride[2] to the next point
    Size length;          // up to n. Further points of the input are 0; of the result, dropped
    const float *window;  // `length` complex64 factors, or null
    Size real[2];         // points whose imaginary part is 0 by definition, or -1
};

struct Transform {
    const Plan *plan;
    End in, out;
    float scale;
    bool inverse;
    // If not null, n complex64 that multiply the forward transform, before an inverse one.
    const float *spectrum;
};

// Threads share split transforms by taking these in turn, each in many tasks. The first and the
// last copy points that are not adjacent, and only a convolution turns back through the columns.
enum Step { GATHER, COLUMNS, ROWS, COLUMNS_BACK, SCATTER, STEPS };

struct Table {
    Size (*scratch)(const Transform *transform);
    // Runs `count` transforms. The input has any readable format, and may be the result.
    void (*transform)(const Transform *transform, Size count, char *scratch);

    // The steps give the same bits. `shared` holds the `count` transforms between them.
    Size (*shared_bytes)(const Transform *transform, Size count);
    Size (*step_scratch)(const Transform *transform);
    Size (*tasks)(const Transform *transform, Size count, int step);
    void (*run_task)(const Transform *transform, Size count, int step, Size task, char *shared,
                     char *scratch);
};

}  // namespace sipblas::fft

// The boundary between the Cython loops and the kernels: one constant table for each tier.
//
// Kernels allocate nothing, start no threads and keep no state. Strides are in bytes unless they
// say otherwise. Callers' arrays need no alignment; scratch and panels are aligned to 64 bytes.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace sipblas {

using Size = ptrdiff_t;

// A real format that is read as complex has an imaginary part of zero.
// From IQ_INT8 on they are pairs that only `copy` and `axpy` read. IQ_UINT8 is centred on 128.
enum Format {
    COMPLEX64,
    COMPLEX32,
    BCOMPLEX32,
    FLOAT32,
    FLOAT16,
    BFLOAT16,
    IQ_INT8,
    IQ_UINT8,
    IQ_INT16,
    SWAPPED_IQ_INT16,
    SWAPPED_COMPLEX64,
    SWAPPED_COMPLEX32,
    SWAPPED_BCOMPLEX32
};

static constexpr bool is_complex(int format) { return format < FLOAT32; }
static constexpr bool is_real(int format) { return FLOAT32 <= format && format <= BFLOAT16; }

// Three axes of an array; for matrices they are batch, row and column.
struct View {
    char *data;
    Size stride[3];
    int format;
};

// Adjacent complex numbers, or one number that stands for all of them.
struct Run {
    char *data;
    int format;
    bool repeats;
};

struct Scalar {
    float re, im;
};

// A longer sum is taken in pieces, which bounds the scratch and the rounding error.
constexpr Size LONGEST_SUM = 1024;

// out = alpha * a @ b + beta * c for `count` matrices. c is not read when beta is zero.
// out may be c, and overlaps nothing else.
struct Product {
    View a, b, c, out;
    Size count, m, n, k;
    Scalar alpha, beta;
    bool conj_a, conj_b;
    // Dot products sum in another order, so the choice is made once for all tiles.
    bool by_dots;
};

// The first two put a matrix in each lane. They round differently, so a call keeps to one.
enum Method { PIVOTING, RIDGE, BY_ROWS };

constexpr Size MAX_PIVOTING_SIDE = 64, MAX_RIDGE_SIDE = 128, MAX_ROW_SIDE = 256;
// A pivot that is this much smaller than the terms that made it is mostly rounding error.
constexpr float SINGLE_CANCELLATION = 0x1p-17f;
// Now and then rounding lifts a singular matrix's pivot past that, but its solution gives it away:
// |a| |x| / |b|, which estimates the condition number, is far above this.
constexpr float SINGLE_GROWTH = 0x1p21f;
// A b for that test, in no relation to any matrix. Its parts are hashed, between -1 and 1: in a
// regular sequence, sums of some elements equal others, as the rows of a singular matrix do.
static constexpr float probe_part(Size i) {
    uint32_t bits = i + 1;
    for (int round = 0; round < 3; round++) bits = (bits ^ bits >> 15) * 0x9e3779b9;
    return int32_t(bits) * 0x1p-31f;
}
static constexpr Scalar probe_element(Size i) { return {probe_part(2 * i), probe_part(2 * i + 1)}; }
// By chance the probe can have little of the direction that a matrix loses. This factor on its
// growth covers that for errors of random sign, beyond the `uncertainty` of a Systems.
static inline float probe_margin(float uncertainty) {
    return uncertainty < 256 ? 16 / __builtin_sqrtf(uncertainty) : 1;
}

// `count` systems, in which a is m x n, b is m x k and out is n x k. Without b.data, b is the
// identity and a is not wide. The shorter side of a is within the method's limit. reg is 1 x 1.
// `doubted` is set where a result must be computed again in double precision: the matrix is
// nearly singular, not finite, or at the edge of the range. out overlaps nothing.
struct Systems {
    View a, b, reg, out;
    bool *doubted;
    Size doubted_stride;
    Size count, m, n, k;
    int method;
    float uncertainty;  // SINGLE_GROWTH is divided by it, for a matrix that is made by long sums
};

// Rows of real numbers, each contiguous.
struct Rows {
    char *data;
    Size stride;
    int format;
};

// Packed rows in panels of equal height, `stride` apart. A panel is a series of blocks along k.
struct Panels {
    char *data;
    Size stride;
    Size count;
};

// Real left @ right.T on packed operands. Packing pads panels and blocks with zeros.
struct RealGemm {
    Size left_rows, right_rows;  // in one panel
    Size block_depth;            // steps of k in one block
    Size block_bytes;            // of one row in one block
    void (*pack_left)(const Rows &from, Size rows, Size k, const Panels &to);
    void (*pack_right)(const Rows &from, Size rows, Size k, const Panels &to);
    // Writes whole tiles of `out`, whose rows are `pitch` floats apart.
    void (*multiply)(Panels left, Panels right, Size blocks, float *out, Size pitch);
};

struct Kernels {
    Size lanes;  // floats in a vector

    // One side is COMPLEX64.
    void (*copy)(const View *to, const View *from, const Size *size, bool conj);
    // out may be x or y. `stream` writes past the caches.
    void (*mul)(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream);
    // The same with one number of y for each row of n, all in one format. n is 2, 4, 8 or 16.
    void (*mul_rows)(const Run *x, const Run *y, const Run *out, Size rows, Size n, bool conj);
    // out = alpha * x + y. y is null, or has the format of out, and then x is complex.
    void (*axpy)(Scalar alpha, const Run *x, const Run *y, const Run *out, Size n, bool stream);
    // The four sums of x.re * y.re, x.im * y.im, x.re * y.im and x.im * y.re. No run repeats.
    void (*dot)(const Run *x, const Run *y, Size n, float *sums);

    Size (*gemm_scratch)(const Product *product);
    void (*gemm)(const Product *product, char *scratch);
    Size (*solve_scratch)(const Systems *systems);
    void (*solve)(const Systems *systems, char *scratch);

    RealGemm float32_gemm;
    // Rounds the factors to bfloat16 if the tier has such instructions; else float32_gemm again.
    RealGemm bfloat16_gemm;
    // Widens n numbers, and with `normalize` gives them mean 0 and variance 1.
    void (*read_activations)(const char *from, int format, Size n, bool normalize, float *to);
    // to[c][s] = mask[s] * (from[s][c] + bias[c]), and 0 where mask[s] is 0. mask may be null.
    void (*write_projection)(const float *from, Size pitch, Size sequences, Size channels,
                             const float *bias, const float *mask, const Rows &to);
    // to[z] = scale * sums[z] + bias_scale * bias[z]. `to` may be `sums`.
    void (*write_pair)(const float *sums, float scale, const float *bias, float bias_scale,
                       Size channels, char *to, int format);

    // Runs rounds of independent multiply-adds and returns the floating-point operations done.
    double (*spin)(Size rounds, bool bfloat16);
};

struct Tier {
    const char *name;
    const Kernels *kernels;
};

constexpr int MAX_TIERS = 8;

// Lists the tiers that this CPU can run, best last, and returns their number.
int runnable_tiers(Tier *tiers);

// Whether this CPU writes a long result faster past its caches than through them.
bool streaming_pays();

}  // namespace sipblas

// What the Cython loops and every family of kernels share.
//
// Kernels allocate nothing, start no threads and keep no state. Strides are in bytes unless they
// say otherwise. Callers' arrays need no alignment; scratch and panels are aligned to 64 bytes.
#pragma once

#include <stddef.h>
#include <stdint.h>

namespace sipblas {

using Size = ptrdiff_t;

// A real format that is read as complex has an imaginary part of zero.
enum Format {
    // Read and written.
    COMPLEX64,
    COMPLEX32,
    BCOMPLEX32,
    FLOAT32,
    FLOAT16,
    BFLOAT16,
    // Only read: the other byte order, and pairs of integers. IQ_UINT8 is centred on 128.
    SWAPPED_FLOAT32,
    SWAPPED_FLOAT16,
    SWAPPED_BFLOAT16,
    SWAPPED_COMPLEX64,
    SWAPPED_COMPLEX32,
    SWAPPED_BCOMPLEX32,
    IQ_INT8,
    IQ_UINT8,
    IQ_INT16,
    SWAPPED_IQ_INT16,
    // Only for kernels that say so.
    COMPLEX128,
    FLOAT64,
    // For no kernel: NumPy converts it first.
    OTHER_FORMAT
};

static constexpr bool is_complex(int format) { return format < FLOAT32; }
static constexpr bool is_real(int format) {
    return FLOAT32 <= format && format < SWAPPED_COMPLEX64;
}
static constexpr bool is_readable(int format) { return format < COMPLEX128; }

constexpr char ELEMENT_BYTES[OTHER_FORMAT] = {8, 4, 4, 4, 2, 2, 4, 2,  2,
                                              8, 4, 4, 2, 2, 4, 4, 16, 8};
static constexpr Size element_bytes(int format) { return ELEMENT_BYTES[format]; }

// Three axes of an array; for matrices they are batch, row and column.
struct View {
    char *data;
    Size stride[3];
    int format;
};

// Numbers `step` bytes apart. Unless a kernel says otherwise they are adjacent, or the step is 0.
struct Run {
    char *data;
    int format;
    Size step;
};

// Rows of real numbers, each contiguous.
struct Rows {
    char *data;
    Size stride;
    int format;
};

struct Scalar {
    float re, im;
};

// The data caches of one core, in bytes.
struct Caches {
    Size l1, l2;
};

}  // namespace sipblas

// A run of equal matrices, and the scratch memory in which kernels rearrange them.
#pragma once

#include "formats.h"
#include "scratch.h"
#include "shared.h"

namespace sipblas {
namespace {

struct Matrices : View {
    Size count, rows, cols;

    INLINE bool has_contiguous_rows() const {
        return cols == 1 || stride[2] == element_bytes(format);
    }
    INLINE bool is_row_major() const {
        return has_contiguous_rows() && (rows == 1 || stride[1] == cols * element_bytes(format));
    }
    INLINE bool is_column_major() const { return transposed().is_row_major(); }
    INLINE Size matrix_bytes() const { return rows * cols * element_bytes(format); }
    INLINE bool is_dense() const {
        return is_row_major() && (count == 1 || stride[0] == matrix_bytes());
    }
    INLINE bool is_shared() const { return stride[0] == 0; }

    INLINE Matrices transposed() const {
        return {{data, {stride[0], stride[2], stride[1]}, format}, count, cols, rows};
    }
    // At most n matrices from `first` on.
    INLINE Matrices slice(Size first, Size n) const {
        return {{data + first * stride[0], {stride[0], stride[1], stride[2]}, format},
                min(n, count - first),
                rows,
                cols};
    }
    INLINE Matrices columns(Size first, Size end) const {
        return {{data + first * stride[2], {stride[0], stride[1], stride[2]}, format},
                count,
                rows,
                end - first};
    }
    // The same shape as row-major complex64 at `buffer`.
    INLINE Matrices dense_at(char *buffer) const {
        constexpr Size BYTES = Complex64::BYTES;
        return {{buffer, {rows * cols * BYTES, cols * BYTES, BYTES}, COMPLEX64}, count, rows, cols};
    }
};

INLINE void copy(const Matrices &to, const Matrices &from, bool conj = false) {
    const Size size[3] = {from.count, from.rows, from.cols};
    SIPBLAS_TIER::copy(&to, &from, size, conj);
}

// Copies to row-major complex64. A shared matrix is copied once and stays shared.
INLINE Matrices stage(const Matrices &from, char *buffer, bool conj = false) {
    Matrices staged = from.dense_at(buffer);
    if (from.is_shared()) staged.stride[0] = 0;
    copy(staged, from.is_shared() ? from.slice(0, 1) : from, conj);
    return staged;
}

// A vector runs on past the last of n numbers. Stale bytes there could be subnormal, and slow.
INLINE void clear_after(char *buffer, Size n) { write(buffer + n * Complex64::BYTES, Vec{}); }

}  // namespace
}  // namespace sipblas

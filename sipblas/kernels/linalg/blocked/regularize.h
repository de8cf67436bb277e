// Readies Gram matrices that were made by a separate product, as the lanes do their own.
#pragma once

#include "../../common/complex.h"
#include "../../common/matrices.h"
#include "../systems.h"
#include "lu.h"

namespace sipblas::blocked {
namespace {

// Whether each column of one matrix is zero, or in range for products.
inline bool has_columns_in_range(const Matrices &matrix) {
    // A whole number of vectors spans a whole number of rows, so each lane keeps to one column.
    constexpr Size COLS = 32, ELEMENTS = 2048;
    alignas(64) Scalar staged[ELEMENTS + COLS * PAIRS];
    for (Size first = 0; first < matrix.cols; first += COLS) {
        const Size cols = min(matrix.cols - first, COLS), span = cols * PAIRS;
        const Size height = ELEMENTS / span * PAIRS;
        Words sizes[COLS] = {};
        for (Size top = 0; top < matrix.rows; top += height) {
            Matrices block = {matrix, 1, min(matrix.rows - top, height), cols};
            block.data += top * matrix.stride[1] + first * matrix.stride[2];
            copy(block.dense_at(reinterpret_cast<char *>(staged)), block);
            memset(staged + block.rows * cols, 0, span * sizeof(Scalar));
            for (Size j = 0; j < cols; j++)
                for (Size i = j * PAIRS; i < block.rows * cols; i += span)
                    sizes[j] = larger(sizes[j], Words(sipblas::absolute(read<Vec>(staged + i))));
        }
        uint32_t columns[COLS] = {};
        for (Size i = 0, j = 0; i < span; i++, j = j + 1 < cols ? j + 1 : 0)
            for (int part = 0; part < 2; part++)
                columns[j] = max(columns[j], sizes[i / PAIRS][i % PAIRS * 2 + part]);
        for (Size j = 0; j < cols; j++)
            if (columns[j] && !is_in_range_for_products(read<float>(columns + j))) return false;
    }
    return true;
}

Size regularizing_scratch(const Batch *batch) {
    const Systems s = {*batch};
    const Size side = s.gram_depth ? min(s.m, s.n) : 0;
    return side * (side + 3) * sizeof(Scalar) + 8 * CACHE_LINE;
}

// The test of `factor_gram` in lanes/solvers.h, for one matrix.
bool suits_one_pass(const Scalar *gram, Size n, const Systems &s, Scratch scratch) {
    const Dense<float> shifted = {
        reinterpret_cast<Number<float> *>(scratch.take(n * n * sizeof(Scalar))), n, n, n};
    float *const reciprocals = reinterpret_cast<float *>(scratch.take(n * sizeof(float)));
    memcpy(shifted.data, gram, n * n * sizeof(Scalar));
    float squares = 0;
    for (Size j = 0; j < n; j++) {
        const float own = reciprocals[j] = 1 / shifted(j, j).re;
        for (Size i = 0; i < j; i++) {
            const Number<float> z = shifted(i, j);
            squares += (z.re * (z.re * own) + z.im * (z.im * own)) * reciprocals[i];
        }
    }
    const float least = (1 + 2 * squares / n) / most_gram_condition(s.gram_depth);
    for (Size j = 0; j < n; j++) shifted(j, j).re *= 1 - least;
    Multiplier multiplier = {nullptr, s.carry_on};
    Size *const pivots = reinterpret_cast<Size *>(scratch.next);
    return Lu<float>{shifted, pivots, nullptr, DEFINITE, multiplier}.factor();
}

void regularize(const Batch *batch, char *scratch) {
    const Systems s = {*batch};
    const Size side = min(s.m, s.n);
    for (Size index = 0; index < s.count; index++) {
        Scalar *const whole = reinterpret_cast<Scalar *>(s.out.data + index * s.out.stride[0]);
        Scalar *gram = whole;
        const float reg = read<double>(s.reg.data + index * s.reg.stride[0]);
        bool is_plain = true, in_range = true;
        float smallest = __FLT_MAX__, largest = 0;
        for (Size i = 0; i < side; i++, gram += side + 1) {
            is_plain &= is_square_in_range(gram->re);
            in_range &= is_square_in_range(gram->re += reg);
            smallest = __builtin_fminf(smallest, gram->re);
            largest = __builtin_fmaxf(largest, gram->re);
        }
        in_range &= reg == 0 || largest / (MOST_IMBALANCE * MOST_IMBALANCE) <= smallest;
        // Only the column itself can tell zeros from squares that have underflowed.
        const Matrices a = Matrices{s.a, s.count, s.m, s.n}.slice(index, 1);
        if (in_range && !is_plain) in_range = has_columns_in_range(s.m < s.n ? a.transposed() : a);
        if (in_range && s.b.data)
            in_range = has_columns_in_range(Matrices{s.b, s.count, s.m, s.k}.slice(index, 1));
        if (!in_range || (s.gram_depth && !suits_one_pass(whole, side, s, {scratch})))
            s.status[index * s.status_stride] = DOUBTFUL;
    }
}

}  // namespace
}  // namespace sipblas::blocked

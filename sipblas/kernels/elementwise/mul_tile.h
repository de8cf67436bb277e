// Products of rows that are short and far apart. The hardware's prefetcher finds each too late, and
// a call for each would cost as much as its arithmetic.
#pragma once

#include "../common/complex.h"
#include "../common/matrices.h"

namespace sipblas {
namespace {

// Visits the rows of a tile, and then those of the planes that follow it.
struct RowCursor {
    Size rows, row = 0, plane = 0;

    INLINE void advance() {
        if (++row == rows) row = 0, plane++;
    }
    INLINE Size offset_in(const View &v) const { return plane * v.stride[0] + row * v.stride[1]; }
};

// The products go to `to`. That is `result`, or scratch that will be copied there.
template <class In, class Out>
void mul_tile_as(const Matrices x, const View y, const View to, const View result, bool conj) {
    constexpr Size REACH = 2048, LINE = CACHE_LINE / Complex64::BYTES;
    RowCursor now = {x.rows}, ahead = now;
    for (Size bytes = 0; bytes < REACH; bytes += x.cols * In::BYTES) ahead.advance();
    for (; now.plane < x.count; now.advance(), ahead.advance()) {
        const char *x_row = x.data + now.offset_in(x), *y_row = y.data + now.offset_in(y);
        char *row = to.data + now.offset_in(to);
        const uintptr_t x_next = uintptr_t(x.data) + ahead.offset_in(x);
        const uintptr_t y_next = uintptr_t(y.data) + ahead.offset_in(y);
        // Across the result, neighbouring rows share their lines, and take turns to fetch them.
        Size fetched = to.data == result.data
                           ? ahead.offset_in(result)
                           : now.offset_in(result) + now.row % LINE * result.stride[2];
        Size i = 0;
        for (; i + LINE <= x.cols; i += LINE, fetched += LINE * result.stride[2]) {
            prefetch<L1_CACHE>(x_next, i * In::BYTES);
            prefetch<L1_CACHE>(y_next, i * In::BYTES);
            prefetch(result.data, fetched);
            UNROLL
            for (Size j = i; j < i + LINE; j += PAIRS) {
                const Vec a = In::load(x_row + j * In::BYTES), b = In::load(y_row + j * In::BYTES);
                Out::store(row + j * Out::BYTES, complex_mul(a, b, conj));
            }
        }
        for (; i < x.cols; i += PAIRS) {
            const Size n = min(x.cols - i, PAIRS);
            const Vec a = In::load(x_row + i * In::BYTES, n);
            Out::store(row + i * Out::BYTES,
                       complex_mul(a, In::load(y_row + i * In::BYTES, n), conj), n);
        }
    }
}

void mul_tile(const View *x, const View *y, const View *out, const Size *size, bool conj,
              char *scratch) {
    const Matrices left = {*x, size[0], size[1], size[2]},
                   result = {*out, size[0], size[1], size[2]};
    // Long rows a power of two apart would share the sets of the L1 cache.
    Matrices staged = result.dense_at(scratch);
    if (staged.stride[1] >= 8 * CACHE_LINE)
        staged.stride[1] = round_up(staged.stride[1], CACHE_LINE) | CACHE_LINE;
    staged.stride[0] = staged.rows * staged.stride[1];
    const bool direct =
        result.has_contiguous_rows() && (out->format == x->format || out->format == COMPLEX64);
    const View &to = direct ? result : staged;
    with_part(x->format, [&](auto part) {
        using In = Complex<decltype(part)>;
        if (to.format == COMPLEX64)
            mul_tile_as<In, Complex64>(left, *y, to, *out, conj);
        else
            mul_tile_as<In, In>(left, *y, to, *out, conj);
    });
    if (!direct) copy(result, staged);
}

}  // namespace
}  // namespace sipblas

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

template <class In, class Out>
void mul_tile_as(const Matrices x, const View y, const View out, bool conj) {
    constexpr Size REACH = 2048, LINE = CACHE_LINE / Complex64::BYTES;
    RowCursor now = {x.rows}, ahead = now;
    for (Size bytes = 0; bytes < REACH; bytes += x.cols * In::BYTES) ahead.advance();
    for (; now.plane < x.count; now.advance(), ahead.advance()) {
        const char *x_row = x.data + now.offset_in(x), *y_row = y.data + now.offset_in(y);
        char *row = out.data + now.offset_in(out);
        const uintptr_t x_next = uintptr_t(x.data) + ahead.offset_in(x);
        const uintptr_t y_next = uintptr_t(y.data) + ahead.offset_in(y);
        const uintptr_t out_next = uintptr_t(out.data) + ahead.offset_in(out);
        Size i = 0;
        for (; i + LINE <= x.cols; i += LINE) {
            prefetch<L1_CACHE>(x_next, i * In::BYTES);
            prefetch<L1_CACHE>(y_next, i * In::BYTES);
            prefetch(out_next, i * Out::BYTES);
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

void mul_tile(const View *x, const View *y, const View *out, const Size *size, bool conj) {
    const Matrices left = {*x, size[0], size[1], size[2]};
    with_part(x->format, [&](auto part) {
        using In = Complex<decltype(part)>;
        if (out->format == COMPLEX64)
            mul_tile_as<In, Complex64>(left, *y, *out, conj);
        else
            mul_tile_as<In, In>(left, *y, *out, conj);
    });
}

}  // namespace
}  // namespace sipblas

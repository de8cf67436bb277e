// Sums of numbers or of their squared parts, in double precision.
//
// That is more accurate than a pairwise sum, and holds any float's square.
#pragma once

#include "../common/doubles.h"
#include "../common/matrices.h"
#include "../common/runs.h"
#include "table.h"

namespace sipblas {
namespace {

using elementwise::MOST_SUMS;

// The sum of a few terms. Float32 has the range for those of float16, which are too many for their
// bytes to be widened twice at the speed of memory.
template <class X, bool Squares>
struct ShortSum {
    static constexpr Size MOST_TERMS = 16;
    static constexpr bool SINGLE = is_same<typename X::Part, Float16>;
    Vec single = {};
    Doubles low = {}, high = {};

    INLINE void add(Vec v) {
        if constexpr (SINGLE) {
            single = Squares ? fma(v, v, single) : single + v;
        } else {
            const Doubles a = doubles_of<0>(v), b = doubles_of<1>(v);
            low += Squares ? a * a : a, high += Squares ? b * b : b;
        }
    }
    INLINE void add(const ShortSum &other) {
        single += other.single, low += other.low, high += other.high;
    }
    template <int Half>
    INLINE Doubles half() const {
        return SINGLE ? doubles_of<Half>(single) : Half ? high : low;
    }
};

// The terms of each sum are adjacent.
template <class X, bool Squares>
void sum_rows(const View x, Size sums, Size terms, double *to) {
    constexpr Size TURN = 4 * PAIRS, PIECE = TURN * ShortSum<X, Squares>::MOST_TERMS;
    const Size reach = reach_of_run(x.stride[1] == terms * X::BYTES ? sums * terms : terms);
    for (Size row = 0; row < sums; row++, to += 2) {
        const char *from = x.data + row * x.stride[1];
        Doubles total = {};
        for (Size i = 0; i < terms;) {
            const Size end = min(i + PIECE, terms);
            ShortSum<X, Squares> chains[4];
            for (; i + TURN <= end; i += TURN) {
                UNROLL
                for (int j = 0; j < 4; j++) {
                    prefetch_run<X, false>(from + i * X::BYTES, j, reach);
                    chains[j].add(X::load(from + (i + j * PAIRS) * X::BYTES));
                }
            }
            for (; i < end; i += PAIRS)
                chains[0].add(X::load(from + i * X::BYTES, min(end - i, PAIRS)));
            chains[0].add(chains[1]), chains[2].add(chains[3]), chains[0].add(chains[2]);
            total += chains[0].template half<0>() + chains[0].template half<1>();
        }
        using Pair = double __attribute__((vector_size(16)));
        Pair pair = read<Pair>(to);
        UNROLL
        for (int j = 0; j < PAIRS; j += 2) pair += Pair{total[j], total[j + 1]};
        write(to, pair);
    }
}

template <class X, bool Squares, int Rows>
INLINE void add_rows(const char *rows, Size stride, Size sums, double *to) {
    constexpr Size TURN = TURN_VECTORS * PAIRS;
    auto add = [=](Size i, Size count, bool starts_line) __attribute__((always_inline)) {
        ShortSum<X, Squares> sum;
        UNROLL
        for (int j = 0; j < Rows; j++) {
            const char *from = rows + j * stride + i * X::BYTES;
            if (starts_line) prefetch(from, Rows * stride);
            sum.add(X::load(from, count));
        }
        double *low = to + 2 * i, *high = low + PAIRS;
        write(low, read<Doubles>(low) + sum.template half<0>());
        write(high, read<Doubles>(high) + sum.template half<1>());
    };
    Size i = 0;
    for (; i + TURN <= sums; i += TURN) {
        UNROLL
        for (Size j = 0; j < TURN; j += PAIRS) add(i + j, PAIRS, j * X::BYTES % CACHE_LINE == 0);
    }
    for (; i < sums; i += PAIRS) add(i, min(sums - i, PAIRS), true);
}

// The same term of all sums is adjacent. Writes whole vectors.
template <class X, bool Squares>
void sum_columns(const View x, Size sums, Size terms, double *to) {
    constexpr int AT_ONCE = 8;
    const Size stride = x.stride[2];
    Size row = 0;
    for (; row + AT_ONCE <= terms; row += AT_ONCE)
        add_rows<X, Squares, AT_ONCE>(x.data + row * stride, stride, sums, to);
    for (; row < terms; row++) add_rows<X, Squares, 1>(x.data + row * stride, stride, sums, to);
}

void add_in_place(const View &x, bool by_columns, Size sums, Size terms, bool squares, double *to) {
    with_part(x.format, [&](auto part) {
        repeat<2>([&](auto each) {
            using X = Complex<decltype(part)>;
            const auto add = by_columns ? sum_columns<X, each.VALUE> : sum_rows<X, each.VALUE>;
            if (squares == each.VALUE) add(x, sums, terms, to);
        });
    });
}

void add_terms(const View *given, Size sums, Size terms, bool squares, double *to) {
    const View &x = *given;
    const Size bytes = element_bytes(x.format);
    const bool by_columns = sums >= PAIRS && (terms < 4 * PAIRS || x.stride[2] != bytes);
    if (is_complex(x.format) && x.stride[by_columns ? 1 : 2] == bytes)
        return add_in_place(x, by_columns, sums, terms, squares, to);
    // Anything else is copied to one of those layouts, a piece at a time.
    constexpr Size CAPACITY = 2 * MOST_SUMS, ITEM = Complex64::BYTES;
    alignas(CACHE_LINE) char buffer[CAPACITY * ITEM];
    const Size width = min(sums, max(CAPACITY / terms / PAIRS, 8) * PAIRS),
               depth = CAPACITY / width;
    const View staged = {
        buffer, {0, by_columns ? ITEM : depth * ITEM, by_columns ? width * ITEM : ITEM}, COMPLEX64};
    for (Size sum = 0; sum < sums; sum += width)
        for (Size term = 0; term < terms; term += depth) {
            const Size size[3] = {1, min(sums - sum, width), min(terms - term, depth)};
            View from = x;
            from.data += sum * x.stride[1] + term * x.stride[2];
            SIPBLAS_TIER::copy(&staged, &from, size, false);
            add_in_place(staged, by_columns, size[1], size[2], squares, to + 2 * sum);
        }
}

void store_sums(double *sums, Size count, double divisor, const Run *out) {
    alignas(CACHE_LINE) float narrowed[2 * MOST_SUMS];
    if (out->format == FLOAT32) {
        for (Size i = 0; i < count; i++)
            write(out->data + i * out->step, float(__builtin_sqrt(sums[2 * i] + sums[2 * i + 1])));
        return;
    }
    for (Size i = 0; divisor != 1 && i < 2 * count; i += PAIRS)
        write(sums + i, read<Doubles>(sums + i) / divisor);
    SIPBLAS_TIER::narrow(sums, narrowed, 2 * count, out->format != COMPLEX64);
    const View to = {out->data, {0, 0, out->step}, out->format};
    const View from = {reinterpret_cast<char *>(narrowed), {0, 0, Complex64::BYTES}, COMPLEX64};
    const Size size[3] = {1, 1, count};
    SIPBLAS_TIER::copy(&to, &from, size, false);
}

}  // namespace
}  // namespace sipblas

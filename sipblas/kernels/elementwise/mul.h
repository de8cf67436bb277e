// Products of runs of complex numbers.
#pragma once

#include "../common/runs.h"

namespace sipblas {
namespace {

template <class X, class Y, class Out>
void mul_as(const Run &x_run, const Run &y_run, char *out, Size n, bool conj, bool stream) {
    Vec room[2][TURN_VECTORS];
    const auto x = repeating_reader<X>(x_run, n, room[0]);
    const auto y = repeating_reader<Y>(y_run, n, room[1]);
    fill_run<Out>(out, n, stream, [&](auto... at) __attribute__((always_inline)) {
        return complex_mul(x.at(at...), y.at(at...), conj);
    });
}

// The factor's shuffles then leave the loop.
template <class X, class Out>
void mul_by_number(const Run &x_run, Vec y, char *out, Size n, bool conj, bool stream) {
    const RunReader<X> x(x_run, n);
    fill_run<Out>(out, n, stream, [=](auto... at) __attribute__((always_inline)) {
        return complex_mul(x.at(at...), y, conj);
    });
}

template <class Type>
void mul_gathering(Gatherer<Type> x, Gatherer<Type> y, char *out, Size n, bool conj, bool stream) {
    fill_run<Type>(out, n, stream, [=](auto... at) __attribute__((always_inline)) {
        return complex_mul(x.at(at...), y.at(at...), conj);
    });
}

INLINE bool has_gaps(const Run *run) {
    return run->step && run->step != element_bytes(run->format);
}

void mul(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream) {
    if (has_gaps(x) || has_gaps(y))
        return with_part(out->format, [&](auto part) {
            mul_gathering<Complex<decltype(part)>>({x->data, x->step}, {y->data, y->step},
                                                   out->data, n, conj, stream);
        });
    with_part(x->format, [&](auto x_part) {
        with_part(y->format, [&](auto y_part) {
            with_part(out->format, [&](auto out_part) {
                using X = Complex<decltype(x_part)>;
                using Y = Complex<decltype(y_part)>;
                using Out = Complex<decltype(out_part)>;
                if (y->step || !x->step)
                    return mul_as<X, Y, Out>(*x, *y, out->data, n, conj, stream);
                const Vec factor = first_pair(Y::load(y->data, 1));
                mul_by_number<X, Out>(*x, factor, out->data, n, conj, stream);
            });
        });
    });
}

// In vector I of PAIRS rows of N numbers: the number of each lane's row.
template <int N, int I>
constexpr int row_factor_lane(int i) {
    return (I * PAIRS + i / 2) / N * 2 + i % 2;
}

template <class Type, int N>
void mul_rows_as(Run x, Run y, char *out, Size rows, bool conj) {
    constexpr Size BYTES = PAIRS * Type::BYTES;
    const Size reach = reach_of_run(rows * N);
    for (; rows >= PAIRS; rows -= PAIRS, y.data += BYTES) {
        const Vec factors = Type::load(y.data);
        repeat<N>([&](auto i) __attribute__((always_inline)) {
            const Vec spread = shuffle<row_factor_lane<N, i.VALUE>>(factors, factors);
            prefetch_run<Type>(x.data, i.VALUE, reach), prefetch_run<Type>(out, i.VALUE, reach);
            const Vec row = Type::load(x.data + i.VALUE * BYTES);
            Type::store(out + i.VALUE * BYTES, complex_mul(row, spread, conj));
        });
        x.data += N * BYTES, out += N * BYTES;
    }
    for (y.step = 0; rows; rows--, y.data += Type::BYTES) {
        mul_as<Type, Type, Type>(x, y, out, N, conj, false);
        x.data += N * Type::BYTES, out += N * Type::BYTES;
    }
}

void mul_rows(const Run *x, const Run *y, const Run *out, Size rows, Size n, bool conj) {
    with_part(x->format, [&](auto part) {
        repeat<15>([&](auto each) {
            constexpr int N = 2 + decltype(each)::VALUE;
            if (n == N) mul_rows_as<Complex<decltype(part)>, N>(*x, *y, out->data, rows, conj);
        });
    });
}

}  // namespace
}  // namespace sipblas

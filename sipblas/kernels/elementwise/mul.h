// Products of runs of complex numbers.
#pragma once

#include "../common/runs.h"

namespace sipblas {
namespace {

template <class X, class Y, class Out>
void mul_as(const Run &x_run, const Run &y_run, char *out, Size n, bool conj, bool stream) {
    Vec copies[2][TURN_VECTORS];
    const auto x = repeating_reader<X>(x_run, n, copies[0]);
    const auto y = repeating_reader<Y>(y_run, n, copies[1]);
    fill_run<Out>(out, n, stream, [&](auto... at) __attribute__((always_inline)) {
        return complex_mul(x.at(at...), y.at(at...), conj);
    });
}

// With one factor for the whole run, its shuffles leave the loop.
template <class X, class Out>
void mul_by_number(const Run &x_run, Vec y, char *out, Size n, bool conj, bool stream) {
    const RunReader<X> x(x_run, n);
    fill_run<Out>(out, n, stream, [=](auto... at) __attribute__((always_inline)) {
        return complex_mul(x.at(at...), y, conj);
    });
}

// Reads a run with any step. The last number stands in for those past the end.
template <class Type>
struct Gatherer {
    static uint32_t bits_of(Constant<4>);
    static double bits_of(Constant<8>);
    using Element = decltype(bits_of(Constant<Type::BYTES>{}));
    typedef Element Elements __attribute__((vector_size(PAIRS * Type::BYTES)));

    const char *data;
    Size step;

    // Were they set one by one, gcc would take the vector apart and join it again for each.
    template <int... Lane>
    INLINE Vec gather(const char *first, Size count) const {
        if constexpr (sizeof...(Lane) < PAIRS) {
            return gather<Lane..., sizeof...(Lane)>(first, count);
        } else {
            const Elements gathered = {read<Element>(first + min(Lane, count - 1) * step)...};
            return Type::load(&gathered);
        }
    }
    INLINE Vec at(Size i, Size count) const { return gather(data + i * step, count); }
    template <int Vector>
    INLINE Vec at(Size i, Constant<Vector>) const {
        return gather(opaque(data + (i + Vector * PAIRS) * step), PAIRS);
    }
};

// Reads adjacent numbers, forwards or backwards.
template <class Type, int Direction>
struct Stepper : Gatherer<Type> {
    using Gatherer<Type>::at;

    template <int Vector>
    INLINE Vec at(Size i, Constant<Vector>) const {
        i += Vector * PAIRS;
        if (Direction > 0) return Type::load(this->data + i * Type::BYTES);
        const Vec backwards = Type::load(this->data - (i + PAIRS - 1) * Type::BYTES);
        return shuffle_groups<2, partner_lane<PAIRS - 1>>(backwards, backwards);
    }
};

template <class Type, class Body>
INLINE void with_reader(const Run *run, Body body) {
    const Gatherer<Type> any = {run->data, run->step};
    if (run->step == Type::BYTES) return body(Stepper<Type, 1>{any});
    if (run->step == -Type::BYTES) return body(Stepper<Type, -1>{any});
    body(any);
}

template <class Type>
void mul_at_any_steps(const Run *x_run, const Run *y_run, char *out, Size n, bool conj,
                      bool stream) {
    with_reader<Type>(x_run, [=](const auto x) {
        with_reader<Type>(y_run, [=](const auto y) {
            fill_run<Type>(out, n, stream, [=](auto... at) __attribute__((always_inline)) {
                return complex_mul(x.at(at...), y.at(at...), conj);
            });
        });
    });
}

INLINE bool has_gaps(const Run *run) {
    return run->step && run->step != element_bytes(run->format);
}

void mul(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream) {
    if (has_gaps(x) || has_gaps(y))
        return with_part(out->format, [&](auto part) {
            mul_at_any_steps<Complex<decltype(part)>>(x, y, out->data, n, conj, stream);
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

// Gives the row of each lane, in vector I of PAIRS rows of N numbers.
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

// Operations on runs of complex numbers.
#pragma once

#include "complex.h"
#include "formats.h"

namespace sipblas {
namespace {

// Bytes from an element to its prefetch. The hardware's own prefetcher stops at every page, but
// what follows a short run may not be wanted at all.
INLINE Size reach_of_run(Size n) { return n < 512 ? 0 : STRONG_PREFETCHER ? 4096 : 2048; }

// A strong prefetcher is only hindered by help, unless nothing is stored.
template <bool Stores = true>
INLINE void prefetch_run(const char *element, Size reach) {
    if (!Stores || !STRONG_PREFETCHER) prefetch<L1_CACHE>(element, reach);
}

template <class Type, bool Stores = true>
struct RunReader {
    const char *data;
    Size reach;

    INLINE RunReader(const Run &run, Size n) : data(run.data), reach(reach_of_run(n)) {}

    INLINE Vec at(Size i, Size count) const { return Type::load(data + i * Type::BYTES, count); }
    INLINE Vec at(Size i) const {
        prefetch_run<Stores>(data + i * Type::BYTES, reach);
        return Type::load(data + i * Type::BYTES);
    }
};

template <class Type>
struct RepeatingReader {
    RunReader<Type> run;
    bool repeats;
    Vec repeated;

    INLINE RepeatingReader(const Run &from, Size n)
        : run(from, n), repeats(from.repeats), repeated(first_pair(run.at(0, 1))) {}

    template <class... Count>
    INLINE Vec at(Size i, Count... count) const {
        return repeats ? repeated : run.at(i, count...);
    }
};

// Stores compute(i) for each whole vector, and compute(i, count) for the ends.
template <class Out, class Compute>
INLINE void fill_run(char *out, Size n, bool stream, Compute compute) {
    auto partial = [&](Size i, Size count) {
        if (count) Out::store(out + i * Out::BYTES, compute(i, count), count);
    };

    // A store across two cache lines costs double, and a streaming one must be aligned.
    const Size to_boundary = -uintptr_t(out) % (PAIRS * Out::BYTES);
    Size i = n < 8 * PAIRS ? 0 : to_boundary / Out::BYTES;
    partial(0, i);
    if (STREAMING_PAYS && stream && i * Out::BYTES == to_boundary) {
        for (; i + PAIRS <= n; i += PAIRS)
            Out::Part::store_streaming(out + i * Out::BYTES, compute(i));
        stream_fence();
    }
    for (const Size reach = reach_of_run(n); i + PAIRS <= n; i += PAIRS) {
        prefetch_run(out + i * Out::BYTES, reach);
        Out::store(out + i * Out::BYTES, compute(i));
    }
    partial(i, n - i);
}

template <class X, class Y, class Out>
void mul_as(const Run &x_run, const Run &y_run, char *out, Size n, bool conj, bool stream) {
    const RepeatingReader<X> x(x_run, n);
    const RepeatingReader<Y> y(y_run, n);
    fill_run<Out>(out, n, stream,
                  [&](auto... at) { return complex_mul(x.at(at...), y.at(at...), conj); });
}

void mul(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream) {
    with_part(x->format, [&](auto x_part) {
        with_part(y->format, [&](auto y_part) {
            with_part(out->format, [&](auto out_part) {
                mul_as<Complex<decltype(x_part)>, Complex<decltype(y_part)>,
                       Complex<decltype(out_part)>>(*x, *y, out->data, n, conj, stream);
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
            prefetch_run(x.data, reach), prefetch_run(out, reach);
            Type::store(out, complex_mul(Type::load(x.data), spread, conj));
            x.data += BYTES, out += BYTES;
        });
    }
    for (y.repeats = true; rows; rows--, y.data += Type::BYTES) {
        mul_as<Type, Type, Type>(x, y, out, N, conj, false);
        x.data += N * Type::BYTES, out += N * Type::BYTES;
    }
}

void mul_rows(const Run *x, const Run *y, const Run *out, Size rows, Size n, bool conj) {
    with_part(x->format, [&](auto part) {
        repeat<4>([&](auto power) {
            constexpr int N = 2 << decltype(power)::VALUE;
            if (n == N) mul_rows_as<Complex<decltype(part)>, N>(*x, *y, out->data, rows, conj);
        });
    });
}

// A conversion does so little for each vector that it cannot afford the branches of axpy_as.
void convert_run(float factor, const Run &from, const Run &out, Size n, bool stream) {
    with_source(from.format, [&](auto source) {
        with_part(out.format, [&](auto out_part) {
            const RunReader<decltype(source)> x(from, n);
            fill_run<Complex<decltype(out_part)>>(out.data, n, stream,
                                                  [=](auto... at) { return x.at(at...) * factor; });
        });
    });
}

template <class X, class Out>
void axpy_as(Scalar alpha, const Run &x_run, const Run *y_run, char *out, Size n, bool stream) {
    const RepeatingReader<X> x(x_run, n);
    if (!y_run)
        return fill_run<Out>(out, n, stream, [&](auto... at) { return scale(x.at(at...), alpha); });
    const RepeatingReader<Out> y(*y_run, n);
    fill_run<Out>(out, n, false,
                  [&](auto... at) { return scale(x.at(at...), alpha) + y.at(at...); });
}

void axpy(Scalar alpha, const Run *x, const Run *y, const Run *out, Size n, bool stream) {
    if (!y && !x->repeats && alpha.im == 0) return convert_run(alpha.re, *x, *out, n, stream);
    if (is_complex(x->format))
        return with_part(x->format, [&](auto x_part) {
            with_part(out->format, [&](auto out_part) {
                axpy_as<Complex<decltype(x_part)>, Complex<decltype(out_part)>>(
                    alpha, *x, y, out->data, n, stream);
            });
        });
    // The formats that are only read are widened first, which is exact.
    constexpr Size CHUNK = 256;
    alignas(64) char buffer[CHUNK * Complex64::BYTES];
    const Run wide = {buffer, COMPLEX64, x->repeats};
    Run from = *x, to = *out;
    for (; n > 0; n -= CHUNK, to.data += CHUNK * element_bytes(to.format)) {
        convert_run(1, from, wide, from.repeats ? 1 : min(n, CHUNK), false);
        axpy(alpha, &wide, nullptr, &to, min(n, CHUNK), false);
        if (!from.repeats)
            with_source(from.format, [&](auto source) { from.data += CHUNK * source.BYTES; });
    }
}

// A norm widens its one operand only once.
template <class X, class Y, bool Same = false>
void dot_as(const Run &x_run, const Run &y_run, Size n, float *sums) {
    constexpr int CHAINS = 4;
    const RunReader<X, false> x(x_run, n);
    const RunReader<Y, false> y(y_run, n);
    Vec straight[CHAINS] = {}, crossed[CHAINS] = {};
    auto add = [&](int chain, Size i, auto... count) __attribute__((always_inline)) {
        const Vec a = x.at(i, count...), b = Same ? a : y.at(i, count...);
        straight[chain] = fma(a, b, straight[chain]);
        crossed[chain] = fma(a, swap_parts(b), crossed[chain]);
    };
    Size i = 0;
    for (; i + CHAINS * PAIRS <= n; i += CHAINS * PAIRS) {
        UNROLL
        for (int chain = 0; chain < CHAINS; chain++) add(chain, i + chain * PAIRS);
    }
    for (; i < n; i += PAIRS) add(0, i, min(n - i, PAIRS));

    auto total = [](const Vec *v, float *to) {
        const Vec all = (v[0] + v[1]) + (v[2] + v[3]);
        to[0] = sum_lanes(evens(all, Vec{}))[0], to[1] = sum_lanes(odds(all, Vec{}))[0];
    };
    total(straight, sums), total(crossed, sums + 2);
}

void dot(const Run *x, const Run *y, Size n, float *sums) {
    with_part(x->format, [&](auto x_part) {
        using X = Complex<decltype(x_part)>;
        if (x->data == y->data && x->format == y->format)
            return dot_as<X, X, true>(*x, *y, n, sums);
        with_part(y->format,
                  [&](auto y_part) { dot_as<X, Complex<decltype(y_part)>>(*x, *y, n, sums); });
    });
}

}  // namespace
}  // namespace sipblas

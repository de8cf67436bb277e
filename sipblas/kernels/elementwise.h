// Operations on runs of complex numbers.
#pragma once

#include "complex.h"
#include "formats.h"

namespace sipblas {
namespace {

// Bytes from an element to its prefetch. The hardware's own prefetcher stops at every page, but
// what follows a short run may not be wanted at all.
INLINE Size reach_of_run(Size n) { return n < 512 ? 0 : STRONG_PREFETCHER ? 4096 : 2048; }

// Vectors in one turn of a loop: a cache line of a half type, or as much as is worth unrolling.
constexpr int TURN_VECTORS = min(CACHE_LINE / 4 / PAIRS, 4);

// Once for each cache line that the vectors of a turn cover. A strong prefetcher is only hindered
// by help, unless nothing is stored.
template <class Type, bool Stores = true>
INLINE void prefetch_run(const char *turn, int vector, Size reach) {
    const Size offset = vector * PAIRS * Type::BYTES;
    if (offset % CACHE_LINE == 0 && !(Stores && STRONG_PREFETCHER))
        prefetch<L1_CACHE>(turn + offset, reach);
}

template <class Type, bool Stores = true>
struct RunReader {
    const char *data;
    Size step = Type::BYTES, reach;

    INLINE RunReader(const Run &run, Size n) : data(run.data), reach(reach_of_run(n)) {}

    INLINE Vec at(Size i, Size count) const { return Type::load(data + i * step, count); }
    // A whole vector of the turn that starts at element i.
    template <int Vector>
    INLINE Vec at(Size i, Constant<Vector>) const {
        prefetch_run<Type, Stores>(data + i * step, Vector, reach);
        return Type::load(data + i * step + Vector * PAIRS * Type::BYTES);
    }
};

// A repeated number is read again and again from one turn of copies, so the loops need no branch.
template <class Type>
INLINE RunReader<Type> repeating_reader(const Run &run, Size n, Vec (&room)[TURN_VECTORS]) {
    RunReader<Type> reader(run, n);
    if (!run.repeats) return reader;
    char *copies = reinterpret_cast<char *>(room);
    const Vec repeated = first_pair(reader.at(0, 1));
    UNROLL
    for (int i = 0; i < TURN_VECTORS; i++) Type::store(copies + i * PAIRS * Type::BYTES, repeated);
    reader.data = copies, reader.step = reader.reach = 0;
    return reader;
}

// Stores compute(i, vector) for the vectors of each whole turn, and compute(i, count) for the ends.
template <class Out, class Compute>
INLINE void fill_run(char *out, Size n, bool stream, Compute compute) {
    constexpr Size TURN = TURN_VECTORS * PAIRS, BYTES = PAIRS * Out::BYTES;
    // Were this a call, `compute` would live in memory, and be read again after every store.
    auto fill_end = [&](Size i, Size end) __attribute__((always_inline)) {
        for (; i < end; i += PAIRS) {
            const Size count = min(end - i, PAIRS);
            Out::store(out + i * Out::BYTES, compute(i, count), count);
        }
    };

    // A store across two cache lines costs double, and streaming is fast only for whole lines.
    const Size to_boundary = -uintptr_t(out) % CACHE_LINE;
    Size i = n < 16 * TURN ? 0 : to_boundary / Out::BYTES;
    fill_end(0, i);
    if (stream && i * Out::BYTES == to_boundary) {
        for (; i + TURN <= n; i += TURN)
            repeat<TURN_VECTORS>([&](auto v) __attribute__((always_inline)) {
                Out::Part::store_streaming(out + i * Out::BYTES + v.VALUE * BYTES, compute(i, v));
            });
        stream_fence();
    }
    for (const Size reach = reach_of_run(n); i + TURN <= n; i += TURN)
        repeat<TURN_VECTORS>([&](auto v) __attribute__((always_inline)) {
            prefetch_run<Out>(out + i * Out::BYTES, v.VALUE, reach);
            Out::store(out + i * Out::BYTES + v.VALUE * BYTES, compute(i, v));
        });
    fill_end(i, n);
}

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

void mul(const Run *x, const Run *y, const Run *out, Size n, bool conj, bool stream) {
    with_part(x->format, [&](auto x_part) {
        with_part(y->format, [&](auto y_part) {
            with_part(out->format, [&](auto out_part) {
                using X = Complex<decltype(x_part)>;
                using Y = Complex<decltype(y_part)>;
                using Out = Complex<decltype(out_part)>;
                if (!y->repeats || x->repeats)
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
    Vec room[2][TURN_VECTORS];
    const auto x = repeating_reader<X>(x_run, n, room[0]);
    if (!y_run)
        return fill_run<Out>(out, n, stream, [&](auto... at) { return scale(x.at(at...), alpha); });
    const auto y = repeating_reader<Out>(*y_run, n, room[1]);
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
    auto add = [&](int chain, auto... at) __attribute__((always_inline)) {
        const Vec a = x.at(at...), b = Same ? a : y.at(at...);
        straight[chain] = fma(a, b, straight[chain]);
        crossed[chain] = fma(a, swap_parts(b), crossed[chain]);
    };
    Size i = 0;
    for (; i + CHAINS * PAIRS <= n; i += CHAINS * PAIRS)
        repeat<CHAINS>([&](auto chain)
                           __attribute__((always_inline)) { add(chain.VALUE, i, chain); });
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

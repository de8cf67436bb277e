// Conversions between complex numbers and a converter's samples, which have an offset and a range.
#pragma once

#include "../common/runs.h"
#include "table.h"

namespace sipblas {
namespace {

void centre(const Scalar *offset, const Run *x, char *out, Size n) {
    const Vec high = splat_pair(offset), low = splat_pair(offset + 1);
    with_source(x->format, [=, from = x->data](auto source) {
        for_each_vector<PAIRS>(n, [=](Size i, Size count) __attribute__((always_inline)) {
            const Vec v = source.load(from + i * source.BYTES, count);
            Complex64::store(out + i * Complex64::BYTES, v - high - low, count);
        });
    });
}

// Adding this rounds to nearest even, and leaves the integer in the last bits.
constexpr float ROUNDER = 0x1.8p23f;

// Pairs of integers, which are stored from floats with ROUNDER added. The type has only its size
// to say: the low bits of a number are the same whether it is signed or not.
template <Size Bytes, bool Swapped = false>
struct IntegerPairs {
    static constexpr Size BYTES = 2 * Bytes;
    using Part = IntegerPairs;

    static INLINE void store(void *to, Vec v, Size n = PAIRS) {
        Words bits = Words(v) & ((1 << 8 * Bytes) - 1);
        if constexpr (Swapped) bits = swap_byte_pairs(bits);
        if constexpr (Bytes == 1)
            bits = Words(evens(Vec(bits), Vec(bits))) | Words(odds(Vec(bits), Vec(bits))) << 8;
        store_shorts(to, truncate(bits), Bytes * n);
    }
    // Samples are too small a share of the traffic to be streamed.
    static INLINE void store_streaming(void *to, Vec v) { store(to, v); }
};

INLINE Vec clamp(Vec v, Vec low, Vec high) {
    v = low > v ? low : v;
    return high < v ? high : v;
}

template <class X, class Out, bool Rounds = true>
void quantize_as(const elementwise::Converter c, const Run &x_run, char *out, Size n) {
    Vec copies[TURN_VECTORS];
    const auto x = repeating_reader<X>(x_run, n, copies);
    // The offset's whole part comes in with the rounding. Added before, it would round twice.
    const Vec offset = splat_pair(&c.offset);
    const Vec whole =
        Rounds ? clamp(offset, splat(c.low), splat(c.high)) + ROUNDER - ROUNDER : Vec{};
    const Vec rest = offset - whole, low = c.low - whole, high = c.high - whole;
    fill_run<Out>(out, n, false, [=](auto... at) __attribute__((always_inline)) {
        Vec v = scale(x.at(at...), c.gain);
        v = clamp(v == v ? v + rest : rest, low, high);
        return Rounds ? v + (whole + ROUNDER) : v;
    });
}

void quantize(const elementwise::Converter *converter, const Run *x, const Run *out, Size n) {
    with_part(x->format, [&](auto part) {
        using X = Complex<decltype(part)>;
        (out->format == IQ_INT8     ? quantize_as<X, IntegerPairs<1>>
         : out->format == COMPLEX64 ? quantize_as<X, Complex64, false>
         : out->format == COMPLEX32 ? quantize_as<X, Complex<Float16>, false>
         : out->format == IQ_INT16
             ? quantize_as<X, IntegerPairs<2>>
             : quantize_as<X, IntegerPairs<2, true>>)(*converter, *x, out->data, n);
    });
}

}  // namespace
}  // namespace sipblas

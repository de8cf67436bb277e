// Real functions of a run of complex numbers, and the first of them: the squared magnitude.
#pragma once

#include "../common/runs.h"

namespace sipblas {
namespace {

// Two vectors of numbers give one of results.
template <Vec (*Function)(Vec, Vec), class X>
void map_to_floats(const char *x, char *out, Size n) {
    const Size reach = reach_of_run(n);
    for_each_vector(n, [&](Size i, Size count) __attribute__((always_inline)) {
        const char *from = x + i * X::BYTES;
        prefetch_run<X>(from, 0, reach);
        const Vec low = X::load(from, min(count, PAIRS));
        const Vec high = count > PAIRS ? X::load(from + PAIRS * X::BYTES, count - PAIRS) : Vec{};
        Float32::store(out + i * Float32::BYTES, Function(evens(low, high), odds(low, high)),
                       count);
    });
}

// `out` is FLOAT32, or COMPLEX64 to take the result in both parts.
template <Vec (*Function)(Vec re, Vec im)>
void map_to_reals(const Run *x, const Run *out, Size n) {
    with_part(x->format, [&](auto part) {
        using X = Complex<decltype(part)>;
        if (out->format == FLOAT32 && x->step)
            return map_to_floats<Function, X>(x->data, out->data, n);
        Vec copies[TURN_VECTORS];
        const auto numbers = repeating_reader<X>(*x, n, copies);
        for_each_vector<PAIRS>(n, [&](Size i, Size count) {
            const Vec v = numbers.at(i, count);
            char *to = out->data + i * element_bytes(out->format);
            Float32::store(to, Function(real_parts(v), imag_parts(v)),
                           out->format == FLOAT32 ? count : 2 * count);
        });
    });
}

INLINE Vec square_of(Vec re, Vec im) { return re * re + im * im; }

void abs2(const Run *x, const Run *out, Size n) { map_to_reals<square_of>(x, out, n); }

}  // namespace
}  // namespace sipblas

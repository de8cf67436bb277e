// The squared magnitudes of a run of complex numbers.
#pragma once

#include "../common/runs.h"

namespace sipblas {
namespace {

// Two vectors of numbers give one of results.
template <class X>
void abs2_to_floats(const char *x, char *out, Size n) {
    const Size reach = reach_of_run(n);
    for_each_vector(n, [&](Size i, Size count) __attribute__((always_inline)) {
        const char *from = x + i * X::BYTES;
        prefetch_run<X>(from, 0, reach);
        Vec low = X::load(from, min(count, PAIRS));
        Vec high = count > PAIRS ? X::load(from + PAIRS * X::BYTES, count - PAIRS) : Vec{};
        low *= low, high *= high;
        Float32::store(out + i * Float32::BYTES, evens(low, high) + odds(low, high), count);
    });
}

void abs2(const Run *x, const Run *out, Size n) {
    with_part(x->format, [&](auto part) {
        using X = Complex<decltype(part)>;
        if (out->format == FLOAT32 && x->step) return abs2_to_floats<X>(x->data, out->data, n);
        Vec room[TURN_VECTORS];
        const auto numbers = repeating_reader<X>(*x, n, room);
        for_each_vector<PAIRS>(n, [&](Size i, Size count) {
            const Vec v = numbers.at(i, count), sums = v * v + swap_parts(v * v);
            char *to = out->data + i * element_bytes(out->format);
            Float32::store(to, sums, out->format == FLOAT32 ? count : 2 * count);
        });
    });
}

}  // namespace
}  // namespace sipblas

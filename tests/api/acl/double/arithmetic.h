// The double's one kernel, in plain loops that share nothing with sipblas.
#pragma once

#include <cmath>
#include <complex>
#include <cstdint>

namespace twin {

using Number = std::complex<float>;

inline float from_half(uint16_t bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                       : exponent == 0 ? std::ldexp(float(fraction), -24)
                                       : std::ldexp(float(fraction + 1024), exponent - 25);
    return bits >> 15 ? -size : size;
}

inline uint16_t to_half(float value) {
    if (std::isnan(value)) return 0x7e00;
    const int sign = std::signbit(value) << 15;
    const float size = std::fabs(value);
    if (size >= 65520) return sign | 0x7c00;
    const int exponent = size < 0x1p-14f ? -14 : std::ilogb(size);
    // The leading one of the rounded significand carries into the exponent's field.
    return sign | (((exponent + 14) << 10) + int(std::nearbyint(std::ldexp(size, 10 - exponent))));
}

inline Number load(const char *numbers, bool half, int64_t index) {
    if (!half) return reinterpret_cast<const Number *>(numbers)[index];
    const auto *parts = reinterpret_cast<const uint16_t *>(numbers) + 2 * index;
    return {from_half(parts[0]), from_half(parts[1])};
}

inline void store(char *numbers, bool half, int64_t index, Number value) {
    if (!half) return void(reinterpret_cast<Number *>(numbers)[index] = value);
    auto *parts = reinterpret_cast<uint16_t *>(numbers) + 2 * index;
    parts[0] = to_half(value.real()), parts[1] = to_half(value.imag());
}

// c = op(a) b, with op(a) m x k, for each of a batch. Every operator of the double is a case of it.
struct Product {
    bool half;
    int64_t batch, m, n, k;
    bool transpose = false, conjugate = false;

    void operator()(const char *a, const char *b, char *c) const {
        for (int64_t item = 0; item < batch; ++item)
            for (int64_t i = 0; i < m; ++i)
                for (int64_t j = 0; j < n; ++j) {
                    Number sum = 0;
                    for (int64_t p = 0; p < k; ++p) {
                        const int64_t place = transpose ? p * m + i : i * k + p;
                        const Number left = load(a, half, item * m * k + place);
                        const Number right = load(b, half, (item * k + p) * n + j);
                        sum += (conjugate ? std::conj(left) : left) * right;
                    }
                    store(c, half, (item * m + i) * n + j, sum);
                }
    }
};

}  // namespace twin

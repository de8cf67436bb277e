// A signal between its samples, from a table of weights.
#pragma once

#include "../common/matrices.h"
#include "table.h"

namespace sipblas {
namespace {

template <class X>
void interpolate_from(const filter::Interpolation f, Size first, Size count, char *gathered,
                      char *results) {
    for (Size i = first; i < first + count; i++, results += Complex64::BYTES) {
        // Farther out, every tap meets the end sample.
        const double given = read<double>(f.positions.data + i * f.positions.step);
        Size whole = given < -0x1p52  ? -(Size(1) << 52)
                     : given > 0x1p52 ? Size(1) << 52
                                      : Size(given);
        whole -= whole > given;
        const double fraction = __builtin_fabs(given) < 0x1p52 ? (given - whole) * f.phases : 0;
        const Size row =
            f.blends ? min(Size(fraction), f.phases - 1) : Size(fraction + 0x1p52 - 0x1p52);
        const Size start = whole - f.taps / 2 + 1;
        const char *x = gathered;
        if (f.x.step == X::BYTES && start >= 0 && start + f.taps <= f.length)
            x = f.x.data + start * X::BYTES;
        else
            for (Size j = 0; j < f.taps; j++)
                memcpy(gathered + j * X::BYTES,
                       f.x.data + max(min(start + j, f.length - 1), 0) * f.x.step, X::BYTES);
        const float *weights = f.table + row * f.pitch;
        const Vec share = splat(float(fraction - row));
        Vec sum = {};
        for_each_vector<PAIRS>(f.taps, [&](Size j, Size some) __attribute__((always_inline)) {
            Vec weight = read<Vec>(weights + 2 * j);
            if (f.blends)
                weight = fma(read<Vec>(weights + f.pitch + 2 * j) - weight, share, weight);
            sum = fma(weight, X::load(x + j * X::BYTES, some), sum);
        });
        sum = sum_lanes<LANES / 2, 2>(sum);
        memcpy(results, &sum, Complex64::BYTES);
    }
}

void interpolate(const filter::Interpolation *f, char *scratch) {
    constexpr Size CHUNK = 256;
    alignas(CACHE_LINE) char results[CHUNK * Complex64::BYTES];
    for (Size first = 0; first < f->count; first += CHUNK) {
        const Size size[3] = {1, 1, min(f->count - first, CHUNK)};
        with_readable(f->x.format, [&](auto type) {
            interpolate_from<decltype(type)>(*f, first, size[2], scratch, results);
        });
        const View to = {f->out.data + first * f->out.step, {0, 0, f->out.step}, f->out.format};
        const View from = {results, {0, 0, Complex64::BYTES}, COMPLEX64};
        SIPBLAS_TIER::copy(&to, &from, size, false);
    }
}

}  // namespace
}  // namespace sipblas

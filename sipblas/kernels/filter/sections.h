// Recursive filters, as second-order sections in transposed direct form II.
//
// Each lane takes a real signal, or one part of a complex one. The arithmetic is in double
// precision, since a pole near the unit circle amplifies every rounding, also a coefficient's.
#pragma once

#include "../common/doubles.h"
#include "../common/formats.h"
#include "../common/shared.h"
#include "table.h"

namespace sipblas {
namespace {

// So many samples of each lane stay in the L1 cache while all sections pass over them.
constexpr Size RECURSION_CHUNK = 128;

// One number for each of LANES lanes.
struct Sample {
    Doubles half[2];
};

// Each section waits for its own last output, so two of them take turns.
template <int Count>
INLINE void run_sections(const double *sections, Sample *state, Sample *samples, Size n) {
    Doubles b[Count][3], a[Count][2], z[Count][2][2];
    UNROLL
    for (int s = 0; s < Count; s++, sections += 6) {
        for (int i = 0; i < 3; i++) b[s][i] = sections[i] - Doubles{};
        for (int i = 0; i < 2; i++) a[s][i] = sections[4 + i] - Doubles{};
        for (int i = 0; i < 4; i++) z[s][i / 2][i % 2] = state[2 * s + i / 2].half[i % 2];
    }
    KEEP_ROLLED
    for (Sample *sample = samples; sample < samples + n; sample++) {
        UNROLL
        for (int h = 0; h < 2; h++) {
            Doubles x = sample->half[h];
            UNROLL
            for (int s = 0; s < Count; s++) {
                const Doubles y = fma(b[s][0], x, z[s][0][h]);
                z[s][0][h] = negated_fma(a[s][0], y, fma(b[s][1], x, z[s][1][h]));
                z[s][1][h] = negated_fma(a[s][1], y, b[s][2] * x);
                x = y;
            }
            sample->half[h] = x;
        }
    }
    UNROLL
    for (int i = 0; i < 4 * Count; i++) state[i / 2].half[i % 2] = z[i / 4][i / 2 % 2][i % 2];
}

INLINE Vec narrowed(const Sample &sample, bool to_odd) {
    HalfVec halves[2];
    for (int h = 0; h < 2; h++)
        halves[h] = to_odd ? round_to_odd(sample.half[h])
                           : __builtin_convertvector(sample.half[h], HalfVec);
    return joined(halves[0], halves[1]);
}

// Copies between the caller's state and the lanes.
INLINE void move_state(const filter::Recursion &f, Sample *lanes, bool reading) {
    for (Size lane = 0; lane < f.signals * f.parts; lane++)
        for (Size i = 0; i < 2 * f.count; i++) {
            char *own = reinterpret_cast<char *>(lanes + i) + lane * sizeof(double);
            char *given = f.state + lane / f.parts * f.state_stride +
                          (i * f.parts + lane % f.parts) * sizeof(double);
            write(reading ? own : given, read<double>(reading ? given : own));
        }
}

Size recursion_scratch(Size count) { return (2 * RECURSION_CHUNK + 2 * count) * sizeof(Sample); }

void recurse(const filter::Recursion *given, char *scratch) {
    const filter::Recursion f = *given;
    // Real signals pass through the copy as complex ones, and so take two vectors for one.
    Vec *moved = reinterpret_cast<Vec *>(scratch);
    Sample *samples = reinterpret_cast<Sample *>(scratch) + RECURSION_CHUNK;
    Sample *state = samples + RECURSION_CHUNK;
    const bool is_real = f.parts == 1;
    const bool to_odd = f.out.format != COMPLEX64 && f.out.format != FLOAT32;
    const View staged = {
        scratch, {0, Complex64::BYTES, (is_real ? 2 : 1) * Size(sizeof(Vec))}, COMPLEX64};
    memset(moved, 0, min(f.length, RECURSION_CHUNK) * sizeof(Sample));
    memset(state, 0, 2 * f.count * sizeof(Sample));
    move_state(f, state, true);
    View x = f.x, out = f.out;
    for (Size first = 0; first < f.length; first += RECURSION_CHUNK) {
        const Size n = min(f.length - first, RECURSION_CHUNK), size[3] = {1, f.signals, n};
        x.data = f.x.data + first * x.stride[2];
        SIPBLAS_TIER::copy(&staged, &x, size, false);
        for (Size t = 0; t < n; t++) {
            const Vec v = is_real ? evens(moved[2 * t], moved[2 * t + 1]) : moved[t];
            samples[t] = {doubles_of<0>(v), doubles_of<1>(v)};
        }
        Size s = 0;
        for (; s + 2 <= f.count; s += 2)
            run_sections<2>(f.sections + 6 * s, state + 2 * s, samples, n);
        if (s < f.count) run_sections<1>(f.sections + 6 * s, state + 2 * s, samples, n);
        if (!f.out.data) continue;
        for (Size t = 0; t < n; t++) {
            const Vec v = narrowed(samples[t], to_odd);
            if (is_real)
                moved[2 * t] = zip_low(v, Vec{}), moved[2 * t + 1] = zip_high(v, Vec{});
            else
                moved[t] = v;
        }
        out.data = f.out.data + first * out.stride[2];
        SIPBLAS_TIER::copy(&out, &staged, size, false);
    }
    move_state(f, state, false);
}

}  // namespace
}  // namespace sipblas

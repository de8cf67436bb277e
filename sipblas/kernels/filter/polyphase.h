// FIR filters and resamplers. Each pair of lanes takes a signal, or a stretch of a long one.
//
// A sample is then a few whole vectors, so any ratio costs only the terms of the outputs that are
// kept, and a sum has one order however the work is cut.
#pragma once

#include "../common/complex.h"
#include "../common/lookahead.h"
#include "table.h"

namespace sipblas {
namespace {

constexpr int SAMPLE_VECTORS = 4;
constexpr Size FILTER_LANES = SAMPLE_VECTORS * PAIRS, SAMPLE_BYTES = SAMPLE_VECTORS * sizeof(Vec);
// A longer filter is applied in parts, which bounds the scratch and the rounding error.
constexpr Size MOST_TAPS = 512;

// A chunk has so many new samples that those which the next one reads again hardly count.
INLINE Size span_of(const filter::Polyphase &f) { return max(4 * min(f.depth, MOST_TAPS), 128); }

Size chunk_of(const filter::Polyphase *f) {
    return max(min(span_of(*f) * f->up / f->down, span_of(*f)), 1);
}

INLINE Size input_bytes(const filter::Polyphase &f) {
    return (span_of(f) + min(f.depth, MOST_TAPS)) * SAMPLE_BYTES;
}

Size polyphase_scratch(const filter::Polyphase *f) {
    return input_bytes(*f) + chunk_of(f) * SAMPLE_BYTES;
}

// Moves `count` samples of each lane, from `first` on, where the signal has them.
void move_samples(const filter::Signal &signal, Size first, Size count, Size lanes, char *buffer,
                  bool reading) {
    auto begin = [&](Size lane) { return max(-first - lane * signal.hop, 0); };
    auto end = [&](Size lane) { return min(signal.length - first - lane * signal.hop, count); };
    if (reading && (lanes < FILTER_LANES || begin(0) || end(lanes - 1) < count))
        memset(buffer, 0, count * SAMPLE_BYTES);
    View outer = signal.view;
    outer.stride[1] += signal.hop * outer.stride[2];
    for (Size lane = 0, next; lane < lanes; lane = next) {
        const Size low = begin(lane), high = end(lane);
        for (next = lane + 1; next < lanes && begin(next) == low && end(next) == high;) next++;
        if (high <= low) continue;
        outer.data = signal.view.data + (lane * outer.stride[1] + (first + low) * outer.stride[2]);
        const View inner = {buffer + low * SAMPLE_BYTES + lane * Complex64::BYTES,
                            {0, Complex64::BYTES, SAMPLE_BYTES},
                            COMPLEX64};
        const Size size[3] = {1, next - lane, high - low};
        SIPBLAS_TIER::copy(reading ? &inner : &outer, reading ? &outer : &inner, size, false);
    }
}

Scalar sample(const Run *x, Size index) {
    Vec v;
    with_readable(x->format, [&](auto type) { v = type.load(x->data + index * x->step, 1); });
    return {v[0], v[1]};
}

struct RealSum {
    static constexpr int FLOATS = 1;
    Vec sum = {};

    static INLINE Vec tap(const float *from) { return splat(*from); }
    INLINE void add(Vec tap, Vec x) { sum = fma(tap, x, sum); }
    INLINE Vec total() const { return sum; }
};

struct ComplexSum : Sum {
    static constexpr int FLOATS = 2;

    static INLINE Factor tap(const float *from) {
        return load_factor(reinterpret_cast<const char *>(from));
    }
};

// Walks from output to output without a division.
struct Phase {
    const Vec *x;
    Size phase, up, whole, rest;

    INLINE void advance() {
        const bool carries = (phase += rest) >= up;
        phase -= carries ? up : 0, x += (whole + carries) * SAMPLE_VECTORS;
    }
};

// Without resampling, adjacent outputs meet the same samples one tap apart, so each is loaded once.
template <class Total, int Outputs>
INLINE void slide_taps(Total (&sums)[Outputs][SAMPLE_VECTORS], const float *taps, Size depth,
                       const Vec *x) {
    auto meet = [&](Size sample, int first, int end) __attribute__((always_inline)) {
        decltype(Total::tap(taps)) own[Outputs];
        UNROLL
        for (int i = first; i < end; i++) own[i] = Total::tap(taps + (sample - i) * Total::FLOATS);
        UNROLL
        for (int j = 0; j < SAMPLE_VECTORS; j++) {
            const Vec v = held(x[sample * SAMPLE_VECTORS + j]);
            UNROLL
            for (int i = first; i < end; i++) sums[i][j].add(own[i], v);
        }
    };
    UNROLL
    for (int i = 0; i < Outputs - 1; i++) meet(i, 0, i + 1);
    KEEP_ROLLED
    for (Size sample = Outputs - 1; sample < depth; sample++) meet(sample, 0, Outputs);
    UNROLL
    for (int i = 1; i < Outputs; i++) meet(depth + i - 1, i, Outputs);
}

template <class Total, int Outputs, bool Slides = false>
INLINE void sum_taps(const filter::Polyphase &f, const float *taps, Size depth, Phase &at, Vec *out,
                     bool add) {
    const Vec *x[Outputs];
    const float *own[Outputs];
    UNROLL
    for (int i = 0; i < Outputs; i++, at.advance())
        x[i] = at.x, own[i] = taps + min(at.phase, f.phases - 1) * f.depth * Total::FLOATS;
    Total sums[Outputs][SAMPLE_VECTORS];
    if (Slides) slide_taps(sums, taps, depth, x[0]), depth = 0;
    KEEP_ROLLED
    for (Size q = 0; q < depth; q++) {
        UNROLL
        for (int i = 0; i < Outputs; i++) {
            const auto tap = Total::tap(own[i] + q * Total::FLOATS);
            UNROLL
            for (int j = 0; j < SAMPLE_VECTORS; j++) sums[i][j].add(tap, x[i][j]);
            x[i] += SAMPLE_VECTORS;
        }
    }
    UNROLL
    for (int i = 0; i < Outputs * SAMPLE_VECTORS; i++) {
        const Vec total = sums[i / SAMPLE_VECTORS][i % SAMPLE_VECTORS].total();
        out[i] = add ? out[i] + total : total;
    }
}

template <class Total, bool Slides = false>
__attribute__((noinline)) void filter_chunk(const filter::Polyphase &f, Size first_tap, Size depth,
                                            Phase at, Size count, Vec *out, bool add,
                                            Stretches &shared) {
    constexpr int OUTPUTS =
        max(min(COMPLEX_ACCUMULATORS * sizeof(Vec) / sizeof(Total) / SAMPLE_VECTORS, 3), 1);
    if (!Slides && OUTPUTS > 1 && f.up == 1 && f.down == 1 && depth >= OUTPUTS)
        return filter_chunk<Total, true>(f, first_tap, depth, at, count, out, add, shared);
    const float *taps = f.taps + first_tap * Total::FLOATS;
    Stretches ahead = shared;
    for (; count >= OUTPUTS; count -= OUTPUTS, out += OUTPUTS * SAMPLE_VECTORS) {
        sum_taps<Total, OUTPUTS, Slides>(f, taps, depth, at, out, add);
        ahead.catch_up_with(OUTPUTS);
    }
    for (; count; count--, out += SAMPLE_VECTORS) sum_taps<Total, 1>(f, taps, depth, at, out, add);
    shared = ahead;
}

void polyphase(const filter::Polyphase *given, char *scratch) {
    const filter::Polyphase &f = *given;
    char *sums = scratch + input_bytes(f);
    Stretches ahead;
    // Stretches of one signal make one run of memory, and the next run follows it.
    auto aim = [&](int index, const filter::Signal &signal, Size first) {
        const Size step = signal.view.stride[2], run = f.lanes * signal.hop;
        if (step == element_bytes(signal.view.format) && f.count == f.out.hop)
            ahead.aim(index, signal.view.data, (first + run) * step, run * step,
                      f.count * ceil_div(f.depth, MOST_TAPS));
    };
    aim(0, f.x, (f.first * f.down + f.offset) / f.up), aim(1, f.out, f.first);
    const Size end = min(f.first + f.count, f.out.length), chunk = chunk_of(&f);
    for (Size first = f.first; first < end; first += chunk) {
        const Size count = min(end - first, chunk), t = first * f.down + f.offset;
        const Size newer = (t + (count - 1) * f.down) / f.up - t / f.up;
        const Phase at = {reinterpret_cast<Vec *>(scratch), t % f.up, f.up, f.down / f.up,
                          f.down % f.up};
        // Parts of a long filter that meet no sample are left out.
        const Size oldest = t / f.up - f.depth + 1, reach = (f.lanes - 1) * f.x.hop + newer;
        const Size first_tap = max(min(-oldest - reach, f.depth - 1), 0) / MOST_TAPS * MOST_TAPS;
        const Size end_tap = max(min(f.depth, f.x.length - oldest), first_tap + 1);
        for (Size tap = first_tap; tap < end_tap; tap += MOST_TAPS) {
            const Size depth = min(f.depth - tap, MOST_TAPS);
            move_samples(f.x, oldest + tap, newer + depth, f.lanes, scratch, true);
            (f.complex_taps ? filter_chunk<ComplexSum>
                            : filter_chunk<RealSum>)(f, tap, depth, at, count,
                                                     reinterpret_cast<Vec *>(sums), tap > first_tap,
                                                     ahead);
        }
        move_samples(f.out, first, count, f.lanes, sums, false);
    }
}

}  // namespace
}  // namespace sipblas

// Reading and writing runs of complex numbers at the speed of memory.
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

// A turn fetches once for each cache line that its vectors cover. A strong prefetcher is only
// hindered by help, unless nothing is stored.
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
INLINE RunReader<Type> repeating_reader(const Run &run, Size n, Vec (&buffer)[TURN_VECTORS]) {
    RunReader<Type> reader(run, n);
    if (run.step) return reader;
    char *copies = reinterpret_cast<char *>(buffer);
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

}  // namespace
}  // namespace sipblas

// One matrix in each vector lane: LANES small matrices are computed as one, with no shuffles.
#pragma once

#include "complex.h"
#include "matrices.h"

namespace sipblas {
namespace {

// Groups of LANES matrices. Steps are in Planars.
struct Lanes {
    Planar *data;
    Size group, row, col;
};

// A record is one matrix's real numbers, contiguous in memory.
struct Records {
    char *data;
    Size stride, count, fields;
};

// Adjacent records of a few fields share vectors, and need fewer shuffles than a transposition.
// Calls body(Constant<fields>) if these are such, and returns how many records it covers.
template <class Part, int Fields = 2, class Body>
INLINE Size with_short_records(const Records &records, Body body) {
    if constexpr (Fields > LANES) {
        return 0;
    } else {
        if (records.fields != Fields || records.stride != Fields * Part::BYTES)
            return with_short_records<Part, 2 * Fields>(records, body);
        body(Constant<Fields>{});
        return records.count / LANES * LANES;
    }
}

// Spare lanes repeat the last record. Writes up to LANES vectors past the last group.
template <class Part>
void load_records(const Records from, Vec *to, Vec signs) {
    auto conjugated = [=](Vec v, int field) { return field % 2 ? flip_signs(v, signs) : v; };
    Size first = with_short_records<Part>(from, [&](auto fields) {
        constexpr int N = fields.VALUE;
        const char *next = from.data;
        for (Size group = 0; group < from.count / LANES; group++, to += N) {
            Vec v[N];
            UNROLL
            for (int i = 0; i < N; i++, next += LANES * Part::BYTES) v[i] = Part::load(next);
            deinterleave<N>(v);
            UNROLL
            for (int i = 0; i < N; i++) to[i] = conjugated(v[i], i);
        }
    });
    for (; first < from.count; first += LANES, to += from.fields) {
        const Size last = from.count - first - 1;
        for (Size field = 0; field < from.fields; field += LANES) {
            const char *next = from.data + first * from.stride + field * Part::BYTES;
            const Size n = min(from.fields - field, LANES);
            Vec v[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++) {
                v[i] = Part::load(next, n);
                next += i < last ? from.stride : 0;
            }
            interleave<LANES>(v);
            UNROLL
            for (int i = 0; i < LANES; i++) to[field + i] = conjugated(v[i], i);
        }
    }
}

// Reads up to LANES vectors past the last group.
template <class Part>
void store_records(const Records to, const Vec *from) {
    Size first = with_short_records<Part>(to, [&](auto fields) {
        constexpr int N = fields.VALUE;
        char *next = to.data;
        for (Size group = 0; group < to.count / LANES; group++, from += N) {
            Vec v[N];
            UNROLL
            for (int i = 0; i < N; i++) v[i] = from[i];
            interleave<N>(v);
            UNROLL
            for (int i = 0; i < N; i++, next += LANES * Part::BYTES) Part::store(next, v[i]);
        }
    });
    for (; first < to.count; first += LANES, from += to.fields) {
        const Size records = to.count - first;
        for (Size field = 0; field < to.fields; field += LANES) {
            char *next = to.data + first * to.stride + field * Part::BYTES;
            const Size n = min(to.fields - field, LANES);
            Vec v[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++) v[i] = from[field + i];
            interleave<LANES>(v);
            UNROLL
            for (int i = 0; i < LANES; i++) {
                if (i < records) Part::store(next + i * to.stride, v[i], n);
            }
        }
    }
}

INLINE Planar *take_lanes(Scratch &scratch, Size count, Size elements) {
    Size bytes = ceil_div(count, LANES) * elements * sizeof(Planar) + LANES * sizeof(Vec);
    return reinterpret_cast<Planar *>(scratch.take(bytes));
}

INLINE bool are_records(const Matrices &matrices) {
    return is_complex(matrices.format) && matrices.is_row_major();
}

// The result is row-major. `staging` has room for the matrices as complex64.
Lanes load_lanes(Matrices from, Planar *to, char *staging, bool conj = false) {
    if (!are_records(from)) from = stage(from, staging);
    const Size elements = from.rows * from.cols;
    const Records records = {from.data, from.stride[0], from.is_shared() ? 1 : from.count,
                             2 * elements};
    with_part(from.format, [&](auto part) {
        load_records<decltype(part)>(records, &to->re, splat(conj ? -0.0f : 0.0f));
    });
    return {to, from.is_shared() ? 0 : elements, from.cols, 1};
}

// Keeps the order that the matrices have in memory.
INLINE Lanes load_lanes_in_any_order(const Matrices &from, Planar *to, char *staging, bool conj) {
    if (from.is_row_major() || !from.is_column_major()) return load_lanes(from, to, staging, conj);
    Lanes lanes = load_lanes(from.transposed(), to, staging, conj);
    return {lanes.data, lanes.group, lanes.col, lanes.row};
}

// `from` is row-major, and are_records(to).
void store_lanes(const Matrices &to, const Planar *from) {
    const Records records = {to.data, to.stride[0], to.count, 2 * to.rows * to.cols};
    with_part(to.format, [&](auto part) { store_records<decltype(part)>(records, &from->re); });
}

}  // namespace
}  // namespace sipblas

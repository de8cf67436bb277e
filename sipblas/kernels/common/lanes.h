// One matrix in each vector lane: LANES small matrices are computed as one, with no shuffles.
#pragma once

#include "complex.h"
#include "matrices.h"

namespace sipblas {
namespace {

// Groups of LANES matrices. Steps are in Planars.
template <class Vector>
struct LanesOf {
    PlanarOf<Vector> *data;
    Size group, row, col;

    INLINE LanesOf(PlanarOf<Vector> *data, Size group, Size row, Size col)
        : data(data), group(group), row(row), col(col) {}
    // gcc's own copy takes two fields at a time, and waits for the stores that made them.
    INLINE LanesOf(const LanesOf &a) : LanesOf(a.data, a.group, a.row, a.col) {}
    LanesOf &operator=(const LanesOf &) = default;

    INLINE LanesOf operator[](Size index) const { return {data + index * group, group, row, col}; }
    INLINE PlanarOf<Vector> &operator()(Size i, Size j) const { return data[i * row + j * col]; }
    INLINE LanesOf from(Size i, Size j) const {
        return {data + i * row + j * col, group, row, col};
    }
    INLINE LanesOf transposed() const { return {data, group, col, row}; }
    // The same, with a step that the compiler knows.
    INLINE LanesOf row_major() const { return {data, group, row, 1}; }
};
using Lanes = LanesOf<Vec>;

// A record is one matrix's real numbers, contiguous in memory, or one row's.
struct Records {
    char *data;
    Size stride, count, fields;
    Size group;  // vectors from one group's lanes to the next

    // gcc's own copy would stall, as that of Lanes does.
    INLINE Records copy() const { return {data, stride, count, fields, group}; }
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
void load_records(const Records &given, Vec *to, Vec signs) {
    const Records from = given.copy();
    auto conjugated = [=](Vec v, int field) { return field % 2 ? flip_signs(v, signs) : v; };
    Size first = with_short_records<Part>(from, [&](auto fields) {
        constexpr int N = fields.VALUE;
        const char *next = from.data;
        for (Size group = 0; group < from.count / LANES; group++, to += from.group) {
            Vec v[N];
            UNROLL
            for (int i = 0; i < N; i++, next += LANES * Part::BYTES) v[i] = Part::load(next);
            deinterleave<N>(v);
            UNROLL
            for (int i = 0; i < N; i++) to[i] = conjugated(v[i], i);
        }
    });
    for (; first < from.count; first += LANES, to += from.group) {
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
void store_records(const Records &given, const Vec *from) {
    const Records to = given.copy();
    Size first = with_short_records<Part>(to, [&](auto fields) {
        constexpr int N = fields.VALUE;
        char *next = to.data;
        for (Size group = 0; group < to.count / LANES; group++, from += to.group) {
            Vec v[N];
            UNROLL
            for (int i = 0; i < N; i++) v[i] = from[i];
            interleave<N>(v);
            UNROLL
            for (int i = 0; i < N; i++, next += LANES * Part::BYTES) Part::store(next, v[i]);
        }
    });
    for (; first < to.count; first += LANES, from += to.group) {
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

// Rows a power of two apart would share the sets of the L1 cache.
constexpr Size lane_pitch(Size cols) { return cols + (cols % 16 == 0); }

INLINE Lanes take_matrices(Scratch &scratch, Size count, Size rows, Size cols) {
    const Size pitch = lane_pitch(cols);
    return {take_lanes(scratch, count, rows * pitch), rows * pitch, pitch, 1};
}

INLINE bool are_records(const Matrices &matrices) {
    return is_complex(matrices.format) && matrices.is_row_major();
}

// Calls body(records, lanes) once, or for each row if the lanes have gaps. Their rows are then
// whole vectors of fields, so that none overruns into another.
template <class Body>
INLINE void for_each_record(const Matrices &matrices, const Lanes &lanes, Body body) {
    const Size rows = lanes.row == matrices.cols ? matrices.rows : 1;
    for (Size row = 0; row < matrices.rows; row += rows)
        body(Records{matrices.data + row * matrices.stride[1], matrices.stride[0], matrices.count,
                     2 * rows * matrices.cols, 2 * lanes.group},
             &lanes(row, 0).re);
}

// Lanes are row-major. `staging` can hold the matrices as complex64.
void load_lanes(const Matrices &from, Lanes to, char *staging, bool conj = false) {
    if (!are_records(from)) return load_lanes(stage(from, staging), to, nullptr, conj);
    with_part(from.format, [&](auto part) {
        for_each_record(from, to, [&](const Records &records, Vec *fields) {
            load_records<decltype(part)>(records, fields, splat(conj ? -0.0f : 0.0f));
        });
    });
}

// Keeps the order that the matrices have in memory, and loads a shared matrix once.
INLINE Lanes load_lanes_in_any_order(const Matrices &from, Planar *to, char *staging, bool conj) {
    const bool flips = !from.is_row_major() && from.is_column_major();
    const Matrices source = flips ? from.transposed() : from;
    const Lanes lanes = {to, from.is_shared() ? 0 : from.rows * from.cols, source.cols, 1};
    load_lanes(from.is_shared() ? source.slice(0, 1) : source, lanes, staging, conj);
    return flips ? lanes.transposed() : lanes;
}

// Storing reads on past the last group, and stale bytes there could overflow as they are narrowed.
INLINE void clear_past_the_end(Planar *end) {
    for (int i = 0; i < PAIRS; i++) end[i] = Planar{};
}

void store_lanes(const Matrices &to, Lanes from, char *staging) {
    if (!are_records(to)) {
        store_lanes(to.dense_at(staging), from, nullptr);
        return copy(to, to.dense_at(staging));
    }
    with_part(to.format,
              [&](auto part) { for_each_record(to, from, store_records<decltype(part)>); });
}

}  // namespace
}  // namespace sipblas

// Copies between any layout and complex64: how awkward operands reach the other kernels.
#pragma once

#include "formats.h"

namespace sipblas {
namespace {

struct CopyAxis {
    Size size, to, from;
};

// Outermost axis first, by the destination's strides, with neighbours merged where they can be.
struct CopyPlan {
    char *to;
    const char *from;
    CopyAxis outer, middle, inner;
    Vec signs;
};

INLINE void exchange(CopyAxis &a, CopyAxis &b) {
    CopyAxis was_a = a;
    a = b, b = was_a;
}

INLINE void order(CopyAxis &outer, CopyAxis &inner) {
    if (outer.size == 1) return;
    if (inner.size == 1 || __builtin_labs(outer.to) < __builtin_labs(inner.to))
        exchange(outer, inner);
}

INLINE void merge(CopyAxis &outer, CopyAxis &inner) {
    if (outer.to != inner.size * inner.to || outer.from != inner.size * inner.from) return;
    inner.size *= outer.size;
    outer.size = 1;
}

template <class Body>
INLINE void for_each_row(const CopyPlan &plan, Body body) {
    const CopyAxis outer = plan.outer, middle = plan.middle;
    char *const to = plan.to;
    const char *const from = plan.from;
    for (Size i = 0; i < outer.size; i++)
        for (Size j = 0; j < middle.size; j++)
            body(to + i * outer.to + j * middle.to, from + i * outer.from + j * middle.from);
}

template <class To, class From>
INLINE void convert(char *to, const char *from, Size n, Vec signs) {
    Size i = 0;
    for (; i + PAIRS <= n; i += PAIRS)
        To::store(to + i * To::BYTES, flip_signs(From::load(from + i * From::BYTES), signs));
    if (i == n) return;
    Vec rest = From::load(from + i * From::BYTES, n - i);
    To::store(to + i * To::BYTES, flip_signs(rest, signs), n - i);
}

template <class To, class From>
void copy_rows(const CopyPlan &plan) {
    for_each_row(plan, [n = plan.inner.size, signs = plan.signs](char *to, const char *from) {
        convert<To, From>(to, from, n, signs);
    });
}

// Rows of N <= PAIRS copies of consecutive numbers share vectors. Leaves the last few rows.
template <class To, class From, int N = 2>
INLINE void fill_short_rows(CopyPlan &plan) {
    if constexpr (N <= PAIRS) {
        if (plan.inner.size != N) return fill_short_rows<To, From, 2 * N>(plan);
        if (plan.outer.size > 1 || plan.middle.from != From::BYTES) return;
        if (plan.middle.to != N * To::BYTES) return;
        for (; plan.middle.size >= PAIRS; plan.middle.size -= PAIRS) {
            const Vec numbers = flip_signs(From::load(plan.from), plan.signs);
            Vec v[N];
            UNROLL
            for (int i = 0; i < N; i++) v[i] = numbers;
            interleave<N, 2>(v);
            UNROLL
            for (int i = 0; i < N; i++) To::store(plan.to + i * PAIRS * To::BYTES, v[i]);
            plan.from += PAIRS * From::BYTES, plan.to += N * PAIRS * To::BYTES;
        }
    }
}

template <class To, class From>
void fill_rows(CopyPlan plan) {
    fill_short_rows<To, From>(plan);
    const Size whole = plan.inner.size / PAIRS * PAIRS, rest = plan.inner.size - whole;
    for_each_row(plan, [=, signs = plan.signs](char *to, const char *from) {
        Vec value = flip_signs(first_pair(From::load(from, 1)), signs);
        for (Size i = 0; i < whole; i += PAIRS) To::store(to + i * To::BYTES, value);
        if (rest) To::store(to + whole * To::BYTES, value, rest);
    });
}

template <class To, class From>
INLINE void transpose_block(char *to, Size to_stride, const char *from, Size from_stride, Size rows,
                            Size cols, Vec signs) {
    Vec v[PAIRS];
    UNROLL
    for (int j = 0; j < PAIRS; j++) {
        v[j] = j < cols ? From::load(from + j * from_stride, rows) : Vec{};
    }
    interleave<PAIRS, 2>(v);
    UNROLL
    for (int i = 0; i < PAIRS; i++) {
        if (i < rows) To::store(to + i * to_stride, flip_signs(v[i], signs), cols);
    }
}

// Transposes one band of up to PAIRS rows of the destination, or else of the source. If the rows
// are too far apart for the hardware to foresee, the next band is fetched meanwhile.
template <class To, class From, bool AlongTo>
INLINE void transpose_band(char *to, Size to_stride, const char *from, Size from_stride, Size width,
                           Size length, Vec signs) {
    const Size pitch = AlongTo ? to_stride : from_stride;
    // Rows that are whole pages apart share one set, where the next band would evict this one.
    const bool far = __builtin_labs(pitch) > 8 * CACHE_LINE && !(AlongTo && pitch % 4096 == 0);
    for_each_vector<PAIRS>(length, [&](Size at, Size count) __attribute__((always_inline)) {
        transpose_block<To, From>(to, to_stride, from, from_stride, AlongTo ? width : count,
                                  AlongTo ? count : width, signs);
        if (far && at * (AlongTo ? To::BYTES : From::BYTES) % CACHE_LINE == 0) {
            UNROLL
            for (int i = PAIRS; i < 2 * PAIRS; i++)
                prefetch<L1_CACHE>(AlongTo ? to : from, i * pitch);
        }
        to += PAIRS * (AlongTo ? To::BYTES : to_stride);
        from += PAIRS * (AlongTo ? from_stride : From::BYTES);
    });
}

// The source is contiguous along the middle axis, and the destination along the inner one.
template <class To, class From, bool AlongTo>
void copy_transposed(const CopyPlan plan) {
    const CopyAxis bands = AlongTo ? plan.middle : plan.inner;
    const Size length = AlongTo ? plan.inner.size : plan.middle.size;
    for (Size matrix = 0; matrix < plan.outer.size; matrix++)
        for_each_vector<PAIRS>(bands.size, [&](Size i, Size width) __attribute__((always_inline)) {
            transpose_band<To, From, AlongTo>(plan.to + matrix * plan.outer.to + i * bands.to,
                                              plan.middle.to,
                                              plan.from + matrix * plan.outer.from + i * bands.from,
                                              plan.inner.from, width, length, plan.signs);
        });
}

// Elements are moved one by one, but converted in vectors.
template <class To, class From>
void copy_scattered(const CopyPlan &plan) {
    constexpr Size CHUNK = 128;
    for_each_row(plan, [=, inner = plan.inner, signs = plan.signs](char *to, const char *from) {
        alignas(64) char gathered[CHUNK * From::BYTES], converted[CHUNK * To::BYTES];
        for (Size start = 0; start < inner.size; start += CHUNK) {
            Size n = min(inner.size - start, CHUNK);
            const char *source = from + start * inner.from;
            char *target = to + start * inner.to;
            if (inner.from != From::BYTES) {
                for (Size i = 0; i < n; i++)
                    memcpy(gathered + i * From::BYTES, source + i * inner.from, From::BYTES);
                source = gathered;
            }
            convert<To, From>(inner.to == To::BYTES ? target : converted, source, n, signs);
            if (inner.to != To::BYTES)
                for (Size i = 0; i < n; i++)
                    memcpy(target + i * inner.to, converted + i * To::BYTES, To::BYTES);
        }
    });
}

template <class To, class From>
void copy_as(CopyPlan &plan) {
    if (plan.inner.to == To::BYTES) {
        if (plan.inner.from == From::BYTES) return copy_rows<To, From>(plan);
        if (plan.inner.from == 0) return fill_rows<To, From>(plan);
        if (plan.outer.from == From::BYTES && plan.outer.size > 1)
            exchange(plan.outer, plan.middle);
        // Rows that lie far apart share the sets of the caches, so each is visited only once.
        if (plan.middle.from == From::BYTES && plan.middle.size > 1)
            return __builtin_labs(plan.middle.to) > __builtin_labs(plan.inner.from)
                       ? copy_transposed<To, From, true>(plan)
                       : copy_transposed<To, From, false>(plan);
    }
    if (plan.inner.size < 16) {
        if (plan.middle.size > plan.inner.size) exchange(plan.middle, plan.inner);
        if (plan.outer.size > plan.inner.size) exchange(plan.outer, plan.inner);
    }
    copy_scattered<To, From>(plan);
}

INLINE void copy_any(const View *to, const View *from, const Size *size, bool conj) {
    auto axis = [&](int i) { return CopyAxis{size[i], to->stride[i], from->stride[i]}; };
    CopyPlan plan = {to->data, from->data, axis(0), axis(1), axis(2), conjugating(conj)};
    order(plan.outer, plan.middle);
    order(plan.middle, plan.inner);
    order(plan.outer, plan.middle);
    merge(plan.outer, plan.middle);
    merge(plan.middle, plan.inner);
    order(plan.outer, plan.middle);

    if (to->format == COMPLEX64)
        with_readable(from->format, [&](auto type) { copy_as<Complex64, decltype(type)>(plan); });
    else if (is_real(to->format))
        with_part(to->format,
                  [&](auto part) { copy_as<RealAsComplex<decltype(part)>, Complex64>(plan); });
    else if (to->format == COMPLEX32)
        copy_as<Complex<Float16>, Complex64>(plan);
    else
        copy_as<Complex<Bfloat16>, Complex64>(plan);
}

}  // namespace
}  // namespace sipblas

// Moves points between the caller's arrays and the lanes: widened, conjugated and transposed on the
// way in; put in order, scaled and rounded on the way out.
#pragma once

#include "butterflies.h"

namespace sipblas {
namespace {

// Groups of LANES transforms, `pitch` Planars apart, of which `lanes` are in use.
struct Groups {
    Planar *data;
    Size pitch, points, lanes;
    const int32_t *order;  // null while the points are in order

    INLINE Planar &at(Size point, Size lane = 0) const {
        return data[size_t(lane) / LANES * pitch + (order ? order[point] : point)];
    }
};

// Memory in which the lanes of a point are adjacent. Point p has `limit - p * pitch` of them.
struct Columns {
    char *data;
    Size stride, limit, pitch;
    int format;

    INLINE Size lanes_at(Size point, Size most) const { return min(limit - point * pitch, most); }
};

// Calls body(part, Constant<numbers in an element>).
template <class Body>
INLINE void with_element(int format, Body body) {
    with_part(format, [&](auto part) {
        is_complex(format) ? body(part, Constant<2>{}) : body(part, Constant<1>{});
    });
}

INLINE bool is_plain(const View &view, int axis) {
    return view.format <= BFLOAT16 && view.stride[axis] == element_bytes(view.format);
}

// `count` is from 1 to LANES.
template <class Part, int Parts>
INLINE Planar load_planar(const char *from, Size count) {
    if constexpr (Parts == 1) return {Part::load(from, count), Vec{}};
    Vec v[2] = {Part::load(from, min(2 * count, LANES))};
    if (count > PAIRS) v[1] = Part::load(from + LANES * Part::BYTES, 2 * count - LANES);
    deinterleave<2>(v);
    return {v[0], v[1]};
}

template <class Part, int Parts>
INLINE void store_planar(char *to, const Planar &z, Size count) {
    if constexpr (Parts == 1) return Part::store(to, z.re, count);
    Vec v[2] = {z.re, z.im};
    interleave<2>(v);
    Part::store(to, v[0], min(2 * count, LANES));
    if (count > PAIRS) Part::store(to + LANES * Part::BYTES, v[1], 2 * count - LANES);
}

// Adding zero keeps a conjugation from making -0, which would turn the angle of -1 to -pi.
INLINE Planar scaled(const Planar &z, const Planar &scale) {
    return {z.re * scale.re, fma(z.im, scale.im, Vec{})};
}

// The hardware's prefetcher does not keep up with points that lie lines apart.
INLINE Size reach_of(const Columns &columns) {
    return __builtin_labs(columns.stride) < 128 ? 0 : 12 * columns.stride;
}

void load_columns(const Columns from, const Groups to, Vec signs) {
    with_element(from.format, [=](auto part, auto parts) {
        constexpr Size BYTES = parts.VALUE * part.BYTES;
        const Size reach = reach_of(from);
        for (Size p = 0; p < to.points; p++) {
            const Size lanes = from.lanes_at(p, to.lanes);
            const char *row = from.data + (lanes > 0 ? p * from.stride : 0);
            Planar *next = to.data + p;
            Size done = 0;
            for_each_vector(lanes, [&](Size i, Size count) __attribute__((always_inline)) {
                for (Size line = 0; reach && line < LANES * BYTES; line += CACHE_LINE)
                    prefetch(row + i * BYTES, reach + line);
                const Planar z = load_planar<decltype(part), parts.VALUE>(row + i * BYTES, count);
                *next = {z.re, flip_signs(z.im, signs)};
                next += to.pitch, done += LANES;
            });
            for (; done < to.lanes; done += LANES, next += to.pitch) *next = {Vec{}, Vec{}};
        }
    });
}

void store_columns(const Columns to, const Groups from, const Planar scale) {
    with_element(to.format, [=](auto part, auto parts) {
        constexpr Size BYTES = parts.VALUE * part.BYTES;
        const Size reach = reach_of(to);
        for (Size p = 0; p < from.points && to.lanes_at(p, from.lanes) > 0; p++) {
            char *row = to.data + p * to.stride;
            const Planar *next = &from.at(p);
            const Size lanes = to.lanes_at(p, from.lanes);
            for_each_vector(lanes, [&](Size i, Size count) __attribute__((always_inline)) {
                for (Size line = 0; reach && line < LANES * BYTES; line += CACHE_LINE)
                    prefetch(row + i * BYTES, reach + line);
                store_planar<decltype(part), parts.VALUE>(row + i * BYTES, scaled(*next, scale),
                                                          count);
                next += from.pitch;
            });
        }
    });
}

// Half types need fewer shuffles if they are transposed while narrow. These return the points done.
template <class Part, int Parts>
INLINE Size load_narrow_rows(const View from, Size length, const Groups to, Vec signs) {
    Size p = 0;
#ifdef SIPBLAS_TRANSPOSE_SHORTS
    if constexpr (Part::BYTES == 2 && Parts == 2)
        for (; p + LANES <= length; p += LANES) {
            const char *row = from.data + p * Complex<Part>::BYTES;
            Words v[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++) {
                v[i] = read<Words>(row);
                row += i + 1 < to.lanes ? from.stride[1] : 0;
            }
            transpose_shorts(v);
            UNROLL
            for (int i = 0; i < PAIRS; i++)
                repeat<2>([&](auto half) __attribute__((always_inline)) {
                    to.data[p + half.VALUE * PAIRS + i] = {
                        Part::widen(half_of<half.VALUE>(v[2 * i])),
                        flip_signs(Part::widen(half_of<half.VALUE>(v[2 * i + 1])), signs)};
                });
        }
#endif
    return p;
}

template <class Part, int Parts>
INLINE Size store_narrow_rows(const View to, Size length, const Groups from, const Planar scale) {
    Size p = 0;
#ifdef SIPBLAS_TRANSPOSE_SHORTS
    if constexpr (Part::BYTES == 2 && Parts == 2)
        for (; p + LANES <= length; p += LANES) {
            Words v[LANES];
            UNROLL
            for (int i = 0; i < PAIRS; i++) {
                const Planar low = scaled(from.at(p + i), scale),
                             high = scaled(from.at(p + PAIRS + i), scale);
                v[2 * i] = join(Part::narrow(low.re), Part::narrow(high.re));
                v[2 * i + 1] = join(Part::narrow(low.im), Part::narrow(high.im));
            }
            transpose_shorts(v);
            UNROLL
            for (int i = 0; i < LANES; i++) {
                if (i < from.lanes)
                    write(to.data + p * Complex<Part>::BYTES + i * to.stride[1], v[i]);
            }
        }
#endif
    return p;
}

// One group, from memory in which the points of a lane are adjacent. Spare lanes repeat the last.
void load_rows(const View from, Size length, const Groups to, Vec signs) {
    with_element(from.format, [=](auto part, auto parts) {
        constexpr int PARTS = parts.VALUE, STEP = LANES / PARTS;
        const Size done = load_narrow_rows<decltype(part), PARTS>(from, length, to, signs);
        for_each_vector<STEP>(length - done, [&](Size p,
                                                 Size count) __attribute__((always_inline)) {
            p += done;
            const char *row = from.data + p * PARTS * part.BYTES;
            Vec v[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++) {
                v[i] = part.load(row, count * PARTS);
                row += i + 1 < to.lanes ? from.stride[1] : 0;
            }
            interleave<LANES>(v);
            UNROLL
            for (int i = 0; i < STEP; i++)
                to.data[p + i] = {v[i * PARTS],
                                  PARTS == 2 ? flip_signs(v[i * PARTS + PARTS - 1], signs) : Vec{}};
        });
    });
    for (Size p = length; p < to.points; p++) to.data[p] = {Vec{}, Vec{}};
}

void store_rows(const View to, Size length, const Groups from, const Planar scale) {
    with_element(to.format, [=](auto part, auto parts) {
        constexpr int PARTS = parts.VALUE, STEP = LANES / PARTS;
        const Size done = store_narrow_rows<decltype(part), PARTS>(to, length, from, scale);
        for_each_vector<STEP>(
            length - done, [&](Size p, Size count) __attribute__((always_inline)) {
                p += done;
                Vec v[LANES];
                UNROLL
                for (int i = 0; i < STEP; i++) {
                    const Planar z = scaled(from.at(p + min(i, count - 1)), scale);
                    v[i * PARTS + PARTS - 1] = z.im, v[i * PARTS] = z.re;
                }
                interleave<LANES>(v);
                char *row = to.data + p * PARTS * part.BYTES;
                UNROLL
                for (int i = 0; i < LANES; i++) {
                    if (i < from.lanes) part.store(row + i * to.stride[1], v[i], count * PARTS);
                }
            });
    });
}

// How the points of an End lie in the groups: point p of lane l is number `first + p * step + l` of
// a split transform. With a step of 0, each lane is a transform of its own.
struct Numbering {
    Size first, step;
};

// Calls multiply(point, factor) for the first `length` points.
template <class Multiply>
INLINE void for_each_factor(const float *window, Size length, const Groups groups, Numbering at,
                            Multiply multiply) {
    for (Size lane = 0; lane < groups.lanes; lane += LANES) {
        if (!at.step) {
            for (Size p = 0; p < length; p++) multiply(groups.at(p, lane), splat_number(window, p));
            continue;
        }
        for (Size p = 0, i = at.first + lane; i < length && p < groups.points; p++, i += at.step) {
            const char *from = reinterpret_cast<const char *>(window + 2 * i);
            multiply(groups.at(p, lane), i + LANES <= length
                                             ? load_planar<Float32, 2>(from, LANES)
                                             : load_planar<Float32, 2>(from, length - i));
        }
    }
}

void apply_window(const fft::End &end, const Groups groups, Numbering at, Vec signs) {
    if (!end.window) return;
    for_each_factor(end.window, end.length, groups, at, [=](Planar &z, const Planar &w) {
        z = z * Planar{w.re, flip_signs(w.im, signs)};
    });
}

// The product is conjugated, for the way back.
void apply_spectrum(const float *spectrum, Size n, const Groups groups, Numbering at) {
    for_each_factor(spectrum, n, groups, at, [](Planar &z, const Planar &w) {
        const Planar product = z * w;
        z = {product.re, -product.im};
    });
}

void make_real(const fft::End &end, const Groups &groups, Numbering at) {
    for (const Size i : end.real) {
        if (i < 0) continue;
        if (!at.step) {
            for (Size lane = 0; lane < groups.lanes; lane += LANES) groups.at(i, lane).im = Vec{};
        } else if (const Size lane = i % at.step - at.first; 0 <= lane && lane < groups.lanes) {
            write(reinterpret_cast<float *>(&groups.at(i / at.step, lane).im) + lane % LANES, 0.0f);
        }
    }
}

}  // namespace
}  // namespace sipblas

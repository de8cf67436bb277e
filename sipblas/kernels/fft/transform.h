// Batches of transforms, and circular convolutions, whose spectra never leave the lanes.
//
// An inverse transform is the forward one between two conjugations.
#pragma once

#include "ends.h"
#include "twiddles.h"

namespace sipblas {
namespace {

// Where the lanes are adjacent in memory, several groups are moved at once, to use whole runs of
// it.
constexpr Size GROUPS_BYTES = 256 << 10, MOST_GROUPS = 8;
// Split transforms whose points are not adjacent are copied, so many bytes at a time.
constexpr Size STAGING_BYTES = 1 << 20;

// Groups a power of two apart would share the sets of the L1 cache. Loads may also overrun a group.
INLINE Size pitch_of(Size points) { return round_up(points, LANES) + 1; }

INLINE Size groups_of(Size points) {
    return max(min(GROUPS_BYTES / sizeof(Planar) / points, MOST_GROUPS), 1);
}

// A stage of a split transform takes so many lanes at once. A short one is in the cache anyway.
INLINE Size width_of(const fft::Plan &plan, const fft::Passes &stage) {
    return LANES * (plan.roots ? groups_of(stage.n) : 1);
}

INLINE Size middle_points(const fft::Plan &plan) {
    return plan.second.n ? ceil_div(plan.first.n, LANES) * pitch_of(plan.second.n) : 0;
}

INLINE bool is_direct(const fft::Plan &plan, const View &view) {
    return is_plain(view, 2) || (!plan.second.n && is_plain(view, 1));
}

INLINE Planar *take_groups(Scratch &scratch, const fft::Plan &plan) {
    const Size points = groups_of(plan.first.n) * pitch_of(plan.first.n);
    return reinterpret_cast<Planar *>(scratch.take(points * sizeof(Planar)));
}

struct Workspace {
    Planar *groups, *middle;
    char *staging[2], *end;
    Size staged;  // transforms that fit each staging buffer

    // This one has no groups yet.
    Workspace(const fft::Transform &t, Scratch scratch, Size middles, Size count) : staged(count) {
        const fft::Plan &plan = *t.plan;
        middle = reinterpret_cast<Planar *>(
            scratch.take(middles * middle_points(plan) * sizeof(Planar)));
        const Size bytes = staged * plan.n * Complex64::BYTES;
        staging[0] = scratch.take(is_direct(plan, t.in.view) ? 0 : bytes);
        staging[1] = scratch.take(is_direct(plan, t.out.view) ? 0 : bytes);
        end = scratch.next;
    }
};

// That of a thread which takes whole transforms.
INLINE Workspace own_workspace(const fft::Transform &t, Scratch scratch) {
    const fft::Plan &plan = *t.plan;
    Planar *groups = take_groups(scratch, plan);
    const Size fitting = STAGING_BYTES / (plan.n * Complex64::BYTES);
    Workspace space(t, scratch, 1, plan.second.n ? max(min(fitting, PAIRS), 1) : LANES);
    space.groups = groups;
    return space;
}

Size scratch_bytes(const fft::Transform *t) { return uintptr_t(own_workspace(*t, {nullptr}).end); }

INLINE View from_transform(View view, Size index) {
    view.data += index * view.stride[1];
    return view;
}

// Complex64 at `buffer`, with adjacent points or else adjacent lanes.
INLINE View dense_view(char *buffer, const fft::Plan &plan) {
    constexpr Size BYTES = Complex64::BYTES;
    if (plan.second.n) return {buffer, {0, plan.n * BYTES, BYTES}, COMPLEX64};
    return {buffer, {0, BYTES, LANES * BYTES}, COMPLEX64};
}

INLINE void copy_points(const View &to, const View &from, Size count, Size length) {
    const Size size[3] = {1, count, length};
    SIPBLAS_TIER::copy(&to, &from, size, false);
}

// Aims at the `count` transforms after those of `view`, if they are one stretch of memory.
INLINE void aim_at_next(Stretches &ahead, int index, const fft::End &end, const View &view,
                        Size count, Size work) {
    const Size bytes = end.length * element_bytes(view.format), stride = view.stride[1];
    if (work && is_plain(view, 2) && stride > 0 && (count == 1 || stride <= bytes))
        ahead.aim(index, view.data, count * stride, (count - 1) * stride + bytes, work);
}

struct Runner {
    const fft::Transform &t;
    const fft::Plan &plan;
    const Workspace &space;
    Vec in_signs, out_signs;
    Planar scale;

    Runner(const fft::Transform &given, const Workspace &own)
        : t(given),
          plan(*t.plan),
          space(own),
          in_signs(splat(t.inverse && !t.spectrum ? -0.0f : 0.0f)),
          out_signs(splat(t.inverse || t.spectrum ? -0.0f : 0.0f)),
          scale(splat(t.scale), flip_signs(splat(t.scale), out_signs)) {}

    void begin(const Groups &groups, Numbering at) const {
        make_real(t.in, groups, at);
        apply_window(t.in, groups, at, in_signs);
    }
    void finish(const Groups &groups, Numbering at) const {
        apply_window(t.out, groups, at, out_signs);
        make_real(t.out, groups, at);
    }

    // The last stage of a group's transform. A convolution then turns back through it.
    void last_stage(const fft::Passes &passes, Planar *group, Numbering at,
                    Stretches &ahead) const {
        run_passes<AFTER>(passes, group, ahead);
        if (!t.spectrum) return;
        apply_spectrum(t.spectrum, plan.n, {group, 0, passes.n, LANES, passes.order}, at);
        run_passes<BEFORE>(passes, group, ahead);
    }

    // Fetches what follows `count` transforms, during their passes over so many points.
    INLINE Stretches ahead_of(const View &in, const View &out, Size count, Size points) const {
        const Size work = t.spectrum ? 2 * points : points;
        Stretches ahead;
        aim_at_next(ahead, 0, t.in, in, count, work);
        aim_at_next(ahead, 1, t.out, out, count, work);
        return ahead;
    }

    // One transform in each lane.
    void in_lanes(const View &in, const View &out, Size lanes) const {
        const fft::Passes &passes = plan.first;
        auto columns = [=](const View &view, Size length) {
            return Columns{view.data, view.stride[2], length * lanes, lanes, view.format};
        };
        Groups groups = {space.groups, pitch_of(plan.n), plan.n, lanes, nullptr};
        Stretches ahead = ahead_of(in, out, lanes, plan.n * passes.count);
        if (is_plain(in, 1))
            load_columns(columns(in, t.in.length), groups, in_signs);
        else
            load_rows(in, t.in.length, groups, in_signs);
        begin(groups, {});
        for (Size lane = 0; lane < lanes; lane += LANES)
            last_stage(passes, &groups.at(0, lane), {}, ahead);
        if (!t.spectrum) groups.order = passes.order;
        finish(groups, {});
        if (is_plain(out, 1))
            store_columns(columns(out, t.out.length), groups, scale);
        else
            store_rows(out, t.out.length, groups, scale);
    }

    // Calls body(piece, order, twiddles, rows) for each square of a group of columns. In `middle`,
    // a row has a lane, and the piece is its part of those columns.
    template <class Body>
    INLINE void for_each_square(Size column, Body body) const {
        const Size rows = plan.first.n, pitch = pitch_of(plan.second.n);
        SquareTwiddles twiddles(plan, column);
        Planar *piece = space.middle + column;
        for_each_vector(rows, [&](Size row, Size count) __attribute__((always_inline)) {
            body(piece, plan.first.order + row, twiddles.next(count), count);
            piece += pitch;
        });
    }

    void twiddle_and_transpose(const Planar *group, Size column) const {
        for_each_square(column, [=](Planar *to, const int32_t *order, const Planar *twiddles,
                                    Size count) __attribute__((always_inline)) {
            Vec re[LANES], im[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++) {
                const Size k = min(i, count - 1);
                const Planar z = group[order[k]] * twiddles[k];
                re[i] = z.re, to[i].im = z.im;
            }
            interleave<LANES>(re);
            UNROLL
            for (int i = 0; i < LANES; i++) to[i].re = re[i], im[i] = to[i].im;
            interleave<LANES>(im);
            UNROLL
            for (int i = 0; i < LANES; i++) to[i].im = im[i];
        });
    }

    void transpose_and_twiddle(Planar *group, Size column) const {
        for_each_square(column, [=](Planar *from, const int32_t *order, const Planar *twiddles,
                                    Size count) __attribute__((always_inline)) {
            Vec re[LANES], im[LANES];
            UNROLL
            for (int i = 0; i < LANES; i++) im[i] = from[i].im;
            interleave<LANES>(im);
            UNROLL
            for (int i = 0; i < LANES; i++) from[i].im = im[i], re[i] = from[i].re;
            interleave<LANES>(re);
            UNROLL
            for (int i = 0; i < LANES; i++) {
                if (i < count) group[order[i]] = Planar{re[i], from[i].im} * twiddles[i];
            }
        });
    }

    // Point row * columns + column goes in, and frequency row + rows * column comes out, so both
    // ends have adjacent lanes.
    static INLINE Columns part_of(const View &view, Size length, Numbering at) {
        const Size bytes = view.stride[2];
        return {view.data + min(at.first, length) * bytes, at.step * bytes, length - at.first,
                at.step, view.format};
    }

    INLINE void store(const View &out, const Groups &groups, Numbering at) const {
        finish(groups, at);
        store_columns(part_of(out, t.out.length, at), groups, scale);
    }

    INLINE Groups columns_from(Size first) const {
        const Size lanes = min(plan.second.n - first, width_of(plan, plan.first));
        return {space.groups, pitch_of(plan.first.n), plan.first.n, lanes, nullptr};
    }

    void down_columns(const View &in, Size first, Stretches &ahead) const {
        const Groups groups = columns_from(first);
        const Numbering at = {first, plan.second.n};
        load_columns(part_of(in, t.in.length, at), groups, in_signs);
        begin(groups, at);
        for (Size lane = 0; lane < groups.lanes; lane += LANES) {
            run_passes<AFTER>(plan.first, &groups.at(0, lane), ahead);
            twiddle_and_transpose(&groups.at(0, lane), first + lane);
        }
    }

    void along_rows(const View &out, Size first, Stretches &ahead) const {
        const Size rows = plan.first.n, pitch = pitch_of(plan.second.n);
        Groups groups = {space.middle + first / LANES * pitch, pitch, plan.second.n,
                         min(rows - first, width_of(plan, plan.second)), nullptr};
        for (Size lane = 0; lane < groups.lanes; lane += LANES)
            last_stage(plan.second, &groups.at(0, lane), {first + lane, rows}, ahead);
        groups.order = plan.second.order;
        if (!t.spectrum) store(out, groups, {first, rows});
    }

    void up_columns(const View &out, Size first, Stretches &ahead) const {
        const Groups groups = columns_from(first);
        for (Size lane = 0; lane < groups.lanes; lane += LANES) {
            transpose_and_twiddle(&groups.at(0, lane), first + lane);
            run_passes<BEFORE>(plan.first, &groups.at(0, lane), ahead);
        }
        store(out, groups, {first, plan.second.n});
    }

    void split(const View &in, const View &out) const {
        const Size rows = plan.first.n, columns = plan.second.n;
        const Size across = width_of(plan, plan.first), down = width_of(plan, plan.second);
        const Size work = ceil_div(columns, LANES) * rows * plan.first.count +
                          ceil_div(rows, LANES) * columns * plan.second.count;
        Stretches ahead = ahead_of(in, out, 1, work);
        for (Size first = 0; first < columns; first += across) down_columns(in, first, ahead);
        for (Size first = 0; first < rows; first += down) along_rows(out, first, ahead);
        for (Size first = 0; t.spectrum && first < columns; first += across)
            up_columns(out, first, ahead);
    }

    void run(Size count) const {
        const bool reads = is_direct(plan, t.in.view), writes = is_direct(plan, t.out.view);
        const bool has_adjacent_lanes =
            !plan.second.n && is_plain(t.in.view, 1) && is_plain(t.out.view, 1);
        const Size step = has_adjacent_lanes ? groups_of(plan.n) * LANES : space.staged;
        for (Size first = 0; first < count; first += step) {
            const Size some = min(count - first, step);
            const View from = from_transform(t.in.view, first),
                       to = from_transform(t.out.view, first);
            const View in = reads ? from : dense_view(space.staging[0], plan);
            const View out = writes ? to : dense_view(space.staging[1], plan);
            if (!reads) copy_points(in, from, some, t.in.length);
            if (plan.second.n)
                for (Size i = 0; i < some; i++)
                    split(from_transform(in, i), from_transform(out, i));
            else
                in_lanes(in, out, some);
            if (!writes) copy_points(to, out, some, t.out.length);
        }
    }
};

void transform(const fft::Transform *t, Size count, char *scratch) {
    const Workspace space = own_workspace(*t, {scratch});
    Runner(*t, space).run(count);
}

}  // namespace
}  // namespace sipblas

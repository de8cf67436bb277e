// Moves one group of matrices between the caller's arrays and the lanes.
//
// An algorithm is a class that takes its buffers from the scratch as it is made. Its `run` does one
// group, and returns the lanes that it trusts.
#pragma once

#include "algebra.h"

namespace sipblas {
namespace {

INLINE Lanes take_matrix(Scratch &scratch, Size rows, Size cols) {
    return take_matrices(scratch, LANES, rows, cols);
}

// The lanes get the order that the square input has in memory.
INLINE Lanes take_square(Scratch &scratch, const Stack &like) {
    const Lanes lanes = take_matrix(scratch, like.rows, like.rows);
    return Matrices{like.view, 1, like.rows, like.rows}.has_contiguous_rows() ? lanes
                                                                              : lanes.transposed();
}

template <class Item>
INLINE Item *take_array(Scratch &scratch, Size count) {
    return reinterpret_cast<Item *>(scratch.take((count + LANES) * sizeof(Item)));
}

// Only a matrix as it was given can tell zeros from what underflows later.
INLINE void find_zero_columns(Lanes a, Size rows, Size cols, Mask *is_zero) {
    Mask starts_with_zero = {};
    for (Size j = 0; j < cols; j++) starts_with_zero |= is_zero[j] = size_bits(a(0, j)) == 0;
    if (all_of(~starts_with_zero)) return;
    for (Size j = 0; j < cols; j++) is_zero[j] = largest_size(a.from(0, j), rows, 1) == 0;
}

struct Group {
    const Batch &batch;
    Size first;
    char *staging;

    INLINE Matrices of(const Stack &stack) const {
        return Matrices{stack.view, batch.count, stack.rows, stack.cols}.slice(first, LANES);
    }
    INLINE void load(int input, Lanes to, bool conj = false) const {
        load_lanes(of(batch.inputs[input]), to, staging, conj);
    }
    // A square matrix of which only one triangle is wanted. The lanes may be in either order.
    INLINE void load_triangle(int input, Lanes to, bool lower, bool conj = false) const {
        const Matrices from = of(batch.inputs[input]);
        if (to.col != 1) return load_triangle(from.transposed(), to.transposed(), !lower, conj);
        load_triangle(from, to, lower, conj);
    }
    INLINE void load_triangle(const Matrices &from, Lanes to, bool lower, bool conj) const {
        if (from.rows <= LANES || !is_complex(from.format) || !from.has_contiguous_rows())
            return load_lanes(from, to, staging, conj);
        with_part(from.format, [&](auto part) {
            for (Size i = 0; i < from.rows; i++) {
                const Size start = lower ? 0 : i, cols = lower ? i + 1 : from.cols - i;
                const Records row = {from.data + i * from.stride[1] + start * from.stride[2],
                                     from.stride[0], from.count, 2 * cols, 0};
                load_records<decltype(part)>(row, &to(i, start).re, splat(conj ? -0.0f : 0.0f));
            }
        });
    }
    // Overwrites a few elements after the last row.
    INLINE void store(int result, Lanes from) const {
        clear_past_the_end(&from(batch.results[result].rows, 0));
        store_lanes(of(batch.results[result]), from, staging);
    }
    INLINE void store_reals(int result, const Vec *from) const {
        const Matrices to = of(batch.results[result]);
        store_records<Float32>({to.data, to.stride[0], to.count, to.cols, 0}, from);
    }
    // The number is not negative. One that is too small for float32 does not become zero.
    INLINE Vec load_number(int input) const {
        const Matrices from = of(batch.inputs[input]);
        auto at = [&](Size lane) {
            const double value = read<double>(from.data + lane * from.stride[0]);
            return value > 0 && value < __FLT_MIN__ ? __FLT_MIN__ : float(value);
        };
        Vec v = splat(at(0));
        for (int lane = 1; lane < from.count && !from.is_shared(); lane++) v[lane] = at(lane);
        for (int lane = from.count; lane < LANES; lane++) v[lane] = v[from.count - 1];
        return v;
    }
};

// Fetches the matrices of the next group while this one is computed, in step with the work that is
// reported. Unlike PacedLookahead, it follows matrices that lie apart.
class NextGroup : public NoLookahead {
   public:
    INLINE NextGroup() {}
    INLINE NextGroup(const Group &group, Size work) {
        const Batch &batch = group.batch;
        // The hardware keeps up with small ones.
        if (batch.inputs[0].rows * batch.inputs[0].cols <= 16) return;
        for (const auto &stack : batch.inputs) add_stream(group, stack);
        for (const auto &stack : batch.results) add_stream(group, stack);
        rate = float(total) / work;
    }

    INLINE void catch_up_with(Size work) {
        if (count) fetch(work);
    }

   private:
    struct {
        uintptr_t start;
        Size stride, bytes, lanes;
    } streams[7];
    Size count = 0, total = 0, offset = 0;
    float rate = 0;

    INLINE void add_stream(const Group &group, const Stack &stack) {
        const Matrices now = group.of(stack);
        const bool is_last = group.first + LANES >= group.batch.count;
        const char *next = is_last ? stack.next : now.data + LANES * now.stride[0];
        if (!now.data || !next || next == now.data ||
            !(now.is_row_major() || now.is_column_major()))
            return;
        const Size bytes = now.matrix_bytes(),
                   lanes = now.stride[0] == bytes || now.is_shared() ? 1 : LANES;
        streams[count] = {uintptr_t(next), now.stride[0],
                          now.stride[0] == bytes ? LANES * bytes : bytes, lanes};
        total += streams[count++].bytes * lanes;
    }

    void fetch(Size work) {
        for (Size due = work * rate + 1; due > 0 && count;) {
            auto &stream = streams[count - 1];
            const Size end = min(offset + due, stream.bytes);
            for (; offset < end; offset += CACHE_LINE, due -= CACHE_LINE)
                prefetch(stream.start, offset);
            if (offset < stream.bytes) return;
            offset = 0, stream.start += stream.stride, count -= --stream.lanes == 0;
        }
    }
};

template <class Algorithm>
Size scratch_for(const Batch *batch) {
    Scratch scratch = {nullptr};
    Algorithm(*batch, scratch);
    Size elements = 0;
    for (const auto &stack : batch->inputs) elements = max(elements, stack.rows * stack.cols);
    for (const auto &stack : batch->results) elements = max(elements, stack.rows * stack.cols);
    take_lanes(scratch, LANES, elements);
    return Size(scratch.next);
}

template <class Algorithm>
void run_groups(const Batch *batch, char *memory) {
    Scratch scratch = {memory};
    Algorithm algorithm(*batch, scratch);
    for (Size first = 0; first < batch->count; first += LANES)
        doubt_the_rest(*batch, first, algorithm.run({*batch, first, scratch.next}));
}

}  // namespace
}  // namespace sipblas

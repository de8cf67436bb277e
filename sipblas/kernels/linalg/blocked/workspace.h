// Moves one matrix at a time between the caller's arrays and the scratch.
//
// An algorithm is a class that takes its buffers from the workspace as it is made. Its `run` does
// one matrix, and has written the results if it returns SOLVED.
#pragma once

#include "../../common/matrices.h"
#include "dense.h"

namespace sipblas::blocked {
namespace {

INLINE View transposed(View view) { return Matrices{view, 0, 0, 0}.transposed(); }

INLINE double number_at(const Stack &stack, Size index) {
    return read<double>(stack.view.data + index * stack.view.stride[0]);
}

// The columns of b that are solved at once.
INLINE Size strip_width(Size side, Size cols) { return min(cols, max(side, 64)); }

class Workspace {
   public:
    Scratch scratch;
    Multiplier multiplier;
    // What the last matrix left in the scratch for this one.
    int kept = NOTHING;

    Workspace(const Batch &batch, char *memory)
        : scratch{memory},
          multiplier{batch.lapack, batch.carry_on},
          staging(take<Number<double>>(STAGED)) {}

    template <class Item>
    Item *take(Size count) {
        return reinterpret_cast<Item *>(scratch.take(count * sizeof(Item)));
    }
    // Columns a power of two apart would share the sets of the L1 cache.
    template <class T = double>
    Dense<T> take(Size rows, Size cols) {
        const Size ld = max(rows, 1) + (rows >= 32 && rows % 16 == 0 ? 4 : 0);
        return {take<Number<T>>(ld * cols), rows, cols, ld};
    }

    // Reads the columns from `first` on, as they are or conjugated.
    template <class T>
    void load(Dense<T> to, View from, Size index, Size first = 0, bool conj = false) {
        const T sign = conj ? -1 : 1;
        for_each_block(from, index, to.rows, first, to.cols, [&](Matrices block, Size i, Size j) {
            const Dense<T> part = to.block(i, j, 0, 0);
            if (from.format == COMPLEX128) return read_block<double, true>(block, part, sign);
            if (from.format == FLOAT64) return read_block<double, false>(block, part, sign);
            read_block<float, true>(stage(block, reinterpret_cast<char *>(staging)), part, sign);
        });
    }

    // Writes element(i, j) to column first + j, with one rounding.
    template <class Element>
    INLINE void store(const Stack &to, Size index, Size first, Size cols, Element element) {
        for_each_block(
            to.view, index, to.rows, first, cols, [&](Matrices block, Size top, Size left) {
                const bool is_double = block.format == COMPLEX128;
                for (Size j = 0; j < block.rows; j++)
                    for (Size i = 0; i < block.cols; i++) {
                        const auto z = element(top + i, left + j);
                        void *at = block.data + j * block.stride[1] + i * block.stride[2];
                        write(is_double ? at : staging + j * block.cols + i,
                              Number<double>{double(z.re), double(z.im)});
                    }
                if (is_double) return;
                SIPBLAS_TIER::narrow(&staging->re, reinterpret_cast<float *>(staging),
                                     2 * block.rows * block.cols, block.format != COMPLEX64);
                copy(block, block.dense_at(reinterpret_cast<char *>(staging)));
            });
    }

    template <class Element>
    INLINE void store_reals(const Stack &to, Size index, Element element) {
        char *at = to.view.data + index * to.view.stride[0];
        for (Size j = 0; j < to.cols; j++, at += to.view.stride[2])
            to.view.format == FLOAT64 ? write(at, element(j)) : write(at, float(element(j)));
    }

    // All bits set is a NaN in every format.
    static void fill_with_nan(const Stack &to, Size index) {
        const View view = to.view;
        Size rows = to.rows, cols = to.cols, run = element_bytes(view.format);
        if (view.stride[2] == run) run *= cols, cols = 1;
        if (view.stride[1] == run && cols == 1) run *= rows, rows = 1;
        for (Size i = 0; i < rows; i++)
            for (Size j = 0; j < cols; j++)
                memset(view.data + index * view.stride[0] + i * view.stride[1] + j * view.stride[2],
                       0xff, run);
    }

   private:
    static constexpr Size STAGED = 4096, STAGED_COLS = 32;
    Number<double> *const staging;

    // Calls body(block, i, j) for transposed blocks that fit the staging, and start at (i, j).
    // Their shape suits either order of the matrix in memory.
    template <class Body>
    INLINE void for_each_block(View view, Size index, Size rows, Size first, Size cols, Body body) {
        const bool fits = rows * cols <= STAGED;
        const Size height = fits ? rows : min(rows, STAGED / min(cols, STAGED_COLS));
        const Size width = fits ? cols : STAGED / height;
        char *const start = view.data + index * view.stride[0] + first * view.stride[2];
        for (Size j = 0; j < cols; j += width)
            for (Size i = 0; i < rows && multiplier.allows(height * width); i += height) {
                view.data = start + i * view.stride[1] + j * view.stride[2];
                const Matrices block = {view, 1, min(rows - i, height), min(cols - j, width)};
                body(block.transposed(), i, j);
            }
    }

    template <class Part, bool IsComplex, class T>
    static void read_block(const Matrices block, Dense<T> to, T sign) {
        for (Size j = 0; j < block.rows; j++) {
            const char *at = block.data + j * block.stride[1];
            for (Size i = 0; i < block.cols; i++, at += block.stride[2])
                to(i, j) = {T(read<Part>(at)),
                            IsComplex ? T(read<Part>(at + sizeof(Part))) * sign : 0};
        }
    }
};

// Where the inputs of the last matrix lay. It outlasts a call in the scratch.
struct Sources {
    const char *data[INPUTS];

    // Returns what is still valid for this matrix.
    int move_to(const Batch &batch, Size index) {
        int kept = ALL_BUT_RIGHT_SIDES;
        for (int i = 0; i < INPUTS; i++) {
            const char *now = batch.inputs[i].view.data + index * batch.inputs[i].view.stride[0];
            if (i != RIGHT_SIDES && now != data[i]) kept = i == NOISE_COV ? NOTHING : COVARIANCE;
            data[i] = now;
        }
        return kept;
    }
};

template <class Algorithm>
Size scratch_for(const Batch *batch) {
    Workspace workspace(*batch, nullptr);
    workspace.take<Sources>(1);
    Algorithm(*batch, workspace);
    return Size(workspace.scratch.next);
}

template <class Algorithm>
void run_each(const Batch *batch, char *memory) {
    Workspace workspace(*batch, memory);
    Sources &sources = *workspace.take<Sources>(1);
    if (batch->kept == NOTHING) sources = {};
    Algorithm algorithm(*batch, workspace);
    const bool is_last_try = batch->method == IN_DOUBLE;
    for (Size i = 0; i < batch->count && !workspace.multiplier.stopped; i++) {
        char &status = batch->status[i * batch->status_stride];
        if (is_last_try && status == SOLVED) continue;
        workspace.kept = sources.move_to(*batch, i);
        if (algorithm.run(i) == SOLVED) continue;
        status = is_last_try ? SINGULAR : DOUBTFUL;
        for (const Stack &result : batch->results)
            if (is_last_try && result.view.data) workspace.fill_with_nan(result, i);
    }
}

}  // namespace
}  // namespace sipblas::blocked

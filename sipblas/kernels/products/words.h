// Half complex numbers for instructions that add up two products of 16-bit floats in each word.
//
// An element of a is one word as it lies in memory. An element of b becomes two, (re, -im) and
// (im, re), so that a real product of words gives the parts of the result side by side.
#pragma once

#include "groups.h"

namespace sipblas {
namespace {

constexpr Size WORD_BYTES = 4;

struct WordOperands {
    const int format;
    char *wide, *a_halves, *b_halves, *b_words;

    WordOperands(const Product &p, Size count, Scratch &scratch)
        : format(p.word_format),
          wide(scratch.take(count * p.k * max(p.m, p.n) * Complex64::BYTES)),
          a_halves(scratch.take(count * p.m * p.k * WORD_BYTES)),
          b_halves(scratch.take(count * p.k * p.n * WORD_BYTES)),
          b_words(scratch.take(count * p.k * p.n * 2 * WORD_BYTES + 2 * sizeof(Vec))) {}

    // Returns them in native byte order, and with contiguous rows if so wanted.
    Matrices halves(const Matrices &given, char *buffer, bool by_rows) const {
        if (given.format == format && (!by_rows || given.has_contiguous_rows())) return given;
        const Matrices staged = stage(given, wide);
        const Matrices made = {
            {buffer, {staged.stride[0] / 2, staged.stride[1] / 2, WORD_BYTES}, format},
            given.count,
            given.rows,
            given.cols};
        copy(made, staged.is_shared() ? staged.slice(0, 1) : staged);
        return made;
    }

    // The words of b take on both conjugations. They lie as complex64 would.
    Matrices words_of(const Product &p, const Matrices &b) const {
        const uint32_t re = uint32_t(p.conj_a == p.conj_b) << 31;
        const uint32_t im = uint32_t(p.conj_a) << 31 | uint32_t(p.conj_b) << 15;
        const Size matrices = b.is_shared() ? 1 : b.count;
        // Rows that follow each other are taken as one.
        const Size rows = b.is_row_major() ? 1 : b.rows, length = b.rows / rows * b.cols;
        char *to = b_words;
        for (Size matrix = 0; matrix < matrices; matrix++)
            for (Size row = 0; row < rows; row++) {
                const char *from = b.data + matrix * b.stride[0] + row * b.stride[1];
                for_each_vector(length, [&](Size j, Size count) __attribute__((always_inline)) {
                    const Words w = Words(load_up_to<Float32>(from + j * WORD_BYTES, count));
                    const Vec for_re = Vec(w ^ re), for_im = Vec((w << 16 | w >> 16) ^ im);
                    write(to, zip_low(for_re, for_im));
                    write(to + sizeof(Vec), zip_high(for_re, for_im));
                    to += 2 * count * WORD_BYTES;
                });
            }
        write(to, Vec{});
        Matrices words = b.dense_at(b_words);
        if (b.is_shared()) words.stride[0] = 0;
        return words;
    }
};

// Keeps the largest size in each lane, as bits, so that a NaN counts as larger than any number.
INLINE Words largest_of(Words so_far, Vec v) {
    const Words size = Words(absolute(v));
    return size > so_far ? size : so_far;
}

// These instructions raise no flag. So a bcomplex32 product whose largest sum may have overflowed,
// or may in its rounding, is summed again in float32, only for the flags. b has contiguous rows.
__attribute__((noinline, cold, unused)) void raise_flags(const Product &p, const Matrices &a,
                                                         const Matrices &b, int result_format) {
    using In = Complex<Bfloat16>;
    for (Size i = 0; i < a.rows; i++)
        for_each_vector<PAIRS>(b.cols, [&](Size j, Size count) {
            Sum sum;
            for (Size step = 0; step < a.cols; step++) {
                const Vec left =
                    flip_signs(In::load(a.data + i * a.stride[1] + step * a.stride[2], 1),
                               conjugating(p.conj_a));
                const Vec right = In::load(b.data + step * b.stride[1] + j * In::BYTES, count);
                sum.add(load_factor(reinterpret_cast<const char *>(&left)),
                        flip_signs(right, conjugating(p.conj_b)));
            }
            compute_for_flags(sum.total());
            if (result_format == BCOMPLEX32) to_bfloat16(sum.total());
        });
}

INLINE bool may_have_overflowed(Words largest) { return !all_of(largest < 0x7f7f8000); }

}  // namespace
}  // namespace sipblas

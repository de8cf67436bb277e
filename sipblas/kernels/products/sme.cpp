// Complex products on Arm's SME.
//
// A column of a and a row of b are each taken as twice as many real numbers. Their outer product
// then has two rows for each row of the result: one by a's real part, and one by its imaginary
// part. Two half operands take a quarter of those instructions, as words.
#include "../engines/sme.h"

#include "words.h"

namespace sipblas {
namespace {

struct OuterMultiplier {
    char *a_staging, *b_staging, *parts;

    static Size group_size(const Product &p) {
        return max(group_elements(p) / (elements_of(p) + p.m * p.n), 1);
    }
    static bool can_write(const Product &, const Matrices &out) {
        return out.has_contiguous_rows();
    }

    OuterMultiplier(const Product &p, Size count, Scratch &scratch)
        : a_staging(scratch.take(count * p.m * p.k * Complex64::BYTES)),
          b_staging(scratch.take(count * p.k * p.n * Complex64::BYTES)),
          parts(scratch.take(2 * count * p.m * p.n * Complex64::BYTES)) {}

    // `steps` has a row for each step of k.
    static Side side_of(const Matrices &steps, char *staging, bool conj) {
        const bool usable = steps.format == COMPLEX64 && !conj && steps.has_contiguous_rows();
        const Matrices m = usable ? steps : stage(steps, staging, conj);
        return {m.data, m.stride[1], ZA_SIDE * sizeof(float), m.stride[0], 2 * m.cols};
    }

    // ZA raises no flags, so a row that is not finite is summed again to learn if it overflowed.
    static void raise_flags(const OuterProducts &o, Size matrix, Size row) {
        for_each_vector(o.right.rows, [&](Size j, Size count) {
            const char *a = o.left.data + matrix * o.left.matrix + row * Complex64::BYTES;
            const char *b = o.right.data + matrix * o.right.matrix + j * sizeof(float);
            Sum sum;
            for (Size step = 0; step < o.steps; step++)
                sum.add(load_factor(a + step * o.left.step),
                        load_floats(b + step * o.right.step, count));
            compute_for_flags(sum.total());
        });
    }

    template <class Part>
    static void combine(const OuterProducts &o, const Matrices &out, Lookahead &ahead) {
        const Size burst = ahead.spread_over_bursts(out.count * out.rows);
        const char *by_re = o.out;
        for (Size matrix = 0; matrix < out.count; matrix++)
            for (Size row = 0; row < out.rows; row++, by_re += 2 * o.out_row) {
                char *to = out.data + matrix * out.stride[0] + row * out.stride[1];
                Vec zeros = {};  // unless a total is not finite
                ahead.burst(burst);
                for_each_vector(
                    2 * out.cols, [&](Size j, Size count) __attribute__((always_inline)) {
                        const char *at = by_re + j * sizeof(float);
                        const Vec by_im = swap_parts(load_floats(at + o.out_row, count));
                        const Vec total = load_floats(at, count) + flip_signs(by_im, real_signs());
                        zeros = fma(total, Vec{}, zeros);
                        Part::store(to + j * Part::BYTES, total, count);
                    });
                if (svptest_any(all_lanes(), svcmpuo_f32(all_lanes(), zeros, zeros)))
                    raise_flags(o, matrix, row);
            }
    }

    void multiply(const Product &p, const Matrices &a, const Matrices &b, const Matrices &out,
                  Lookahead &ahead) {
        const Size row_bytes = p.n * Complex64::BYTES;
        const OuterProducts o = {.left = side_of(a.transposed(), a_staging, p.conj_a),
                                 .right = side_of(b, b_staging, p.conj_b),
                                 .out = parts,
                                 .out_row = row_bytes,
                                 .out_matrix = 2 * p.m * row_bytes,
                                 .steps = p.k,
                                 .count = out.count};
        sum_outer_products<FLOAT32, false>(o);
        with_part(out.format, [&](auto part) { combine<decltype(part)>(o, out, ahead); });
    }
};

struct WordMultiplier : WordOperands {
    using WordOperands::WordOperands;

    static Size group_size(const Product &p) { return OuterMultiplier::group_size(p); }
    static bool can_write(const Product &, const Matrices &out) {
        return out.format == COMPLEX64 && out.has_contiguous_rows();
    }

    void multiply(const Product &p, const Matrices &given_a, const Matrices &given_b,
                  const Matrices &out, Lookahead &ahead) {
        const Matrices steps = halves(given_a.transposed(), a_halves, true);
        const Matrices b = halves(given_b, b_halves, true), words = words_of(p, b);
        auto side_of = [](const Matrices &m, Size rows) {
            return Side{m.data, m.stride[1], ZA_SIDE * WORD_BYTES, m.stride[0], rows};
        };
        const OuterProducts o = {side_of(steps, p.m),
                                 side_of(words, 2 * p.n),
                                 out.data,
                                 out.stride[1],
                                 out.stride[0],
                                 p.k,
                                 out.count};
        ahead.burst(ahead.spread_over_bursts(1));
        // No sum of products of float16 can overflow float32.
        if (format == COMPLEX32) return sum_outer_products<FLOAT16, false>(o);
        sum_outer_products<BFLOAT16, false>(o);
        for (Size matrix = 0; matrix < out.count; matrix++) {
            Words largest = {};
            for (Size row = 0; row < p.m; row++) {
                const char *sums = out.data + matrix * out.stride[0] + row * out.stride[1];
                for_each_vector<PAIRS>(p.n, [&](Size j, Size count) {
                    largest =
                        largest_of(largest, Complex64::load(sums + j * Complex64::BYTES, count));
                });
            }
            if (may_have_overflowed(largest))
                raise_flags(p, steps.slice(matrix, 1).transposed(), b.slice(matrix, 1), COMPLEX64);
        }
    }
};

void multiply(const Product &p, char *scratch) {
    if (p.k > LONGEST_SUM)
        multiply_in_groups<PieceMultiplier<multiply>>(p, {scratch});
    else if (p.word_format != COMPLEX64)
        multiply_in_groups<WordMultiplier>(p, {scratch});
    else
        multiply_in_groups<OuterMultiplier>(p, {scratch});
}

void gemm(const Product *p, char *scratch) { multiply(*p, scratch); }

// An element of the result is held four times, where the vector kernels hold it at most three.
Size scratch_bytes(const Product *p) { return gemm_scratch(p) * 3 / 2; }

}  // namespace

namespace SIPBLAS_TIER {

constexpr products::Table TABLE = {
    .gemm_scratch = scratch_bytes, .gemm = gemm, .row_multiple = ENGINE_SIDE, .dot = nullptr};
SIPBLAS_EXPORT(TABLE);

}  // namespace SIPBLAS_TIER
}  // namespace sipblas

// Inverse, solve and ridge regression for one matrix at a time, at any size, scale and precision.
//
// Scales are kept as exponents, so none can overflow. Ridge regression is least squares with
// sqrt(reg) I under a. Where its normal equations are very ill-conditioned, it factors that matrix
// as L U and takes the normal equations of L, which pivoting keeps far better (Peters and
// Wilkinson). For a result in double precision, either may need the second pass of basis.h.
#pragma once

#include "../common/matrices.h"
#include "dense_lu.h"

namespace sipblas {
namespace {

// Columns of b that are solved at once.
INLINE Size strip_width(const Systems &s) { return min(s.k, max(min(s.m, s.n), 64)); }

template <class T>
class BlockedSolver {
   public:
    BlockedSolver(const Systems &systems, Scratch &scratch, Multiplier &multiplier)
        : s(systems),
          ridge(s.reg.data),
          wide(s.m < s.n),
          side(min(s.m, s.n)),
          depth(max(s.m, s.n)),
          height(ridge ? depth + side : side),
          multiplier(multiplier),
          matrix(take(scratch, height, side)),
          adjoint(take(scratch, side, ridge ? height : 0)),
          gram(take(scratch, side, ridge ? side : 0)),
          upper(take(scratch, side, ridge && !IS_SINGLE ? side : 0)),
          basis(take(scratch, side, ridge && !s.is_retry ? side : 0)),
          tall(take(scratch, ridge && !s.b.data ? 0 : height, strip_width(s))),
          small(take(scratch, side, ridge ? strip_width(s) : 0)),
          vectors(take(scratch, side, 2)),
          row_exponents(take<int>(scratch, depth)),
          column_exponents(take<int>(scratch, side)),
          b_exponents(take<int>(scratch, strip_width(s))),
          places(take<Size>(scratch, ridge ? height : 0)),
          column_order(take<Size>(scratch, ridge ? side : 0)),
          staging(take<Number<double>>(scratch, STAGED)),
          lu{matrix, take<Size>(scratch, side), take<T>(scratch, height),
             ridge ? FLUSHING : PARTIAL, multiplier},
          gram_lu{gram, take<Size>(scratch, side), lu.work, DEFINITE, multiplier} {}

    // Writes the result only if it is SOLVED.
    Status solve(Size index) {
        Status status = load_matrix(index);
        if (status == SOLVED && !multiplier.stopped)
            status = ridge ? factor_ridge(index) : factor_square(index);
        if (status != SOLVED) return IS_SINGLE ? DOUBTFUL : status;
        for (Size first = 0; first < s.k && !multiplier.stopped; first += strip_width(s)) {
            const Size cols = min(s.k - first, strip_width(s));
            const Dense<T> x = !ridge ? solve_square(index, first, cols)
                               : wide ? solve_wide(index, first, cols)
                                      : solve_tall(index, first, cols);
            store(index, first, x.cols, [&](Size i, Size j) {
                return times_two_to(Number<Wide>{x(i, j).re, x(i, j).im},
                                    b_exponents[j] - (wide ? 0 : column_exponents[i]));
            });
        }
        return SOLVED;
    }

    void fill_with_nan(Size index) {
        store(index, 0, s.k, [](Size, Size) { return Number<double>{NOT_A_NUMBER, NOT_A_NUMBER}; });
    }

   private:
    static constexpr bool IS_SINGLE = is_same<T, float>;
    static constexpr Size STAGED = 4096;
    static constexpr double NOT_A_NUMBER = __builtin_nan("");
    using Wide = decltype(T{} + 1.0);

    const Systems &s;
    const bool ridge, wide;
    const Size side, depth, height;
    Multiplier &multiplier;
    // a, or its adjoint if it is wide. For ridge regression it ends as L, and `adjoint` as -L^H.
    const Dense<T> matrix, adjoint, gram, upper, basis, tall, small, vectors;
    int *const row_exponents, *const column_exponents, *const b_exponents;
    Size *const places;        // where each row went
    Size *const column_order;  // as exchanges
    Number<double> *const staging;
    Lu<T> lu, gram_lu;
    bool eliminated = false, has_basis = false;

    template <class Item>
    static Item *take(Scratch &scratch, Size count) {
        return reinterpret_cast<Item *>(scratch.take(count * sizeof(Item)));
    }
    // Columns a power of two apart would share the sets of the L1 cache.
    static Dense<T> take(Scratch &scratch, Size rows, Size cols) {
        const Size ld = rows + (rows >= 32 && rows % 16 == 0 ? 4 : 0);
        return {take<Number<T>>(scratch, ld * cols), rows, cols, ld};
    }

    // Calls body(block, i, j) for transposed blocks that fit the staging, and start at (i, j).
    // Their shape suits either order of the matrix in memory.
    template <class Body>
    INLINE void for_each_block(View view, Size index, Size rows, Size first, Size cols, Body body) {
        const Size height = min(rows, STAGED / min(cols, 32)), width = STAGED / height;
        char *const start = view.data + index * view.stride[0] + first * view.stride[2];
        for (Size j = 0; j < cols; j += width)
            for (Size i = 0; i < rows && multiplier.allows(STAGED); i += height) {
                view.data = start + i * view.stride[1] + j * view.stride[2];
                const Matrices block = {view, 1, min(rows - i, height), min(cols - j, width)};
                body(block.transposed(), i, j);
            }
    }

    // Columns from `first` on, as they are or conjugated.
    void load(Dense<T> to, View from, Size index, Size first, bool conj = false) {
        const T sign = conj ? -1 : 1;
        auto read_block = [=](auto part, Matrices block, Dense<T> to) {
            for (Size j = 0; j < block.rows; j++) {
                const char *at = block.data + j * block.stride[1];
                for (Size i = 0; i < block.cols; i++, at += block.stride[2]) {
                    const auto z = read<Number<decltype(part)>>(at);
                    to(i, j) = {T(z.re), T(z.im) * sign};
                }
            }
        };
        for_each_block(from, index, to.rows, first, to.cols, [&](Matrices block, Size i, Size j) {
            if (from.format == COMPLEX128) return read_block(0.0, block, to.block(i, j, 0, 0));
            read_block(0.0f, stage(block, reinterpret_cast<char *>(staging)), to.block(i, j, 0, 0));
        });
    }

    template <class Element>
    INLINE void store(Size index, Size first, Size cols, Element element) {
        for_each_block(s.out, index, s.n, first, cols, [&](Matrices block, Size top, Size start) {
            const bool is_double = block.format == COMPLEX128;
            for (Size j = 0; j < block.rows; j++)
                for (Size i = 0; i < block.cols; i++) {
                    const auto z = element(top + i, start + j);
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

    // Divides each row by 2**shifts[i], if there are any, and each column by what brings it to
    // about 1 or by 2**least, if that is more. Returns the exponent of the smallest column after.
    int scale_columns(Dense<T> a, const int *shifts, int *exponents, int least = ZERO_EXPONENT) {
        int smallest = 0;
        for (Size j = 0; j < a.cols && multiplier.allows(a.rows); j++) {
            int own = 2 * ZERO_EXPONENT;
            T size = 0;
            for (Size i = 0; i < a.rows && !shifts; i++) {
                const T re = absolute(a(i, j).re), im = absolute(a(i, j).im),
                        part = re > im ? re : im;
                size = part > size ? part : size;
            }
            if (!shifts) own = exponent_of(Number<T>{size, 0});
            for (Size i = 0; i < a.rows && shifts; i++)
                own = max(own, exponent_of(a(i, j)) - shifts[i]);
            const bool is_zero = own < ZERO_EXPONENT / 2, is_finite = own < INFINITE_EXPONENT / 2;
            const int exponent = max(own, least);
            exponents[j] = is_finite && exponent > ZERO_EXPONENT / 2 ? exponent : 0;
            if (is_zero) continue;
            smallest = is_finite ? min(smallest, own - exponent) : ZERO_EXPONENT;
            for (Size i = 0; i < a.rows; i++)
                a(i, j) = times_two_to(a(i, j), -exponents[j] - (shifts ? shifts[i] : 0));
        }
        return smallest;
    }

    // The same for b, where an element may matter however much smaller than the others it is. The
    // largest goes as far above 1 as the smallest needs, but leaves room to grow.
    void scale_right_sides(Dense<T> b, const int *shifts) {
        for (Size j = 0; j < b.cols && multiplier.allows(b.rows); j++) {
            Range range;
            for (Size i = 0; i < b.rows; i++)
                if (b(i, j).size() != 0) range.add(exponent_of(b(i, j)) - (shifts ? shifts[i] : 0));
            const int lift = min(range.spread() / 2, MAX_EXPONENT<T> * 5 / 8);
            const bool is_plain = range.spread() >= 0 && range.most < INFINITE_EXPONENT / 2;
            b_exponents[j] = is_plain ? range.most - lift : 0;
            for (Size i = 0; i < b.rows; i++)
                b(i, j) = times_two_to(b(i, j), -b_exponents[j] - (shifts ? shifts[i] : 0));
        }
    }

    Status load_matrix(Size index) {
        const Dense<T> a = matrix.from_row(0, depth);
        const View transposed = Matrices{s.a, 0, 0, 0}.transposed();
        load(a, wide ? transposed : s.a, index, 0, wide);
        for (Size i = 0; i < depth; i++) row_exponents[i] = ZERO_EXPONENT;
        for (Size j = 0; j < side && multiplier.allows(depth); j++)
            for (Size i = 0; i < depth; i++)
                row_exponents[i] = max(row_exponents[i], exponent_of(a(i, j)));
        for (Size i = 0; i < depth; i++)
            if (row_exponents[i] == INFINITE_EXPONENT ||
                (!ridge && row_exponents[i] == ZERO_EXPONENT))
                return SINGULAR;
        if (ridge) return scale_ridge(a, read<double>(s.reg.data + index * s.reg.stride[0]));
        scale_columns(a, row_exponents, column_exponents);
        return SOLVED;
    }

    // Scaling a row would change the problem, so the rows must not be too far apart for T.
    Status scale_ridge(Dense<T> a, double reg) {
        if (!__builtin_isfinite(reg)) return SINGULAR;
        const Number<Wide> root = {Lu<Wide>::root(reg), 0};
        int smallest = scale_columns(a, nullptr, column_exponents, exponent_of(root));
        if (multiplier.stopped || (reg == 0 && has_zero_column(a))) return SINGULAR;
        int most = ZERO_EXPONENT;
        matrix.from_row(depth, side).clear();
        for (Size j = 0; j < side; j++) {
            matrix(depth + j, j).re = times_two_to(root, -column_exponents[j]).re;
            most = max(most, column_exponents[j]);
        }
        if (reg > 0) smallest = min(smallest, exponent_of(root) - most);
        for (Size i = 0; i < depth; i++) {
            // The row's largest element alone usually shows that it is large enough.
            if (row_exponents[i] == ZERO_EXPONENT || row_exponents[i] - most > -SPREAD) continue;
            int own = ZERO_EXPONENT;
            for (Size j = 0; j < side; j++) own = max(own, exponent_of(a(i, j)));
            smallest = min(smallest, own);
        }
        return smallest > -SPREAD ? SOLVED : DOUBTFUL;
    }
    static bool has_zero_column(Dense<T> a) {
        for (Size j = 0, i; j < a.cols; j++) {
            for (i = 0; i < a.rows && a(i, j).size() == 0;) i++;
            if (i == a.rows) return true;
        }
        return false;
    }
    // In exponents. Its square leaves room for the digits.
    static constexpr int SPREAD = MAX_EXPONENT<T> * 3 / 8;

    Range range_of(const int *exponents) const {
        Range range;
        for (Size i = 0; i < side; i++) range.add(exponents[i]);
        return range;
    }

    T factor_and_judge() { return lu.factor() ? lu.rcond(vectors) : 0; }

    // Scaling the rows changes the pivots, and for some matrices, such as Vandermonde's, for the
    // worse. So where it leaves doubt the rows are also tried as given, and rcond decides.
    Status factor_square(Size index) {
        T rcond = factor_and_judge();
        if (s.gram_depth)
            return suits_normal_equations(rcond, side, s.gram_depth) ? SOLVED : DOUBTFUL;
        if (IS_SINGLE) return rcond > TRUSTED_RCOND ? SOLVED : DOUBTFUL;
        const Range rows = range_of(row_exponents);
        if (!(rcond > TRUSTED_RCOND) && rows.spread() > 3 && rows.spread() < SPREAD) {
            const T scaled = rcond;
            load(matrix, s.a, index, 0);
            for (Size i = 0; i < side; i++) row_exponents[i] = rows.most;
            scale_columns(matrix, row_exponents, column_exponents);
            rcond = factor_and_judge();
            if (!(rcond > scaled) && !is_singular(scaled, side))
                load_matrix(index), rcond = factor_and_judge();
        }
        return is_singular(rcond, side) ? SINGULAR : SOLVED;
    }

    // Of the first `rows` rows; those below are diagonal. One triangle mirrors the other.
    bool factor_gram(Size rows) {
        const Size width = round_up(side / 8 + 1, 2 * LEAF);
        set_adjoint(adjoint, matrix.from_row(0, rows), T(-1), multiplier);
        gram.clear();
        for (Size j = 0; j < side; j += width) {
            const Size cols = min(side - j, width), below = side - j - cols;
            multiplier.subtract(gram.block(j, j, side - j, cols),
                                adjoint.block(j, 0, side - j, rows),
                                matrix.block(0, j, rows, cols));
            set_adjoint(gram.block(j, j + cols, cols, below), gram.block(j + cols, j, below, cols),
                        T(1), multiplier);
        }
        for (Size i = rows; i < height; i++)
            gram(i - rows, i - rows).re += matrix(i, i - rows).square();
        return gram_lu.factor();
    }

    // The largest first, or the rows of reg would fill with numbers that dwarf it.
    void sort_columns(bool is_damped) {
        for (Size j = 0; j < side; j++) places[j] = is_damped ? column_exponents[j] : 0;
        for (Size j = 0; j < side; j++) {
            Size largest = j;
            for (Size i = j + 1; i < side; i++)
                if (places[i] > places[largest]) largest = i;
            column_order[j] = largest, places[largest] = places[j];
            if (multiplier.allows(height)) exchange_columns(matrix, j, largest);
        }
    }

    Status factor_ridge(Size index) {
        eliminated = has_basis = false;
        const bool is_damped = read<double>(s.reg.data + index * s.reg.stride[0]) > 0;
        const Range columns = range_of(column_exponents);
        const int imbalance = is_damped ? min(columns.spread(), 64) : 0;
        const T least_rcond = __builtin_ldexp(trusted_rcond_in_double(min(depth, 1024)), imbalance);
        lu.a.rows = is_damped ? height : depth;
        // If the lanes had the range, they doubted the rank, and the Gram matrix would often fail.
        const bool has_failed = s.is_hard &&
                                is_in_range_for_products(__builtin_ldexp(1, columns.least)) &&
                                is_in_range_for_products(__builtin_ldexp(1, columns.most));
        if (!has_failed && least_rcond < 1 && factor_gram(depth))
            if (const T rcond = gram_lu.rcond(vectors); rcond > least_rcond)
                return suits_normal_equations(rcond, side, min(depth, LONGEST_PIECE))
                           ? SOLVED
                           : second_pass(lu.a.rows);
        sort_columns(is_damped);
        if (!lu.factor()) return SINGULAR;
        if (!is_damped && is_singular(lu.rcond(vectors), side)) return SINGULAR;
        eliminated = true;
        upper.clear();
        for (Size j = 0; j < side; j++)
            for (Size i = 0; i <= j; i++) upper(i, j) = matrix(i, j), matrix(i, j) = {T(i == j), 0};
        if (!factor_gram(height)) return SINGULAR;
        // The errors of L's normal equations are multiplied by U's whole condition number.
        return second_pass(height);
    }

    // Leaves Gram's factor L below the diagonal of `basis`, and its adjoint above.
    Status second_pass(Size rows) {
        if (s.is_retry) return SOLVED;
        has_basis = true;
        for (Size j = 0; j < side && multiplier.allows(side); j++)
            for (Size i = j + 1; i < side; i++)
                basis(i, j) = gram(i, j), basis(j, i) = gram(i, j).conjugate();
        const Dense<T> across = adjoint.block(0, 0, side, rows);
        set_adjoint(across, matrix.from_row(0, rows), T(1), multiplier);
        solve_triangle<true, true>(basis, across, multiplier);
        set_adjoint(matrix, across, T(1), multiplier);
        return factor_gram(rows) ? SOLVED : SINGULAR;
    }

    Dense<T> solve_square(Size index, Size first, Size cols) {
        const Dense<T> x = tall.block(0, 0, side, cols);
        if (s.b.data) {
            load(x, s.b, index, first);
            scale_right_sides(x, row_exponents);
            lu.solve(x);
        } else {
            for (Size j = 0; j < side; j++) b_exponents[j] = -row_exponents[j];
            lu.invert(x);
        }
        return x;
    }

    // U^-1 (L^H L)^-1 L^H b
    Dense<T> solve_tall(Size index, Size first, Size cols) {
        const Dense<T> x = small.block(0, 0, side, cols), b = tall.block(0, 0, height, cols);
        if (s.b.data) {
            load(b.from_row(0, depth), s.b, index, first);
            scale_right_sides(b.from_row(0, depth), nullptr);
            b.from_row(depth, side).clear();
            if (eliminated) lu.exchange_rows(b, 0, side);
            x.clear();
            multiplier.subtract(x, adjoint.block(0, 0, side, eliminated ? height : depth), b);
        } else {
            if (first == 0) find_places();
            for (Size j = 0; j < cols; j++) {
                for (Size i = 0; i < side; i++) x(i, j) = adjoint(i, places[first + j]) * T(-1);
                b_exponents[j] = 0;
            }
        }
        gram_lu.solve(x);
        if (has_basis) solve_triangle<false, true>(basis, x, multiplier);
        if (eliminated) {
            solve_triangle<false, false>(upper, x, multiplier);
            exchange(x, column_order, 0, side, true, multiplier);
        }
        return x;
    }

    // The adjoint of that: L (L^H L)^-1 U^-H b
    Dense<T> solve_wide(Size index, Size first, Size cols) {
        const Dense<T> b = small.block(0, 0, side, cols), x = tall.block(0, 0, height, cols);
        load(b, s.b, index, first);
        scale_right_sides(b, column_exponents);
        if (eliminated) {
            exchange(b, column_order, 0, side, false, multiplier);
            if (first == 0) set_adjoint(adjoint, upper, T(1), multiplier);
            solve_triangle<true, false>(adjoint, b, multiplier);
        }
        if (has_basis) solve_triangle<true, true>(basis, b, multiplier);
        gram_lu.solve(b);
        for (Size j = 0; j < cols; j++)
            for (Size i = 0; i < side; i++) b(i, j) = b(i, j) * T(-1);
        x.clear();
        multiplier.subtract(x, matrix, b);
        if (eliminated) lu.exchange_rows(x, 0, side, true);
        return x;
    }

    void find_places() {
        for (Size i = 0; i < height; i++) places[i] = i;
        for (Size i = eliminated ? side - 1 : -1; i >= 0; i--) {
            const Size was = places[i];
            places[i] = places[lu.pivots[i]], places[lu.pivots[i]] = was;
        }
    }
};

// Only ridge regression can need more range than double precision has.
INLINE Size blocked_scratch(const Systems &s) {
    Scratch scratch = {nullptr};
    Multiplier unused = {};
    if (s.method == BLOCKED)
        BlockedSolver<float>(s, scratch, unused);
    else if (s.reg.data)
        BlockedSolver<long double>(s, scratch, unused);
    else
        BlockedSolver<double>(s, scratch, unused);
    return Size(scratch.next);
}

template <class T>
void solve_blocked(const Systems &s, char *memory) {
    Scratch scratch = {memory};
    Multiplier multiplier = {s.subtract, s.carry_on};
    BlockedSolver<T> solver(s, scratch, multiplier);
    for (Size i = 0; i < s.count && !multiplier.stopped; i++) {
        if (s.method == BLOCKED_DOUBLE && s.status[i * s.status_stride] == SOLVED) continue;
        Status status = solver.solve(i);
        if constexpr (is_same<T, double>) {
            if (status == DOUBTFUL) {
                scratch = {memory};
                status = BlockedSolver<long double>(s, scratch, multiplier).solve(i);
            }
            if (status != SOLVED) solver.fill_with_nan(i), status = SINGULAR;
        }
        if (status != SOLVED) s.status[i * s.status_stride] = status;
    }
}

}  // namespace
}  // namespace sipblas

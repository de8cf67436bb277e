// Column-major complex matrices of any precision, and products of them.
#pragma once

#include "lapack.h"

namespace sipblas::blocked {
namespace {

INLINE float absolute(float x) { return __builtin_fabsf(x); }
INLINE double absolute(double x) { return __builtin_fabs(x); }
INLINE long double absolute(long double x) { return __builtin_fabsl(x); }

template <class T>
struct Number {
    T re, im;

    INLINE T size() const { return absolute(re) + absolute(im); }
    INLINE T square() const { return re * re + im * im; }
    INLINE Number conjugate() const { return {re, -im}; }
    INLINE Number operator*(T by) const { return {re * by, im * by}; }
    INLINE Number operator*(Number z) const {
        return {re * z.re - im * z.im, re * z.im + im * z.re};
    }
    INLINE void operator-=(Number z) { re -= z.re, im -= z.im; }
};

// These lie below the exponent of any number and above any finite one, however it is shifted.
constexpr int ZERO_EXPONENT = -(1 << 20), INFINITE_EXPONENT = 1 << 20;

// The extremes of some exponents. The spread of none is negative.
struct Range {
    int least = INFINITE_EXPONENT, most = ZERO_EXPONENT;

    INLINE void add(int exponent) { least = min(least, exponent), most = max(most, exponent); }
    INLINE int spread() const { return most - least; }
};

template <class T>
constexpr int MAX_EXPONENT = is_same<T, float>    ? __FLT_MAX_EXP__ - 2
                             : is_same<T, double> ? __DBL_MAX_EXP__ - 2
                                                  : __LDBL_MAX_EXP__ - 2;

__attribute__((noinline)) inline int rare_exponent_of(long double re, long double im) {
    if (!__builtin_isfinite(re) || !__builtin_isfinite(im)) return INFINITE_EXPONENT;
    return __builtin_ilogbl(__builtin_fmaxl(__builtin_fabsl(re), __builtin_fabsl(im)));
}

// Returns the exponent of the larger part.
template <class T>
INLINE int exponent_of(Number<T> z) {
    const double parts[2] = {double(z.re), double(z.im)};
    const uint64_t re = read<uint64_t>(parts) << 1, im = read<uint64_t>(parts + 1) << 1;
    const int biased = max(re >> 53, im >> 53);
    if (0 < biased && biased < 2047) return biased - 1023;
    // A long double may be too small for a double, and yet not be zero.
    return (re | im) || z.size() != 0 ? rare_exponent_of(z.re, z.im) : ZERO_EXPONENT;
}

template <class T>
INLINE Number<T> times_two_to(Number<T> z, int exponent) {
    if (__builtin_abs(exponent) > min(MAX_EXPONENT<T>, MAX_EXPONENT<double>))
        return {T(__builtin_scalbnl(z.re, exponent)), T(__builtin_scalbnl(z.im, exponent))};
    const uint64_t bits = uint64_t(exponent + 1023) << 52;
    return z * T(read<double>(&bits));
}

template <class T>
struct Dense {
    Number<T> *data;
    Size rows, cols, ld;

    INLINE Number<T> &operator()(Size i, Size j) const { return data[i + j * ld]; }
    INLINE Dense block(Size i, Size j, Size height, Size width) const {
        return {data + i + j * ld, height, width, ld};
    }
    INLINE Dense from_row(Size i, Size height) const { return block(i, 0, height, cols); }
    INLINE void clear() const {
        for (Size j = 0; j < cols; j++) memset(data + j * ld, 0, rows * sizeof *data);
    }
};

INLINE bool is_finite(Dense<double> a) {
    bool finite = true;
    for (Size j = 0; j < a.cols; j++)
        for (Size i = 0; i < a.rows; i++)
            finite &= (a(i, j).re - a(i, j).re) == (a(i, j).im - a(i, j).im);
    return finite;
}

INLINE void find_finite_columns(Dense<double> a, bool *finite) {
    for (Size j = 0; j < a.cols; j++) finite[j] = is_finite(a.block(0, j, a.rows, 1));
}

// For a result of finite operands, in which a NaN would mean a singular matrix. BLAS may have
// overflowed on another thread, so this raises the flag itself.
INLINE Number<double> overflowed_if_nan(Number<double> z) {
    if (z.re - z.re == z.im - z.im) return z;
    volatile double largest = __DBL_MAX__;
    largest = largest * 2;
    return z.re == z.re && z.im == z.im ? z : Number<double>{largest, __builtin_nan("")};
}

template <class T, int Bytes>
struct VectorOf {
    typedef T Type __attribute__((vector_size(Bytes)));
};

template <int Lanes>
constexpr int alternate_lane(int i) {
    return i % 2 * Lanes + i;
}

// c -= a @ b for a tile of c that is Vectors high and Cols wide.
template <class Vector, int Vectors, int Cols, class T>
INLINE void subtract_tile(Dense<T> c, Dense<T> a, Dense<T> b) {
    constexpr int PARTS = sizeof(Vector) / sizeof(T);
    Vector by_re[Vectors][Cols] = {}, by_im[Vectors][Cols] = {};
    for (Size p = 0; p < a.cols; p++) {
        UNROLL
        for (int j = 0; j < Cols; j++) {
            const Vector re = b(p, j).re - Vector{}, im = b(p, j).im - Vector{};
            UNROLL
            for (int i = 0; i < Vectors; i++) {
                const Vector column = read<Vector>(&a(i * PARTS / 2, p));
                by_re[i][j] += column * re, by_im[i][j] += column * im;
            }
        }
    }
    UNROLL
    for (int n = 0; n < Vectors * Cols; n++) {
        const int i = n % Vectors, j = n / Vectors;
        const Vector crossed = shuffle<partner_lane<1>>(by_im[i][j], by_im[i][j]);
        const Vector sum =
            shuffle<alternate_lane<PARTS>>(by_re[i][j] - crossed, by_re[i][j] + crossed);
        write(&c(i * PARTS / 2, j), read<Vector>(&c(i * PARTS / 2, j)) - sum);
    }
}

// Takes the rows that fill such tiles, and leaves the rest to smaller ones.
template <int Bytes, int Vectors, class T>
INLINE void subtract_tiles(Dense<T> c, Dense<T> a, Dense<T> b) {
    using Vector = typename VectorOf<T, Bytes>::Type;
    constexpr Size HEIGHT = Vectors * Bytes / sizeof(Number<T>);
    constexpr int COLS = COMPLEX_ACCUMULATORS >= 16 ? 4 : 2;
    for (; c.rows >= HEIGHT; c.rows -= HEIGHT, c.data += HEIGHT, a.data += HEIGHT) {
        Size j = 0;
        for (; j + COLS <= c.cols; j += COLS)
            subtract_tile<Vector, Vectors, COLS>(c.block(0, j, 0, 0), a, b.block(0, j, 0, 0));
        for (; j < c.cols; j++)
            subtract_tile<Vector, Vectors, 1>(c.block(0, j, 0, 0), a, b.block(0, j, 0, 0));
    }
    if constexpr (Vectors > 1)
        subtract_tiles<Bytes, 1>(c, a, b);
    else if constexpr (HEIGHT > 1)
        subtract_tiles<Bytes / 2, 1>(c, a, b);
}

// Short pieces of a long sum stay in the L1 cache, and round less.
constexpr Size LONGEST_PIECE = 128;

// Where the products of a solver go, and how it learns that it should give up.
struct Multiplier {
    // These count multiply-adds. BLAS is quicker past the first, and Ctrl-C waits for the second.
    static constexpr Size LEAST_BLAS_CALL = 1 << 16, LARGEST_BLAS_CALL = 1 << 29;
    static constexpr Size WORK_BETWEEN_QUESTIONS = 1 << 16;

    const Lapack *lapack;  // It may be null.
    bool (*carry_on)();
    bool stopped = false;
    Size unreported = 0;

    // Whether to go on with a step of about this many multiply-adds.
    INLINE bool allows(Size work) {
        if ((unreported += work) > WORK_BETWEEN_QUESTIONS) unreported = 0, stopped = !carry_on();
        return !stopped;
    }

    // c -= a @ b
    template <class T>
    __attribute__((noinline)) void subtract(Dense<T> c, Dense<T> a, Dense<T> b) {
        if (!allows(c.rows * c.cols * a.cols) || a.cols == 0) return;
        if constexpr (is_same<T, long double>) {
            for (Size j = 0; j < c.cols; j++)
                for (Size p = 0; p < a.cols && allows(c.rows); p++)
                    for (Size i = 0; i < c.rows; i++) c(i, j) -= a(i, p) * b(p, j);
        } else if (lapack && c.rows * c.cols * a.cols > LEAST_BLAS_CALL && c.cols > 4) {
            subtract_by_blas(c, a, b);
        } else {
            for (Size p = 0; p < a.cols; p += LONGEST_PIECE)
                subtract_tiles<sizeof(Vec), 2>(
                    c, a.block(0, p, a.rows, min(a.cols - p, LONGEST_PIECE)), b.block(p, 0, 0, 0));
        }
    }

    // Halves the longest side, until one call is short enough. A thin product waits for memory.
    template <class T>
    void subtract_by_blas(Dense<T> c, Dense<T> a, Dense<T> b) {
        const Size m = c.rows, n = c.cols, k = a.cols, longest = max(max(m, n), k),
                   half = longest / 2;
        if (max(m, 32) * max(n, 32) * max(k, 32) <= LARGEST_BLAS_CALL) {
            const Number<T> minus_one = {-1, 0}, one = {1, 0};
            call(lapack, lapack->gemm[is_same<T, double>], "N", "N", m, n, k, &minus_one, a.data,
                 a.ld, b.data, b.ld, &one, c.data, c.ld);
        } else if (longest == k) {
            subtract(c, a.block(0, 0, m, half), b);
            subtract(c, a.block(0, half, m, k - half), b.block(half, 0, 0, 0));
        } else if (longest == m) {
            subtract(c.from_row(0, half), a.from_row(0, half), b);
            subtract(c.from_row(half, m - half), a.from_row(half, m - half), b);
        } else {
            subtract(c.block(0, 0, m, half), a, b);
            subtract(c.block(0, half, m, n - half), a, b.block(0, half, 0, 0));
        }
    }
};

// to = factor * from^H, in bands whose cache lines are used whole. A band down all of a tall
// matrix would fault in every page of `to` while Ctrl-C waits.
template <class T>
void set_adjoint(Dense<T> to, Dense<T> from, T factor, Multiplier &multiplier) {
    constexpr Size BAND = 8, STRETCH = 4096;
    for (Size top = 0; top < from.rows; top += STRETCH) {
        const Size end = min(top + STRETCH, from.rows);
        for (Size first = 0; first < from.cols && multiplier.allows(BAND * (end - top));
             first += BAND)
            for (Size i = top; i < end; i++)
                for (Size j = first; j < min(first + BAND, from.cols); j++)
                    to(j, i) = from(i, j).conjugate() * factor;
    }
}

}  // namespace
}  // namespace sipblas::blocked

// The twiddles between the two stages of a split transform.
#pragma once

#include "../common/doubles.h"
#include "butterflies.h"

namespace sipblas {
namespace {

// A root of unity in each lane. In double precision, its powers lose no digit that float32 has.
struct WideRoots {
    Doubles re[2], im[2];

    INLINE void operator*=(const WideRoots &by) {
        for (int i = 0; i < 2; i++) {
            const Doubles real = re[i] * by.re[i] - im[i] * by.im[i];
            im[i] = re[i] * by.im[i] + im[i] * by.re[i], re[i] = real;
        }
    }
    static INLINE Vec rounded(const Doubles (&halves)[2]) {
        const HalfVec both[2] = {__builtin_convertvector(halves[0], HalfVec),
                                 __builtin_convertvector(halves[1], HalfVec)};
        return read<Vec>(both);
    }
    INLINE Planar rounded() const { return {rounded(re), rounded(im)}; }
};

// Gives those of one group of columns, LANES rows at a time. A table for a long transform would be
// as large as the signal, and slower to read than they are to make.
class SquareTwiddles {
    const Planar *table;
    WideRoots corner, step;
    Planar of_row[LANES], square[LANES];

   public:
    INLINE SquareTwiddles(const fft::Plan &plan, Size column)
        : table(reinterpret_cast<const Planar *>(plan.twiddles)) {
        if (table) {
            table += column / LANES * plan.first.n;
            return;
        }
        WideRoots root;
        memcpy(&root, plan.roots + 2 * column, sizeof root);
        corner = step = {{Doubles{} + 1, Doubles{} + 1}, {}};
        for (Planar &each : of_row) each = step.rounded(), step *= root;
    }

    INLINE const Planar *next(Size rows) {
        if (table) return (table += rows) - rows;
        const Planar factor = corner.rounded();
        corner *= step;
        for (int i = 0; i < LANES; i++) square[i] = of_row[i] * factor;
        return square;
    }
};

}  // namespace
}  // namespace sipblas

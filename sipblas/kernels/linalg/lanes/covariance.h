// Cholesky's factor of a covariance, in double precision where interference calls for it.
//
// Float32 loses a digit of the factor for each 10 dB of interference over the noise. Rounding an
// accurate factor loses only one for each 20 dB, so the whitening can stay in float32.
#pragma once

#include "triangular.h"

namespace sipblas {
namespace {

class Covariance {
   public:
    const Lanes l;

    // What it takes from the scratch is in use only while it factors.
    Covariance(const Batch &batch, Lanes l, Scratch &scratch)
        : l(l),
          n(batch.inputs[NOISE_COV].rows),
          given(take_square(scratch, batch.inputs[NOISE_COV])),
          half(reinterpret_cast<PlanarOf<Doubles> *>(take_matrix(scratch, n, n).data), 0,
               lane_pitch(n), 1) {}

    Mask factor(const Group &group, NextGroup &ahead) const {
        const Matrices source = group.of(group.batch.inputs[NOISE_COV]);
        Vec sizes[LONGEST_SIDE];
        Mask in_single = {};
        if (source.format != COMPLEX128) {
            group.load_triangle(NOISE_COV, l, true);
            // A smaller pivot would fail the probe, and this way the failure is known at once.
            in_single = cholesky(l, n, sizes, ahead, TRUSTED_RCOND * n);
            if (all_of(in_single)) return in_single;
            group.load_triangle(NOISE_COV, given, true);
        }
        repeat<2>([&](auto which) { factor_half<which.VALUE>(source, in_single, sizes); });
        Mask sound = passes_probe(l, n, sizes, 1 / (MOST_INTERFERENCE * n));
        for (Size j = 0; j < n; j++) sound &= is_in_range_for_sums(sizes[j]);
        return in_single | sound;
    }

   private:
    // This is 68 dB over the noise in each antenna. Past it, the whitening needs more digits too.
    static constexpr float MOST_INTERFERENCE = 0x1p23f;

    const Size n;
    const Lanes given;
    const LanesOf<Doubles> half;  // It holds half of the lanes.

    template <int Half>
    INLINE PlanarOf<Doubles> element(const Matrices &source, Size i, Size j) const {
        if (source.format != COMPLEX128)
            return {doubles_of<Half>(given(i, j).re), doubles_of<Half>(given(i, j).im)};
        Doubles re = {}, im = {};
        UNROLL
        for (int lane = 0; lane < PAIRS; lane++) {
            const char *at = source.data +
                             min(Half * PAIRS + lane, source.count - 1) * source.stride[0] +
                             i * source.stride[1] + j * source.stride[2];
            re[lane] = read<double>(at), im[lane] = read<double>(at + sizeof(double));
        }
        return {re, im};
    }

    // Fills that half of the lanes of `l`, and of `sizes` with the covariance's diagonal.
    template <int Half>
    void factor_half(const Matrices &source, Mask leave, Vec *sizes) const {
        using HalfMask = decltype(HalfVec{} < HalfVec{});
        const HalfMask kept =
            read<HalfMask>(reinterpret_cast<char *>(&leave) + Half * sizeof(HalfVec));
        auto put = [=](Vec &whole, Doubles value) __attribute__((always_inline)) {
            char *to = reinterpret_cast<char *>(&whole) + Half * sizeof(HalfVec);
            write(to, kept ? read<HalfVec>(to) : __builtin_convertvector(value, HalfVec));
        };
        bool is_needed = false;
        for (int lane = 0; lane < PAIRS; lane++) is_needed |= !kept[lane];
        if (!is_needed) return;
        for (Size i = 0; i < n; i++) {
            for (Size j = 0; j <= i; j++) half(i, j) = element<Half>(source, i, j);
            put(sizes[i], half(i, i).re);
        }
        NextGroup none;
        factor_cholesky(half, n, none, [](Size, Doubles, Doubles) { return true; });
        for (Size i = 0; i < n; i++)
            for (Size j = 0; j <= i; j++)
                put(l(i, j).re, half(i, j).re), put(l(i, j).im, half(i, j).im);
    }
};

}  // namespace
}  // namespace sipblas

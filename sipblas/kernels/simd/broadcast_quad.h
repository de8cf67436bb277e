// Without a by-lane multiply-add, a Quad stays in memory and each float is broadcast from there.
#pragma once

namespace sipblas {
namespace {

using Quad = const float *;

INLINE Quad load_quad(const float *from) { return from; }

template <int Lane>
INLINE Vec fma_lane(Vec a, Quad b, Vec c) {
    return fma(a, b[Lane] - Vec{}, c);
}

}  // namespace
}  // namespace sipblas

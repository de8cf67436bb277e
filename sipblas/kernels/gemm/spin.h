// Multiply-adds with nothing to wait for: the peak that benchmarks are measured against.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

template <class Engine>
double spin(Size rounds) {
    constexpr int CHAINS = Engine::MR * Engine::VECTORS;
    // Volatile, so that the compiler can neither merge the chains nor drop them.
    volatile float unknown = 0;
    const float zeros[4] = {unknown, unknown, unknown, unknown};
    const Quad factors = load_quad(zeros);
    Vec sums[CHAINS];
    UNROLL
    for (int i = 0; i < CHAINS; i++) sums[i] = splat(unknown);
    for (Size round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++) {
            sums[i] = Engine::template step<0>(sums[i], factors, sums[i]);
        }
    }
    UNROLL
    for (int i = 0; i < CHAINS; i++) unknown = sum_lanes(sums[i])[0];
    return 2.0 * rounds * CHAINS * Engine::KR * Engine::SPAN;
}

}  // namespace
}  // namespace sipblas

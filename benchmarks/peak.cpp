// Multiply-adds with nothing to wait for: the peak that the rows are measured against.
// limits.py compiles this with the flags of the tier in use.
#if defined(ENGINE_amx)
#include "gemm/amx.h"
#elif defined(ENGINE_sme)
#include "gemm/sme.h"
#else
#include "engines/bfloat16.h"
#endif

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

#if defined(ENGINE_amx)
double spin_tiles(Size rounds) {
    const AmxEngine::Session session;
    for (Size round = 0; round < rounds; round++)
        repeat<4>(
            [](auto i) { add_tile_product<i.VALUE, TOP + i.VALUE / 2, WEST + i.VALUE % 2>(); });
    return 2.0 * rounds * AmxEngine::MR * 2 * LANES * AmxEngine::KR;
}
#elif defined(ENGINE_sme)
// Every step reads the same words.
template <class Engine>
double spin_tiles(Size rounds) {
    alignas(CACHE_LINE) char zeros[Engine::STEP_BYTES] = {}, out[ZA_SIDE * Engine::STEP_BYTES];
    const Side side = {zeros, 0, 0, 0, ZA_SIDE};
    sum_outer_products<Engine::PER_WORD == 2, false>(
        {side, side, out, Engine::STEP_BYTES, 0, rounds, 1});
    return 2.0 * rounds * ZA_SIDE * ZA_SIDE * Engine::PER_WORD;
}
#endif

}  // namespace

// Returns the floating-point operations done.
extern "C" __attribute__((visibility("default"))) double run_at_peak(Size rounds, bool bfloat16) {
#if defined(ENGINE_amx)
    return bfloat16 ? spin_tiles(rounds) : spin<FmaEngine>(rounds);
#elif defined(ENGINE_sme)
    return bfloat16 ? spin_tiles<Bfmopa>(rounds) : spin_tiles<Fmopa>(rounds);
#else
    return bfloat16 ? spin<Bfloat16Engine>(rounds) : spin<FmaEngine>(rounds);
#endif
}

}  // namespace sipblas

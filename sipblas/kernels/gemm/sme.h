// Arm's SME under the GEMM and attention.
#pragma once

#include "../engines/bfloat16.h"
#include "../engines/sme.h"
#include "multiply.h"

namespace sipblas {
namespace {

template <class Words>
struct SmeEngine : Words {
    static constexpr int MR = ZA_SIDE, VECTORS = 2;
    static constexpr bool LEFT_BY_STEPS = true;
    static constexpr Size PER_WORD = Words::KR / LANES, STEP_BYTES = 2 * sizeof(Vec);

    // Reading a tile out of ZA is dear, so passes are long. They bound the rounding error of a sum,
    // and keep a piece of the right panel in the L2 cache.
    static void multiply(Panels left, Panels right, Size k, float *out, Size pitch,
                         SourceFetcher sources) {
        constexpr Size PASS = 512;
        sources.fetch(sources.lines());
        OuterProducts p = {{left.data, STEP_BYTES, left.stride, 0, left.count * ZA_SIDE},
                           {right.data, STEP_BYTES, right.stride, 0, right.count * ZA_SIDE},
                           reinterpret_cast<char *>(out),
                           pitch * Size(sizeof(float)),
                           0,
                           0,
                           1};
        for (Size done = 0, steps = ceil_div(k, PER_WORD); done < steps; done += PASS) {
            p.left.data = left.data + done * STEP_BYTES;
            p.right.data = right.data + done * STEP_BYTES;
            p.steps = min(steps - done, PASS);
            constexpr int FORMAT = PER_WORD == 2 ? BFLOAT16 : FLOAT32;
            done ? sum_outer_products<FORMAT, true>(p) : sum_outer_products<FORMAT, false>(p);
        }
    }
};

using Fmopa = SmeEngine<Float32Words>;
using Bfmopa = SmeEngine<Bfloat16Words>;

template <>
void multiply_panels<Fmopa>(Panels left, Panels right, Size k, Size, float *out, Size pitch,
                            SourceFetcher sources) {
    Fmopa::multiply(left, right, k, out, pitch, sources);
}
template <>
void multiply_panels<Bfmopa>(Panels left, Panels right, Size k, Size, float *out, Size pitch,
                             SourceFetcher sources) {
    Bfmopa::multiply(left, right, k, out, pitch, sources);
}

}  // namespace
}  // namespace sipblas

// Compiled once for each tier, with SIPBLAS_TIER naming the table that it defines.
#include "elementwise.h"
#include "gemm.h"
#include "layer.h"
#include "real_gemm.h"
#include "solve.h"
#include "spin.h"

namespace sipblas {

// A constant expression: no code of this tier runs until the CPU is known to have it.
extern constexpr Kernels SIPBLAS_TIER = {
    LANES,
    copy,
    mul,
    mul_rows,
    axpy,
    dot,
    gemm_scratch,
    gemm,
    solve_scratch,
    solve,
    real_gemm<FmaEngine>(),
    real_gemm<Bfloat16Engine>(),
    read_activations,
    write_projection,
    write_pair,
    spin,
};

}  // namespace sipblas

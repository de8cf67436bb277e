#include "gemm.h"

namespace sipblas::SIPBLAS_TIER {

constexpr products::Table TABLE = {
    .gemm_scratch = gemm_scratch, .gemm = gemm, .row_multiple = 12, .dot = dot};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

#include "sme.h"

namespace sipblas::SIPBLAS_TIER {

constexpr gemm::Table TABLE = {engine_of<Fmopa>(), engine_of<Bfmopa>()};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

#include "../engines/bfloat16.h"
#include "multiply.h"

namespace sipblas::SIPBLAS_TIER {

constexpr gemm::Table TABLE = {engine_of<FmaEngine>(), engine_of<Bfloat16Engine>()};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

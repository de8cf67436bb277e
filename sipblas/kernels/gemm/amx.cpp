#include "amx.h"

namespace sipblas::SIPBLAS_TIER {

constexpr gemm::Table TABLE = {.float32 = {}, .bfloat16 = engine_of<AmxEngine>()};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

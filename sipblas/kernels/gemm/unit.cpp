#include "../engines/bfloat16.h"
#include "engine.h"

namespace sipblas::SIPBLAS_TIER {

constexpr gemm::Table TABLE = {.float32 = engine_of<FmaEngine>(),
                               .bfloat16 = engine_of<Bfloat16Engine>(),
                               .query_block = QUERY_BLOCK};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

#include "../gemm/amx.h"
#include "by_panels.h"

namespace sipblas::SIPBLAS_TIER {

constexpr attention::Table TABLE = {{}, kernels_of<HeadByPanels<AmxEngine>>(), QUERY_BLOCK};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

#include "../gemm/sme.h"
#include "by_panels.h"

namespace sipblas::SIPBLAS_TIER {

constexpr attention::Table TABLE = {kernels_of<HeadByPanels<Fmopa>>(),
                                    kernels_of<HeadByPanels<Bfmopa>>(), QUERY_BLOCK};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

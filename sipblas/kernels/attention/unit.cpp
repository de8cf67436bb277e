#include "by_lanes.h"

namespace sipblas::SIPBLAS_TIER {

constexpr attention::Table TABLE = {kernels_of<HeadByLanes>(), kernels_of<HeadByLanes>(),
                                    QUERY_BLOCK};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

#include "interpolate.h"
#include "polyphase.h"

namespace sipblas::SIPBLAS_TIER {

constexpr filter::Table TABLE = {.lanes = FILTER_LANES,
                                 .chunk = chunk_of,
                                 .scratch = polyphase_scratch,
                                 .polyphase = polyphase,
                                 .sample = sample,
                                 .interpolate = interpolate};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

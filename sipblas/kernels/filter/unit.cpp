#include "interpolate.h"
#include "polyphase.h"
#include "sections.h"
#include "segments.h"

namespace sipblas::SIPBLAS_TIER {

constexpr filter::Table TABLE = {.lanes = FILTER_LANES,
                                 .chunk = chunk_of,
                                 .scratch = polyphase_scratch,
                                 .polyphase = polyphase,
                                 .sample = sample,
                                 .interpolate = interpolate,
                                 .recursion_scratch = recursion_scratch,
                                 .recurse = recurse,
                                 .taper = taper,
                                 .untangle = untangle};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

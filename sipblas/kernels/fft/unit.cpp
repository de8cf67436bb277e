#include "transform.h"

namespace sipblas::SIPBLAS_TIER {

constexpr fft::Table TABLE = {.scratch = scratch_bytes, .transform = transform};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

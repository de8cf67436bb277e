#include "steps.h"

namespace sipblas::SIPBLAS_TIER {

constexpr fft::Table TABLE = {.scratch = scratch_bytes,
                              .transform = transform,
                              .shared_bytes = shared_bytes,
                              .step_scratch = step_scratch,
                              .tasks = count_tasks,
                              .run_task = run_task};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

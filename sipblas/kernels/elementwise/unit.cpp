#include "abs2.h"
#include "angle.h"
#include "axpy.h"
#include "mul.h"
#include "mul_tile.h"
#include "samples.h"
#include "sums.h"
#include "table.h"

namespace sipblas::SIPBLAS_TIER {

constexpr elementwise::Table TABLE = {.mul = mul,
                                      .mul_rows = mul_rows,
                                      .mul_tile = mul_tile,
                                      .axpy = axpy,
                                      .abs2 = abs2,
                                      .angle = angle,
                                      .centre = centre,
                                      .quantize = quantize,
                                      .add_terms = add_terms,
                                      .store_sums = store_sums};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

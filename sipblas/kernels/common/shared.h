// The kernels of table.h that other families call directly. They are compiled once for each tier.
#pragma once

#include "types.h"

namespace sipblas::SIPBLAS_TIER {

void copy(const View *to, const View *from, const Size *size, bool conj);
void narrow(const double *from, float *to, Size n, bool to_odd);

}  // namespace sipblas::SIPBLAS_TIER

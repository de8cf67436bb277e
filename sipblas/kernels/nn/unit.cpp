#include "activations.h"
#include "layer.h"
#include "table.h"

namespace sipblas::SIPBLAS_TIER {

constexpr nn::Table TABLE = {.read_activations = read_activations,
                             .read_transposed = read_transposed,
                             .write_projection = write_projection,
                             .write_pair = write_pair,
                             .activate = activate,
                             .softmax = softmax};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

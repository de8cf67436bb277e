// The amx tier's tables for any CPU: its own code, on 16 portable lanes and the model of the tiles.
#define SIPBLAS_PORTABLE_LANES 16
#define SIPBLAS_TILES_HEADER "amx_model.h"
#include "attention/by_lanes.h"
#include "attention/by_panels.h"
#include "gemm/amx.h"

namespace sipblas {

extern "C" const gemm::Table amx = {engine_of<FmaEngine>(), engine_of<AmxEngine>()};
extern "C" const attention::Table amx_attention = {
    kernels_of<HeadByLanes>(), kernels_of<HeadByPanels<AmxEngine>>(), QUERY_BLOCK};

}  // namespace sipblas

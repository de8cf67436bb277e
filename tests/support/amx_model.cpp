// The amx tier's table for any CPU: its own code, on 16 portable lanes and the model of the tiles.
#define SIPBLAS_PORTABLE_LANES 16
#define SIPBLAS_TILES_HEADER "amx_model.h"
#define SIPBLAS_TABLE gemm_amx
#include "gemm/amx.cpp"

namespace sipblas {

extern "C" const gemm::Table amx = {engine_of<FmaEngine>(), generic::TABLE.bfloat16, QUERY_BLOCK};

}  // namespace sipblas

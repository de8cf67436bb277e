// Matrix engines for the tests, with tiles and blocks that no tier has.
#include "engines/fma.h"
#include "gemm/multiply.h"

namespace sipblas {
namespace {

template <int Rows, int Vectors>
struct OddEngine : FmaEngine {
    static constexpr int MR = Rows, VECTORS = Vectors;
};

}  // namespace

extern "C" const gemm::Table tall = {engine_of<OddEngine<17, 1>>(), engine_of<OddEngine<1, 1>>()};
extern "C" const gemm::Table flat = {engine_of<OddEngine<5, 7>>(), engine_of<OddEngine<7, 5>>()};

}  // namespace sipblas

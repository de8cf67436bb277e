#include "lmmse.h"
#include "spectral.h"

namespace sipblas::SIPBLAS_TIER {
namespace {

// In the order of factor::Operation.
template <class... Methods>
struct Dispatch {
    static Size scratch(const Batch *batch) {
        static constexpr Size (*each[])(const Batch &) = {scratch_for<Methods>...};
        return each[batch->operation](*batch);
    }
    static void run(const Batch *batch, char *scratch) {
        static constexpr void (*each[])(const Batch &, char *) = {run_groups<Methods>...};
        each[batch->operation](*batch, scratch);
    }
};
using All = Dispatch<Cholesky, TriangularSolver, Eigh, Qr, Svd, PseudoInverse, Lmmse>;

}  // namespace

constexpr factor::Table TABLE = {.scratch = All::scratch, .run = All::run};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

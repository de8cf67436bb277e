#include "blocked/lmmse.h"
#include "blocked/regularize.h"
#include "blocked/spectral.h"
#include "blocked/square.h"
#include "by_rows.h"
#include "lanes/lmmse.h"
#include "lanes/solvers.h"
#include "lanes/spectral.h"

namespace sipblas::SIPBLAS_TIER {
namespace {

constexpr Kernel SOLVERS = {lane_scratch, solve_in_lanes};
template <class Algorithm>
constexpr Kernel GROUPS = {scratch_for<Algorithm>, run_groups<Algorithm>};
template <class Algorithm>
constexpr Kernel EACH = {blocked::scratch_for<Algorithm>, blocked::run_each<Algorithm>};

}  // namespace

// The rows are in the order of Method, and the columns in that of Operation.
constexpr linalg::Table TABLE = {{
    {SOLVERS, GROUPS<TriangularSolver>, SOLVERS, GROUPS<Cholesky>, GROUPS<Eigh>, GROUPS<Qr>,
     GROUPS<Svd>, GROUPS<PseudoInverse>, GROUPS<Lmmse>},
    {EACH<blocked::SquareSolver<double>>, EACH<blocked::TriangularSolver>, EACH<blocked::Ridge>,
     EACH<blocked::Cholesky>, EACH<blocked::Eigh>, EACH<blocked::Qr>, EACH<blocked::Svd>,
     EACH<blocked::PseudoInverse>, EACH<blocked::Lmmse>},
    {EACH<blocked::SquareSolver<float>>, EACH<blocked::UnscaledSubstitution>},
    {{row_scratch, solve_by_rows}},
    {{blocked::regularizing_scratch, blocked::regularize}},
}};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

#include "blocked.h"
#include "by_rows.h"
#include "in_lanes.h"
#include "regularize.h"

namespace sipblas::SIPBLAS_TIER {
namespace {

Size solve_scratch(const Systems *s) {
    return s->method >= BLOCKED      ? blocked_scratch(*s)
           : s->method == REGULARIZE ? regularizing_scratch(*s)
           : s->method == BY_ROWS    ? row_scratch(*s)
                                     : lane_scratch(*s);
}

void solve(const Systems *s, char *scratch) {
    switch (s->method) {
        case REGULARIZE:
            return regularize(*s, scratch);
        case BY_ROWS:
            return solve_by_rows(*s, scratch);
        case BLOCKED:
            return solve_blocked<float>(*s, scratch);
        case BLOCKED_DOUBLE:
            return solve_blocked<double>(*s, scratch);
        default:
            return solve_in_lanes(*s, scratch);
    }
}

}  // namespace

constexpr linalg::Table TABLE = {.solve_scratch = solve_scratch, .solve = solve};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

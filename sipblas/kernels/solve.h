// Batched inverse, solve and ridge regression.
#pragma once

#include "solve_lanes.h"
#include "solve_rows.h"

namespace sipblas {
namespace {

Size solve_scratch(const Systems *s) {
    return s->method == BY_ROWS ? row_scratch(*s) : lane_scratch(*s);
}

void solve(const Systems *s, char *scratch) {
    s->method == BY_ROWS ? solve_by_rows(*s, scratch) : solve_in_lanes(*s, scratch);
}

}  // namespace
}  // namespace sipblas

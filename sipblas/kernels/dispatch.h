// What this CPU can run, and where each tier's kernels are.
#pragma once

namespace sipblas {

constexpr int MAX_TIERS = 8;

// Lists the tiers that this CPU can run, best last, and returns their number.
int runnable_tiers(const char **names);

// The table that kernels/<family>/<unit>.cpp exports, as compiled for a tier; null if there is
// none.
const void *find_table(const char *tier, const char *family, const char *unit);

// Asks Linux to let this process and its forks use AMX. Returns 0, or why not as an errno.
int request_tiles();

// Whether this CPU writes a long result faster past its caches than through them.
bool streaming_pays();

}  // namespace sipblas

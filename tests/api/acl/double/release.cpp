// SiP exports this table, which came after the beta of 9.1. Its inner classes are hidden.
#include <cstdint>
#include <vector>

namespace AsdSip {
std::vector<int64_t> RADIX_ARCH35_C2C_MIX;
}

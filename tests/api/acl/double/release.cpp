// SiP exports its inner classes too. This one came after the beta of 9.1.
#include <cstddef>

struct FftC2C2DCoreArch35 {
    size_t EstimateWorkspaceSize();
};

size_t FftC2C2DCoreArch35::EstimateWorkspaceSize() { return 0; }

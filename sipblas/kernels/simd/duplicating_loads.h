// x86 copies one part of each complex number over the other as it loads, at no cost.
#pragma once

#define SIPBLAS_DUPLICATING_LOADS

namespace sipblas {
namespace {

constexpr int REGISTERS = 2 * LANES;

// Without assembly the compiler loads once and shuffles twice, on a port that multiplies.
template <int Part>
INLINE Vec load_duplicating(const void *from) {
    const auto &source = *static_cast<const Unaligned<Vec> *>(from);
    Vec v;
    if constexpr (Part == 0)
        asm("vmovsldup %1, %0" : "=v"(v) : "m"(source));
    else
        asm("vmovshdup %1, %0" : "=v"(v) : "m"(source));
    return v;
}

}  // namespace
}  // namespace sipblas

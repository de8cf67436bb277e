// The AMX instructions that sipblas uses. tests/support/amx_model.h has the same in plain C++.
//
// There are eight tiles, all of 16 rows of 64 bytes. The intrinsics are not used, because gcc 12's
// do not tell the optimiser that they read memory.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

INLINE void configure_tiles() {
    struct alignas(64) Configuration {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    };
    static constexpr Configuration WHOLE = {
        1, 0, {}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    asm volatile("ldtilecfg %0" ::"m"(WHOLE));
}

INLINE void release_tiles() { asm volatile("tilerelease"); }

template <int Tile>
INLINE void zero_tile() {
    asm volatile("tilezero %%tmm%c0" ::"i"(Tile));
}

template <int Tile>
INLINE void load_tile(const void *from, Size stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(Tile) : "memory");
}

// These rows are not wanted again soon, and so should push nothing out of the L1 cache.
template <int Tile>
INLINE void load_tile_once(const void *from, Size stride) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
INLINE void store_tile(void *to, Size stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(Tile) : "memory");
}

// Each word of Left and Right is two bfloat16, and Sums[i][j] gains Left[i][p] . Right[p][j] for
// every p. Subnormals are flushed.
template <int Sums, int Left, int Right>
INLINE void add_tile_product() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sums), "i"(Left), "i"(Right));
}

}  // namespace
}  // namespace sipblas

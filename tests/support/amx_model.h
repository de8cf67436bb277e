// kernels/engines/amx_tiles.h in plain C++, after Intel's description of each instruction.
#pragma once

#include <stdlib.h>

#include "simd/vector.h"

namespace sipblas {
namespace {

thread_local bool configured;
thread_local uint32_t tiles[8][16][16];

// The CPU faults on tiles that are not configured.
inline auto &tile_at(int index) {
    if (!configured) abort();
    return tiles[index];
}

inline void configure_tiles() { configured = true, memset(tiles, 0, sizeof tiles); }
inline void release_tiles() { configured = false; }

template <int Tile>
void zero_tile() {
    memset(tile_at(Tile), 0, sizeof tiles[0]);
}

template <int Tile>
void load_tile(const void *from, Size stride) {
    for (int i = 0; i < 16; i++)
        memcpy(tile_at(Tile)[i], static_cast<const char *>(from) + i * stride, 64);
}

template <int Tile>
void load_tile_once(const void *from, Size stride) {
    load_tile<Tile>(from, stride);
}

template <int Tile>
void store_tile(void *to, Size stride) {
    for (int i = 0; i < 16; i++) memcpy(static_cast<char *>(to) + i * stride, tile_at(Tile)[i], 64);
}

inline float flushed(uint32_t bits) {
    if (!(bits & 0x7f800000)) bits &= 0x80000000;
    return read<float>(&bits);
}

template <int Sums, int Left, int Right>
void add_tile_product() {
    static_assert(Sums != Left && Sums != Right && Left != Right, "the CPU faults");
    auto &sums = tile_at(Sums), &left = tile_at(Left), &right = tile_at(Right);
    float parts[2][16][16];
    for (int p = 0; p < 16; p++)
        for (int j = 0; j < 16; j++) {
            parts[0][p][j] = flushed(right[p][j] << 16);
            parts[1][p][j] = flushed(right[p][j] & 0xffff0000);
        }
    for (int i = 0; i < 16; i++) {
        float even[16] = {}, odd[16] = {};
        for (int p = 0; p < 16; p++) {
            const float first = flushed(left[i][p] << 16);
            const float second = flushed(left[i][p] & 0xffff0000);
            for (int j = 0; j < 16; j++)
                even[j] += first * parts[0][p][j], odd[j] += second * parts[1][p][j];
        }
        for (int j = 0; j < 16; j++) {
            const float sum = flushed(sums[i][j]) + (even[j] + odd[j]);
            write(&sums[i][j], flushed(read<uint32_t>(&sum)));
        }
    }
}

}  // namespace
}  // namespace sipblas

// Intel's AMX under the GEMM and attention, for bfloat16. It has no float32.
#pragma once

#include "../engines/bfloat16.h"
#include "multiply.h"

#ifndef SIPBLAS_TILES_HEADER
#define SIPBLAS_TILES_HEADER "../engines/amx_tiles.h"
#endif
#include SIPBLAS_TILES_HEADER

namespace sipblas {
namespace {

// Tiles 0 to 3 are 2 x 2 tiles of sums, and the others hold one block of each panel.
enum { TOP = 4, BOTTOM, WEST, EAST };
static_assert(LANES == 16, "a row of a tile is one vector");

struct AmxEngine : Bfloat16Words {
    static constexpr int MR = 32, VECTORS = 2;

    // Other libraries configure the tiles of the same threads, so no setting outlives a product.
    struct Session {
        Session() { configure_tiles(); }
        ~Session() { release_tiles(); }
    };
};

template <>
void multiply_real_tile<AmxEngine>(const float *left, const Vec *right, Size blocks, float *out,
                                   Size pitch, bool add, const Upcoming &next) {
    const Size stride = pitch * sizeof(float);
    auto quarter = [=](int tile) { return out + tile / 2 * LANES * pitch + tile % 2 * LANES; };
    repeat<4>([&](auto tile) {
        add ? load_tile<tile.VALUE>(quarter(tile.VALUE), stride) : zero_tile<tile.VALUE>();
    });
    const char *next_right = next.right;
    for (; blocks; blocks--, left += AmxEngine::MR * LANES, right += 2 * LANES) {
        // A tile cannot be loaded while a product reads it, so each load comes as late as it can.
        load_tile_once<TOP>(left, sizeof(Vec));
        load_tile<WEST>(right, 2 * sizeof(Vec));
        add_tile_product<0, TOP, WEST>();
        load_tile<EAST>(right + 1, 2 * sizeof(Vec));
        add_tile_product<1, TOP, EAST>();
        load_tile_once<BOTTOM>(left + LANES * LANES, sizeof(Vec));
        add_tile_product<2, BOTTOM, WEST>();
        add_tile_product<3, BOTTOM, EAST>();
        UNROLL
        for (int turn = 0; turn < LANES / TURN; turn++, next_right += next.right_step)
            prefetch(next_right);
    }
    repeat<4>([&](auto tile) { store_tile<tile.VALUE>(quarter(tile.VALUE), stride); });
}

}  // namespace
}  // namespace sipblas

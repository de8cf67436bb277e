// An engine's entry in the table.
#pragma once

#include "head_by_lanes.h"
#include "head_by_panels.h"
#include "multiply.h"
#include "spin.h"

namespace sipblas {
namespace {

template <class Tile, class Products = HeadByLanes>
constexpr Engine engine_of() {
    return {.mr = Tile::MR,
            .nr = Tile::VECTORS * LANES,
            .kr = Tile::KR,
            .kr_bytes = sizeof(Vec),
            .pack_left = pack_left<Tile>,
            .pack_right = pack_right<Tile>,
            .scratch = gemm_scratch<Tile>,
            .multiply = multiply<Tile>,
            .head_scratch = Products::scratch,
            .attend = attend<Products>,
            .spin = spin<Tile>};
}

}  // namespace
}  // namespace sipblas

// The real GEMM, left @ right.T, as each matrix engine does it.
#pragma once

#include "../common/types.h"

namespace sipblas {

// Packed rows in panels of MR (left) or NR (right), `stride` apart. A panel is a series of blocks
// of KR steps along k. Packing pads panels and blocks with zeros.
struct Panels {
    char *data;
    Size stride, count;
};

// `count` rows of a packed matrix, from any row on.
struct Factors {
    Panels panels;
    Size first, count;
};

// Where some rows lie, each `bytes` long. A null entry is a row that will not be read.
struct Sources {
    const char *const *rows;
    Size count, bytes;
};

// One block of a product, for one thread. Its sums should take about `block_bytes`.
struct Gemm {
    Factors left, right;
    Size k;
    // If set, `left` is only a count, and this packs its rows as they are needed, in multiples of
    // `pack_unit`, itself a multiple of MR. It may return false if their sums will not be read.
    bool (*pack)(void *context, Size first, Size rows, Panels to);
    Size pack_unit;
    // Takes the finished sums, which it may overwrite. Their rows are `pitch` floats apart.
    void (*epilogue)(void *context, float *sums, Size pitch);
    void *context;
    Caches caches;
    // What `pack` reads for each left row, and then for the next block's. It may be empty.
    Sources sources;
};

// A block gets a little over half of the L2 cache, as the operands that stream past need the rest.
static constexpr Size block_bytes(Caches caches) { return caches.l2 * 9 / 16; }

struct Engine {
    Size mr, nr, kr;
    Size kr_bytes;  // of one row in one block
    void (*pack_left)(const Rows &from, Size rows, Size k, const Panels &to);
    void (*pack_right)(const Rows &from, Size rows, Size k, const Panels &to);
    Size (*scratch)(const Gemm *gemm);
    void (*multiply)(const Gemm *gemm, char *scratch);
};

namespace gemm {

struct Table {
    Engine float32;
    // Rounds the factors to bfloat16 if the tier has such instructions; else float32 again.
    Engine bfloat16;
};

}  // namespace gemm
}  // namespace sipblas

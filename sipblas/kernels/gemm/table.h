// The real GEMM, left @ right.T, and attention, as each matrix engine does them.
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

// A little over half of the L2 cache: the operands that stream past need the rest.
static constexpr Size block_bytes(Caches caches) { return caches.l2 * 9 / 16; }

// A head's width is a multiple of this.
constexpr int HEAD_STEP = 4;

// The rows of `queries`, `bias` and `out` hold Table::query_block floats, one for each query.
struct Head {
    // A row for each channel, which may be overwritten. If null, `bias` holds the finished weights.
    float *queries;
    float scale;                 // of the product of a query and a key
    const float *keys, *values;  // `width` floats for each key
    const float *bias;           // may be null
    const Size *places;          // for each key, its row of the bias
    const float *offsets;        // for each key, what its mask adds to the logits
    Size query_count, key_count, width;
    float *out;  // a row for each channel
    char *scratch;
    float *softmax;  // null, or two rows: the largest logits, and the sums of exp(logit - largest)
};

struct Engine {
    Size mr, nr, kr;
    Size kr_bytes;  // of one row in one block
    void (*pack_left)(const Rows &from, Size rows, Size k, const Panels &to);
    void (*pack_right)(const Rows &from, Size rows, Size k, const Panels &to);
    Size (*scratch)(const Gemm *gemm);
    void (*multiply)(const Gemm *gemm, char *scratch);
    Size (*head_scratch)(Size width);
    void (*attend)(const Head &head);
    // Runs rounds of independent multiply-adds and returns the floating-point operations done.
    double (*spin)(Size rounds);
};

namespace gemm {

struct Table {
    Engine float32;
    // Rounds the factors to bfloat16 if the tier has such instructions; else float32 again.
    Engine bfloat16;
    Size query_block;
};

}  // namespace gemm
}  // namespace sipblas

// One head of attention, for one block of queries.
#pragma once

#include "../common/types.h"

namespace sipblas::attention {

// A head's width is a multiple of this.
constexpr int HEAD_STEP = 4;

// The rows of `queries`, `bias` and `out` hold Table::query_block floats, one for each query.
struct Head {
    float *queries;              // a row for each channel, which may be overwritten
    float scale;                 // of the product of a query and a key
    const float *keys, *values;  // `width` floats for each key
    const float *bias;           // may be null
    const Size *indices;         // for each key, its row of the bias
    const float *offsets;        // for each key, what its mask adds to the logits
    Size query_count, key_count, width;
    float *out;  // a row for each channel
    char *scratch;
    float *softmax;  // null, or two rows: the largest logits, and the sums of exp(logit - largest)
};

struct Kernels {
    Size (*scratch)(Size width);
    // `attend` weighs the values by the softmax of the logits, and `average` by the bias itself.
    void (*attend)(const Head *head);
    void (*average)(const Head *head);
};

struct Table {
    Kernels float32, bfloat16;  // the second may round the factors, as in gemm::Table
    Size query_block;
};

}  // namespace sipblas::attention

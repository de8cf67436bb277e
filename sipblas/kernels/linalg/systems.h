// A batch in the solvers' own terms.
#pragma once

#include "rule.h"

namespace sipblas {
namespace {

// a is m x n, b is m x k, reg is 1 x 1 and out is n x k.
struct Systems : Batch {
    const View a = inputs[MATRIX].view, b = inputs[RIGHT_SIDES].view, reg = inputs[DAMPING].view,
               out = results[0].view;
    const Size m = inputs[MATRIX].rows, n = inputs[MATRIX].cols, k = results[0].cols;
};

}  // namespace
}  // namespace sipblas

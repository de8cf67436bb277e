// The memory that a loop lends to a kernel.
#pragma once

#include "../simd/vector.h"

namespace sipblas {
namespace {

// Hands out consecutive buffers.
struct Scratch {
    char *next;

    // A vector load may run past the last element, so each buffer has a line to spare.
    INLINE char *take(Size bytes) {
        char *buffer = next;
        // This adds integers, because a null pointer serves to count the bytes.
        next = reinterpret_cast<char *>(uintptr_t(next) + round_up(bytes, CACHE_LINE) + CACHE_LINE);
        return buffer;
    }
};

}  // namespace
}  // namespace sipblas

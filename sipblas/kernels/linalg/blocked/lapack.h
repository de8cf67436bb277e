// Calls of BLAS and LAPACK, which take every argument by its address.
#pragma once

#include "../rule.h"

namespace sipblas::blocked {
namespace {

// Columns of workspace, which is enough for LAPACK's blocked algorithms.
constexpr Size LAPACK_BLOCK = 64;

// An integer is narrowed into a temporary, which lives until the call returns.
class Argument {
    int narrowed = 0;
    const void *const pointer = nullptr;
    const bool is_integer = false;

   public:
    Argument(Size value) : narrowed(min(value, INT32_MAX)), is_integer(true) {}
    Argument(const void *pointer) : pointer(pointer) {}
    const void *address() const { return is_integer ? &narrowed : pointer; }
};

template <class... Values>
void call(const Lapack *lapack, void *routine, Values... values) {
    using Routine = void (*)(decltype(Argument(values).address())...);
    lapack->enter();
    reinterpret_cast<Routine>(routine)(Argument(values).address()...);
    lapack->leave();
}

}  // namespace
}  // namespace sipblas::blocked

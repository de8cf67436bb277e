#include "copy.h"
#include "doubles.h"
#include "shared.h"
#include "table.h"

namespace sipblas::SIPBLAS_TIER {

void copy(const View *to, const View *from, const Size *size, bool conj) {
    copy_any(to, from, size, conj);
}

void narrow(const double *from, float *to, Size n, bool to_odd) {
    convert_numbers<HalfVec, Doubles>(from, to, n, [=](Doubles v) {
        return to_odd ? round_to_odd(v) : __builtin_convertvector(v, HalfVec);
    });
}

constexpr common::Table TABLE = {.lanes = LANES, .copy = copy, .widen = widen, .narrow = narrow};
SIPBLAS_EXPORT(TABLE);

}  // namespace sipblas::SIPBLAS_TIER

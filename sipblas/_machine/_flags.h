// Reads and clears the CPU's flags of overflow and underflow. Reading is quick, and clearing is
// not.
#pragma once

#include <fenv.h>

#ifdef __x86_64__
#include <xmmintrin.h>

// Most results in float16 underflow somewhere. feclearexcept would also reload the x87's state, and
// add a fifth to a short call.
static inline int sipblas_take_underflow() {
    const unsigned status = _mm_getcsr();
    if (status & _MM_EXCEPT_UNDERFLOW) _mm_setcsr(status & ~_MM_EXCEPT_UNDERFLOW);
    return status & _MM_EXCEPT_UNDERFLOW ? FE_UNDERFLOW : 0;
}
constexpr int SIPBLAS_OTHER_FLAGS = FE_OVERFLOW;
#else
static inline int sipblas_take_underflow() { return 0; }
constexpr int SIPBLAS_OTHER_FLAGS = FE_OVERFLOW | FE_UNDERFLOW;
#endif

static inline int sipblas_take_flags() {
    const int flags = fetestexcept(SIPBLAS_OTHER_FLAGS);
    if (flags) feclearexcept(flags);
    return flags | sipblas_take_underflow();
}

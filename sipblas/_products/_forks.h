// OpenBLAS dismisses its threads before a fork, even in the middle of another thread's product, and
// then hangs. So a fork waits for the products that are under way.
#pragma once

#include <pthread.h>

static pthread_rwlock_t sipblas_in_blas = PTHREAD_RWLOCK_INITIALIZER;

static inline void sipblas_enter_blas() { pthread_rwlock_rdlock(&sipblas_in_blas); }
static inline void sipblas_leave_blas() { pthread_rwlock_unlock(&sipblas_in_blas); }

// Call it once BLAS is loaded: the handlers that were registered last run first.
static inline void sipblas_guard_blas() {
    pthread_atfork([] { pthread_rwlock_wrlock(&sipblas_in_blas); }, sipblas_leave_blas,
                   [] { pthread_rwlock_init(&sipblas_in_blas, nullptr); });
}

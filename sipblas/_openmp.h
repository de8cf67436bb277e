// The OpenMP calls that Cython has no syntax for, with their meaning in a serial build.
#pragma once

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#define SIPBLAS_HAS_OPENMP 1
#else
#define SIPBLAS_HAS_OPENMP 0
static inline int omp_get_max_threads() { return 1; }
static inline int omp_get_num_procs() { return 1; }
#endif

static bool sipblas_lost_its_threads = false;

// libgomp waits for ever in a forked child if the forking thread had a team, so the team is
// dismissed first. Where that fails, the child stays serial. Other runtimes need no help.
static inline void sipblas_guard_forks() {
#ifdef _LIBGOMP_OMP_LOCK_DEFINED
    static thread_local bool team_survives;
    pthread_atfork([] { team_survives = omp_pause_resource_all(omp_pause_soft) != 0; }, nullptr,
                   [] { sipblas_lost_its_threads |= team_survives; });
#endif
}

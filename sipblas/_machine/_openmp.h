// The OpenMP calls that Cython has no syntax for, with their meaning in a serial build.
#pragma once

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#define SIPBLAS_HAS_OPENMP 1
#else
#define SIPBLAS_HAS_OPENMP 0
static inline int omp_get_max_threads() { return 1; }
static inline int omp_get_num_procs() { return 1; }
#endif

constexpr int SIPBLAS_MAX_THREADS = 1024;
static bool sipblas_lost_its_threads = false;

// LLVM's runtime reads the affinity mask only once. But a bound thread's own mask is one place.
static inline int sipblas_allowed_cpus() {
#if defined(_OPENMP) && defined(__linux__)
    cpu_set_t mask;
    if (!omp_get_proc_bind() && !sched_getaffinity(0, sizeof mask, &mask)) return CPU_COUNT(&mask);
#endif
    return omp_get_num_procs();
}

// How many of the threads wanted can run. OpenMP ends the process if it cannot start one, as under
// a cap on memory, so a larger team than this thread has had is tried out first.
static inline int sipblas_startable_threads(int wanted) {
#ifdef _OPENMP
    static thread_local int proven = 1;
    if (wanted <= proven) return wanted;
    pthread_t threads[SIPBLAS_MAX_THREADS];
    int started = 0;
    auto idle = [](void *) -> void * { return nullptr; };
    while (started < wanted - proven && !pthread_create(&threads[started], nullptr, idle, nullptr))
        started++;
    for (int i = 0; i < started; i++) pthread_join(threads[i], nullptr);
    // Close to a cap, OpenMP's own allocations could take the last of the memory.
    if (started == wanted - proven) proven = wanted;
    return proven;
#else
    return 1;
#endif
}

// libgomp waits for ever in a forked child if the forking thread had a team, so the team is
// dismissed first. Where that fails, the child stays serial. Other runtimes need no help.
static inline void sipblas_guard_forks() {
#ifdef _LIBGOMP_OMP_LOCK_DEFINED
    static thread_local bool team_survives;
    pthread_atfork([] { team_survives = omp_pause_resource_all(omp_pause_soft) != 0; }, nullptr,
                   [] { sipblas_lost_its_threads |= team_survives; });
#endif
}

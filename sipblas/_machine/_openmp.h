// The OpenMP calls that Cython has no syntax for, with their meaning in a serial build.
#pragma once

#include <ctype.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <atomic>

#ifdef _OPENMP
#include <omp.h>
#include <sched.h>
#define SIPBLAS_HAS_OPENMP 1
#else
#define SIPBLAS_HAS_OPENMP 0
static inline int omp_get_max_threads() { return 1; }
static inline int omp_get_num_procs() { return 1; }
static inline int omp_get_thread_num() { return 0; }
#endif

static bool sipblas_lost_its_threads = false;

// LLVM's runtime reads the affinity mask only once. But a bound thread's own mask is one place.
static inline int sipblas_allowed_cpus() {
#if defined(_OPENMP) && defined(__linux__)
    cpu_set_t mask;
    if (!omp_get_proc_bind() && !sched_getaffinity(0, sizeof mask, &mask)) return CPU_COUNT(&mask);
#endif
    return omp_get_num_procs();
}

// Counts the threads that OpenMP has ended, as when another library asks it for a smaller team.
static std::atomic<unsigned> sipblas_departures;

static inline void sipblas_join_team() {
    static thread_local struct Member {
        ~Member() { sipblas_departures++; }
    } member;
}

// OpenMP has no call that tells the size of its stacks. The unit is KiB unless a letter says so.
static inline size_t sipblas_stack_bytes() {
    const char *text = getenv("OMP_STACKSIZE") ?: getenv("GOMP_STACKSIZE") ?: "0", *units = "bkmg";
    char *end;
    const size_t size = strtoull(text, &end, 10);
    end += strspn(end, " ");
    const char *unit = *end ? strchr(units, tolower(*end)) : units + 1;
    return unit ? size << 10 * (unit - units) : 0;
}

// Starts up to so many threads that are all alive at once, ends them, and returns their number.
static inline int sipblas_try_threads(int count) {
    pthread_t threads[count];
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (const size_t bytes = sipblas_stack_bytes()) pthread_attr_setstacksize(&attributes, bytes);
    auto wait = [](void *gate) -> void * {
        pthread_mutex_lock(static_cast<pthread_mutex_t *>(gate));
        pthread_mutex_unlock(static_cast<pthread_mutex_t *>(gate));
        return nullptr;
    };
    int started = 0;
    pthread_mutex_lock(&gate);
    while (started < count && !pthread_create(&threads[started], &attributes, wait, &gate))
        started++;
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < started; i++) pthread_join(threads[i], nullptr);
    pthread_attr_destroy(&attributes);
    return started;
}

// Returns how many of the threads wanted can run. OpenMP ends the process if it cannot start one,
// as under a cap on memory, so any that this thread's last team lacked are tried out first.
static inline int sipblas_startable_threads(int wanted) {
    static thread_local struct {
        int wanted = 1, size = 1;
        unsigned departures = 0;
    } last;
    if (last.departures != sipblas_departures) last = {1, 1, sipblas_departures};
    if (wanted > last.size && wanted != last.wanted) {
        // One more is tried, as OpenMP allocates a little beside the stacks. Close to a cap, half
        // of what is left stays for the program.
        const int missing = wanted - last.size, started = sipblas_try_threads(missing + 1);
        last.size += started > missing ? missing : started / 2;
    }
    last.wanted = wanted;
    return last.size = wanted < last.size ? wanted : last.size;
}

// An exiting interpreter unwinds any other thread that takes the GIL, and OpenMP would then abort.
template <class Task>
static inline void sipblas_run_or_park(Task task, const void *job, ptrdiff_t index, char *scratch) {
    struct Parking {
        bool is_unwinding = true;
        ~Parking() {
            while (is_unwinding) pause();
        }
    } parking;
    task(job, index, scratch);
    parking.is_unwinding = false;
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

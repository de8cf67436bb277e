// What this CPU can run, and what suits it. Compiled for the baseline of the architecture.
#include "dispatch.h"

#include <string.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#include <sys/prctl.h>
#endif

namespace sipblas {

// setup.py defines SIPBLAS_UNITS as UNIT(tier, family) for each unit that it compiles.
#define UNIT(tier, family)                   \
    namespace tier {                         \
    extern const void *const family##_table; \
    }
SIPBLAS_UNITS
#undef UNIT

const void *find_table(const char *tier_name, const char *family_name) {
#define UNIT(tier, family) \
    if (!strcmp(tier_name, #tier) && !strcmp(family_name, #family)) return tier::family##_table;
    SIPBLAS_UNITS
    return nullptr;
}

int runnable_tiers(const char **names) {
    int count = 0;
    names[count++] = "generic";
#if defined(__x86_64__)
    // These built-ins also check that the system saves the wide registers.
    // Every CPU with AVX2 and FMA has F16C, which clang cannot be asked about.
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return count;
    names[count++] = "avx2";
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
        !__builtin_cpu_supports("avx512bw") || !__builtin_cpu_supports("avx512vl"))
        return count;
    names[count++] = "avx512";
    if (__builtin_cpu_supports("avx512bf16")) names[count++] = "avx512bf16";
#elif defined(__aarch64__)
    names[count++] = "neon";
#ifdef __linux__
    // Older system headers lack the names of these bits.
    constexpr unsigned long FCMA = 1 << 14, SVE = 1 << 22, SVE_BF16 = 1 << 12;
    const unsigned long features = getauxval(AT_HWCAP);
    if (features & FCMA) names[count++] = "neon_fcma";
    if ((features & SVE) && (getauxval(AT_HWCAP2) & SVE_BF16)) {
        const int vector_bytes = prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK;
        if (vector_bytes == 32) names[count++] = "sve256";
        if (vector_bytes == 64) names[count++] = "sve512";
    }
#endif
#endif
    return count;
}

bool streaming_pays() {
#if defined(__x86_64__)
    // Skylake's server cores, the only ones with AVX-512 but not VBMI, stream slowly.
    return !__builtin_cpu_supports("avx512f") || __builtin_cpu_supports("avx512vbmi");
#else
    return true;
#endif
}

}  // namespace sipblas

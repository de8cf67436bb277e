// What this CPU can run, and what suits it. Compiled for the baseline of the architecture.
#include "dispatch.h"

#include <errno.h>
#include <string.h>

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#include <sys/prctl.h>
#elif defined(__x86_64__) && defined(__linux__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace sipblas {

// setup.py defines SIPBLAS_UNITS as UNIT(tier, family, unit) for each file that it compiles.
#define UNIT(tier, family, unit)              \
    namespace tier {                          \
    extern const void *const family##_##unit; \
    }
SIPBLAS_UNITS
#undef UNIT

const void *find_table(const char *tier_name, const char *family_name, const char *unit_name) {
#define UNIT(tier, family, unit)                                                                 \
    if (!strcmp(tier_name, #tier) && !strcmp(family_name, #family) && !strcmp(unit_name, #unit)) \
        return tier::family##_##unit;
    SIPBLAS_UNITS
    return nullptr;
}

#if defined(__x86_64__) && defined(__linux__)
// Older system headers lack these names.
constexpr int GET_SUPPORTED_STATE = 0x1021, REQUEST_STATE = 0x1023, TILE_DATA = 18;

static bool has_tiles() {
    constexpr unsigned AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24;
    unsigned eax, ebx, ecx, edx;
    unsigned long supported = 0;
    __cpuid_count(7, 0, eax, ebx, ecx, edx);
    return (edx & AMX_BF16) && (edx & AMX_TILE) &&
           !syscall(SYS_arch_prctl, GET_SUPPORTED_STATE, &supported) && supported >> TILE_DATA & 1;
}

int request_tiles() { return syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA) ? errno : 0; }
#else
[[maybe_unused]] static bool has_tiles() { return false; }

int request_tiles() { return ENOSYS; }
#endif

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
    if (!__builtin_cpu_supports("avx512bf16")) return count;
    names[count++] = "avx512bf16";
    if (has_tiles()) names[count++] = "amx";
#elif defined(__aarch64__)
    names[count++] = "neon";
#ifdef __linux__
    // Older system headers lack the names of these bits.
    constexpr unsigned long FCMA = 1 << 14, SVE = 1 << 22, SVE_BF16 = 1 << 12;
    constexpr unsigned long SME = 1 << 23 | 7 << 27;  // with BFMOPA and both forms of FMOPA
    constexpr int SME_GET_VL = 64;
    const unsigned long features = getauxval(AT_HWCAP), more = getauxval(AT_HWCAP2);
    if (features & FCMA) names[count++] = "neon_fcma";
    if ((features & SVE) && (more & SVE_BF16)) {
        const int vector_bytes = prctl(PR_SVE_GET_VL) & PR_SVE_VL_LEN_MASK;
        if (vector_bytes == 32) names[count++] = "sve256";
        if (vector_bytes == 64) names[count++] = "sve512";
        if (vector_bytes == 64 && (more & SME) == SME &&
            (prctl(SME_GET_VL, 0, 0, 0, 0) & PR_SVE_VL_LEN_MASK) == 64)
            names[count++] = "sme";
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

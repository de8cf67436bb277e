// The functions of AscendCL and SiP, found at run time so that the build needs no CANN.
// Contexts, streams, events, tensors and plans are opaque pointers; enums are ints.
#pragma once

#include <Python.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#include <exception>

namespace vendor {

enum Library { RUNTIME, TENSORS, SIP };
enum Ending { RETURNED, THREW, MISSING };

static void *libraries[3];

struct Outcome {
    const char *call;
    Library library;
    Ending ending;
    intptr_t value;  // a status, or a pointer
    char thrown[256];
};

template <class Signature>
struct Function;

// A call may block, so it runs without the GIL. No exception leaves it, whatever its type.
template <class Result, class... Parameters>
struct Function<Result(Parameters...)> {
    Library library;
    const char *name, *mangled = nullptr;

    Outcome operator()(Parameters... arguments) const {
        Outcome outcome = {name, library, MISSING, 0, ""};
        void *address = dlsym(libraries[library], mangled ? mangled : name);
        if (!address) return outcome;
        outcome.ending = THREW;
        PyThreadState *thread = PyEval_SaveThread();
        try {
            outcome.value =
                intptr_t(reinterpret_cast<Result (*)(Parameters...)>(address)(arguments...));
            outcome.ending = RETURNED;
        } catch (const std::exception &error) {
            snprintf(outcome.thrown, sizeof outcome.thrown, "%s", error.what());
        } catch (...) {
        }
        PyEval_RestoreThread(thread);
        return outcome;
    }
};

#define C_FUNCTION(library, name, ...) constexpr Function<__VA_ARGS__> name = {library, #name}
#define SIP_FUNCTION(name, mangled, ...) \
    constexpr Function<__VA_ARGS__> name = {SIP, #name, mangled}

C_FUNCTION(RUNTIME, aclInit, int(const char *));
C_FUNCTION(RUNTIME, aclFinalize, int());
C_FUNCTION(RUNTIME, aclFinalizeReference, int(uint64_t *));
C_FUNCTION(RUNTIME, aclGetRecentErrMsg, const char *());
C_FUNCTION(RUNTIME, aclrtGetLastError, int(int level));
C_FUNCTION(RUNTIME, aclsysGetVersionStr, int(char *package, char *version));
C_FUNCTION(RUNTIME, aclrtGetSocName, const char *());
C_FUNCTION(RUNTIME, aclrtGetDeviceCount, int(uint32_t *));
C_FUNCTION(RUNTIME, aclrtSetDevice, int(int32_t));
C_FUNCTION(RUNTIME, aclrtResetDevice, int(int32_t));
C_FUNCTION(RUNTIME, aclrtCreateContext, int(void **, int32_t device));
C_FUNCTION(RUNTIME, aclrtDestroyContext, int(void *));
C_FUNCTION(RUNTIME, aclrtGetCurrentContext, int(void **));
C_FUNCTION(RUNTIME, aclrtSetCurrentContext, int(void *));
C_FUNCTION(RUNTIME, aclrtGetResInCurrentThread, int(int resource, uint32_t *count));
C_FUNCTION(RUNTIME, aclrtCreateStream, int(void **));
C_FUNCTION(RUNTIME, aclrtDestroyStream, int(void *));
C_FUNCTION(RUNTIME, aclrtSynchronizeStream, int(void *));
C_FUNCTION(RUNTIME, aclrtCreateEvent, int(void **));
C_FUNCTION(RUNTIME, aclrtDestroyEvent, int(void *));
C_FUNCTION(RUNTIME, aclrtRecordEvent, int(void *event, void *stream));
C_FUNCTION(RUNTIME, aclrtSynchronizeEvent, int(void *));
C_FUNCTION(RUNTIME, aclrtStreamWaitEvent, int(void *stream, void *event));
C_FUNCTION(RUNTIME, aclrtEventElapsedTime, int(float *, void *start, void *end));
C_FUNCTION(RUNTIME, aclrtMalloc, int(void **, size_t, int policy));
C_FUNCTION(RUNTIME, aclrtFree, int(void *));
C_FUNCTION(RUNTIME, aclrtGetMemInfo, int(int attribute, size_t *free, size_t *total));
C_FUNCTION(RUNTIME, aclrtMemcpy, int(void *, size_t, const void *, size_t, int kind));
C_FUNCTION(RUNTIME, aclrtMemcpyAsync, int(void *, size_t, const void *, size_t, int kind, void *));
C_FUNCTION(RUNTIME, aclrtMemsetAsync, int(void *, size_t, int32_t, size_t, void *));

C_FUNCTION(TENSORS, aclCreateTensor,
           void *(const int64_t *view, uint64_t, int type, const int64_t *strides, int64_t offset,
                  int format, const int64_t *storage, uint64_t, void *data));
C_FUNCTION(TENSORS, aclDestroyTensor, int(const void *));

// SiP is C++: its references, to the scalars among them, are passed as pointers.
using Gemm = int(void *plan, int trans_a, int trans_b, int64_t m, int64_t n, int64_t k,
                 const void *alpha, void *a, int64_t lda, void *b, int64_t ldb, const void *beta,
                 void *c, int64_t ldc, int64_t batch);
using Gemv = int(void *plan, int trans, int64_t m, int64_t n, const void *alpha, void *a,
                 int64_t lda, void *x, int64_t incx, const void *beta, void *y, int64_t incy,
                 int64_t batch);
using MakeGemvPlan = int(void *plan, int trans, int64_t m);

SIP_FUNCTION(asdBlasCreate, "_ZN6AsdSip13asdBlasCreateERPv", int(void **));
SIP_FUNCTION(asdBlasDestroy, "_ZN6AsdSip14asdBlasDestroyEPv", int(void *));
SIP_FUNCTION(asdBlasSetStream, "_ZN6AsdSip16asdBlasSetStreamEPvS0_", int(void *, void *));
SIP_FUNCTION(asdBlasGetWorkspaceSize, "_ZN6AsdSip23asdBlasGetWorkspaceSizeEPvRm",
             int(void *, size_t *));
SIP_FUNCTION(asdBlasSetWorkspace, "_ZN6AsdSip19asdBlasSetWorkspaceEPvS0_", int(void *, void *));
SIP_FUNCTION(asdBlasMakeColwiseMulPlan, "_ZN6AsdSip25asdBlasMakeColwiseMulPlanEPv", int(void *));
SIP_FUNCTION(asdBlasMakeHCgemmBatchedPlan, "_ZN6AsdSip28asdBlasMakeHCgemmBatchedPlanEPv",
             int(void *));
SIP_FUNCTION(asdBlasMakeCgemmBatchedPlan, "_ZN6AsdSip27asdBlasMakeCgemmBatchedPlanEPv",
             int(void *));
SIP_FUNCTION(asdBlasMakeHCgemvBatchedPlan,
             "_ZN6AsdSip28asdBlasMakeHCgemvBatchedPlanEPvNS_18asdBlasOperation_tEl", MakeGemvPlan);
SIP_FUNCTION(asdBlasMakeCgemvBatchedPlan,
             "_ZN6AsdSip27asdBlasMakeCgemvBatchedPlanEPvNS_18asdBlasOperation_tEl", MakeGemvPlan);
SIP_FUNCTION(asdMul, "_ZN6AsdSip6asdMulEiPK9aclTensorS2_PS0_PvS4_",
             int(int n, void *x, void *y, void *z, void *stream, void *workspace));
SIP_FUNCTION(asdBlasColwiseMul, "_ZN6AsdSip17asdBlasColwiseMulEPvllP9aclTensorS2_S2_",
             int(void *plan, int64_t m, int64_t n, void *mat, void *vec, void *result));
SIP_FUNCTION(asdBlasHCgemmBatched,
             "_ZN6AsdSip20asdBlasHCgemmBatchedEPvNS_18asdBlasOperation_tES1_lll"
             "RKSt7complexIN2op7tagFp16EEP9aclTensorlS9_lS7_S9_ll",
             Gemm);
SIP_FUNCTION(asdBlasCgemmBatched,
             "_ZN6AsdSip19asdBlasCgemmBatchedEPvNS_18asdBlasOperation_tES1_lll"
             "RKSt7complexIfEP9aclTensorlS7_lS5_S7_ll",
             Gemm);
SIP_FUNCTION(asdBlasHCgemvBatched,
             "_ZN6AsdSip20asdBlasHCgemvBatchedEPvNS_18asdBlasOperation_tEll"
             "RKSt7complexIN2op7tagFp16EEP9aclTensorlS9_lS7_S9_ll",
             Gemv);
SIP_FUNCTION(asdBlasCgemvBatched,
             "_ZN6AsdSip19asdBlasCgemvBatchedEPvNS_18asdBlasOperation_tEll"
             "RKSt7complexIfEP9aclTensorlS7_lS5_S7_ll",
             Gemv);

SIP_FUNCTION(asdConvolveGetWorkspaceSize, "_ZN6AsdSip27asdConvolveGetWorkspaceSizeEllRm",
             int(int64_t n, int64_t taps, size_t *));
SIP_FUNCTION(asdConvolve, "_ZN6AsdSip11asdConvolveEPK9aclTensorS2_PS0_NS_17asdConvolveMode_tEPvS5_",
             int(void *x, void *h, void *out, int mode, void *stream, void *workspace));
SIP_FUNCTION(swapLast2AxesGetWorkspaceSize, "_ZN6AsdSip29swapLast2AxesGetWorkspaceSizeERm",
             int(size_t *));
SIP_FUNCTION(swapLast2Axes, "_ZN6AsdSip13swapLast2AxesEPK9aclTensorPS0_PvS4_",
             int(void *x, void *out, void *stream, void *workspace));

// The transforms have C linkage, and throw all the same.
C_FUNCTION(SIP, asdFftCreate, int(void **));
C_FUNCTION(SIP, asdFftDestroy, int(void *));
C_FUNCTION(SIP, asdFftMakePlan1D,
           int(void *, int64_t n, int kind, int direction, int64_t batch, int layout));
C_FUNCTION(SIP, asdFftMakePlan2D,
           int(void *, int64_t x, int64_t y, int kind, int direction, int32_t batch));
C_FUNCTION(SIP, asdFftGetWorkspaceSize, int(void *, size_t *));
C_FUNCTION(SIP, asdFftSetWorkspace, int(void *, void *));
C_FUNCTION(SIP, asdFftSetStream, int(void *, void *));
C_FUNCTION(SIP, asdFftExecC2C, int(void *, void *x, void *out));
C_FUNCTION(SIP, asdFftExecC2R, int(void *, void *x, void *out));
C_FUNCTION(SIP, asdFftExecR2C, int(void *, void *x, void *out));

constexpr int C2C = 0x10, C2R = 0x11, R2C = 0x12, FORWARD = 0x10, INVERSE = 0x11, HORIZONTAL = 0x10;
constexpr int CONVOLVE_SAME = 1, THREAD_LEVEL = 0, VERSION_BYTES = 128;
constexpr int CUBE_CORES = 0, VECTOR_CORES = 1;
constexpr int MEM_MALLOC_HUGE_FIRST = 0, HBM_MEM = 1, FORMAT_ND = 2, OP_N = 0;
constexpr int HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, DEVICE_TO_DEVICE = 3;
constexpr int FLOAT32 = 0, FLOAT16 = 1, COMPLEX64 = 16, COMPLEX32 = 33;

alignas(8) constexpr float SINGLE_ONE[2] = {1, 0}, ZERO[2] = {0, 0};
alignas(8) constexpr uint16_t HALF_ONE[2] = {0x3c00, 0};

}  // namespace vendor

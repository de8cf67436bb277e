from libc.stdint cimport int32_t, int64_t, intptr_t, uint16_t, uint32_t, uint64_t


cdef extern from "acl/_vendor.h" namespace "vendor" nogil:
    enum Library:
        RUNTIME, TENSORS, SIP
    enum Ending:
        RETURNED, THREW, MISSING
    void *libraries[3]

    struct Outcome:
        const char *call
        Library library
        Ending ending
        intptr_t value
        char thrown[256]

    const int MEM_MALLOC_HUGE_FIRST, HBM_MEM, FORMAT_ND, OP_N, CONVOLVE_SAME, VECTOR_CORES
    const int FLOAT32, FLOAT16, COMPLEX64, COMPLEX32
    const int C2C, C2R, R2C, FORWARD, INVERSE, HORIZONTAL
    const int HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE
    const float *SINGLE_ONE
    const float *ZERO
    const uint16_t *HALF_ONE

    Outcome aclInit(const char *)
    Outcome aclFinalize()
    Outcome aclFinalizeReference(uint64_t *)
    Outcome aclGetRecentErrMsg()
    Outcome aclrtGetSocName()
    Outcome aclrtGetDeviceCount(uint32_t *)
    Outcome aclrtSetDevice(int32_t)
    Outcome aclrtResetDevice(int32_t)
    Outcome aclrtCreateContext(void **, int32_t)
    Outcome aclrtDestroyContext(void *)
    Outcome aclrtGetCurrentContext(void **)
    Outcome aclrtSetCurrentContext(void *)
    Outcome aclrtGetResInCurrentThread(int, uint32_t *)
    Outcome aclrtCreateStream(void **)
    Outcome aclrtDestroyStream(void *)
    Outcome aclrtSynchronizeStream(void *)
    Outcome aclrtCreateEvent(void **)
    Outcome aclrtDestroyEvent(void *)
    Outcome aclrtRecordEvent(void *, void *)
    Outcome aclrtSynchronizeEvent(void *)
    Outcome aclrtStreamWaitEvent(void *, void *)
    Outcome aclrtEventElapsedTime(float *, void *, void *)
    Outcome aclrtMalloc(void **, size_t, int)
    Outcome aclrtFree(void *)
    Outcome aclrtGetMemInfo(int, size_t *, size_t *)
    Outcome aclrtMemcpy(void *, size_t, const void *, size_t, int)
    Outcome aclrtMemcpyAsync(void *, size_t, const void *, size_t, int, void *)
    Outcome aclrtMemsetAsync(void *, size_t, int32_t, size_t, void *)

    Outcome aclCreateTensor(const int64_t *, uint64_t, int, const int64_t *, int64_t, int,
                            const int64_t *, uint64_t, void *)
    Outcome aclDestroyTensor(const void *)

    Outcome asdBlasCreate(void **)
    Outcome asdBlasDestroy(void *)
    Outcome asdBlasSetStream(void *, void *)
    Outcome asdBlasGetWorkspaceSize(void *, size_t *)
    Outcome asdBlasSetWorkspace(void *, void *)
    Outcome asdBlasMakeColwiseMulPlan(void *)
    Outcome asdBlasMakeHCgemmBatchedPlan(void *)
    Outcome asdBlasMakeCgemmBatchedPlan(void *)
    Outcome asdBlasMakeHCgemvBatchedPlan(void *, int, int64_t)
    Outcome asdBlasMakeCgemvBatchedPlan(void *, int, int64_t)
    Outcome asdMul(int, void *, void *, void *, void *, void *)
    Outcome asdBlasColwiseMul(void *, int64_t, int64_t, void *, void *, void *)
    Outcome asdBlasHCgemmBatched(void *, int, int, int64_t, int64_t, int64_t, const void *, void *,
                                 int64_t, void *, int64_t, const void *, void *, int64_t, int64_t)
    Outcome asdBlasCgemmBatched(void *, int, int, int64_t, int64_t, int64_t, const void *, void *,
                                int64_t, void *, int64_t, const void *, void *, int64_t, int64_t)
    Outcome asdBlasHCgemvBatched(void *, int, int64_t, int64_t, const void *, void *, int64_t,
                                 void *, int64_t, const void *, void *, int64_t, int64_t)
    Outcome asdBlasCgemvBatched(void *, int, int64_t, int64_t, const void *, void *, int64_t,
                                void *, int64_t, const void *, void *, int64_t, int64_t)
    Outcome asdConvolveGetWorkspaceSize(int64_t, int64_t, size_t *)
    Outcome asdConvolve(void *, void *, void *, int, void *, void *)
    Outcome swapLast2AxesGetWorkspaceSize(size_t *)
    Outcome swapLast2Axes(void *, void *, void *, void *)

    Outcome asdFftCreate(void **)
    Outcome asdFftDestroy(void *)
    Outcome asdFftMakePlan1D(void *, int64_t, int, int, int64_t, int)
    Outcome asdFftMakePlan2D(void *, int64_t, int64_t, int, int, int32_t)
    Outcome asdFftGetWorkspaceSize(void *, size_t *)
    Outcome asdFftSetWorkspace(void *, void *)
    Outcome asdFftSetStream(void *, void *)
    Outcome asdFftExecC2C(void *, void *, void *)
    Outcome asdFftExecC2R(void *, void *, void *)
    Outcome asdFftExecR2C(void *, void *, void *)

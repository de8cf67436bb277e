from libc.stdint cimport intptr_t, uint16_t


cdef extern from "acl/_vendor.h" namespace "vendor":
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

    const int MEM_MALLOC_HUGE_FIRST, HBM_MEM, FORMAT_ND, OP_N, CONVOLVE_SAME, THREAD_LEVEL
    const int CUBE_CORES, VECTOR_CORES
    const int FLOAT32, FLOAT16, COMPLEX64, COMPLEX32
    const int C2C, C2R, R2C, FORWARD, INVERSE, HORIZONTAL
    const int HOST_TO_DEVICE, DEVICE_TO_HOST, DEVICE_TO_DEVICE
    enum:
        VERSION_BYTES
    const float *SINGLE_ONE
    const float *ZERO
    const uint16_t *HALF_ONE

    # The header has the parameters of each, and the C++ compiler checks every call against them.
    ctypedef Outcome (*Function)(...) noexcept
    Function aclInit, aclFinalize, aclFinalizeReference, aclGetRecentErrMsg, aclrtGetSocName
    Function aclrtGetDeviceCount, aclrtSetDevice, aclrtResetDevice, aclrtCreateContext
    Function aclrtDestroyContext, aclrtGetCurrentContext, aclrtSetCurrentContext
    Function aclrtGetResInCurrentThread, aclrtCreateStream, aclrtDestroyStream
    Function aclrtSynchronizeStream, aclrtCreateEvent, aclrtDestroyEvent, aclrtRecordEvent
    Function aclrtSynchronizeEvent, aclrtStreamWaitEvent, aclrtEventElapsedTime, aclrtMalloc
    Function aclrtFree, aclrtGetMemInfo, aclrtMemcpy, aclrtMemcpyAsync, aclrtMemsetAsync
    Function aclrtGetLastError, aclsysGetVersionStr, aclCreateTensor, aclDestroyTensor
    Function asdBlasCreate, asdBlasDestroy, asdBlasSetStream, asdBlasGetWorkspaceSize
    Function asdBlasSetWorkspace, asdBlasMakeColwiseMulPlan, asdBlasMakeHCgemmBatchedPlan
    Function asdBlasMakeCgemmBatchedPlan, asdBlasMakeHCgemvBatchedPlan, asdBlasMakeCgemvBatchedPlan
    Function asdMul, asdBlasColwiseMul, asdBlasHCgemmBatched, asdBlasCgemmBatched
    Function asdBlasHCgemvBatched, asdBlasCgemvBatched, asdConvolveGetWorkspaceSize, asdConvolve
    Function swapLast2AxesGetWorkspaceSize, swapLast2Axes
    Function asdFftCreate, asdFftDestroy, asdFftMakePlan1D, asdFftMakePlan2D
    Function asdFftGetWorkspaceSize, asdFftSetWorkspace, asdFftSetStream, asdFftExecC2C
    Function asdFftExecC2R, asdFftExecR2C

"""The vendor's functions, with handles as integers and failures as AclError.

Each runs without the GIL. Nothing is checked here, and little by the vendor.
"""

import os

cimport cython
from libc.stdint cimport int64_t, uint32_t
from libc.stdint cimport uintptr_t as Handle
from libcpp.vector cimport vector
from posix.dlfcn cimport RTLD_GLOBAL, RTLD_NOW, dlerror, dlopen, dlsym

from sipblas.acl cimport _vendor as v

from sipblas.acl._errors import OUT_OF_MEMORY, AclError, DeviceMemoryError


cdef extern from "<dlfcn.h>":
    ctypedef struct Dl_info:
        const char *dli_fname
    int dladdr(const void *address, Dl_info *found)

RUNTIME, TENSORS, SIP = v.RUNTIME, v.TENSORS, v.SIP
C2C, C2R, R2C = v.C2C, v.C2R, v.R2C
CUBE_CORES, VECTOR_CORES = v.CUBE_CORES, v.VECTOR_CORES
cdef str SIP_LOG = "SiP gives its reasons in a log; ASCEND_SLOG_PRINT_TO_STDOUT=1 shows it"


def open_library(path, library=None):
    """Open a library, as the source of the functions of `library`. Raises OSError."""
    cdef bytes encoded = os.fsencode(path)
    cdef const char *name = encoded
    cdef void *handle
    # Its names become global, as in a program that links it.
    with nogil:
        handle = dlopen(name, RTLD_NOW | RTLD_GLOBAL)
    if not handle:
        raise OSError(os.fsdecode(dlerror()))
    if library is not None:
        v.libraries[<int>library] = handle


def defining_file(int library, const char *symbol):
    """It is empty if the open library lacks the symbol."""
    cdef Dl_info found
    cdef void *address = dlsym(v.libraries[library], symbol)
    return os.fsdecode(found.dli_fname) if address and dladdr(address, &found) else ""


cdef str text(const char *string):
    return string.decode("utf-8", "replace").strip() if string else ""


cdef void *returned(const v.Outcome &outcome) except? NULL:
    if outcome.ending == v.MISSING:
        raise AclError("the installed library lacks this function", text(outcome.call))
    if outcome.ending == v.THREW:
        raise AclError(text(outcome.thrown) or "it threw an exception", text(outcome.call))
    return <void *>outcome.value


cdef int check(const v.Outcome &outcome) except -1:
    if not returned(outcome):
        return 0
    message = text(<const char *>v.aclGetRecentErrMsg().value)
    if outcome.library == v.SIP:
        message = f"{message} {SIP_LOG}".lstrip()
    error = DeviceMemoryError if outcome.value in OUT_OF_MEMORY else AclError
    raise error(message, text(outcome.call), outcome.value)


def initialize():
    check(v.aclInit(NULL))


def finalize(bint is_first, int references=1):
    """Drop references. An older runtime can only end every use, which is for its first user."""
    for _ in range(references):
        outcome = v.aclFinalizeReference(NULL)
        if outcome.ending == v.MISSING:
            if is_first:
                check(v.aclFinalize())
            return
        check(outcome)


def chip_name():
    cdef v.Outcome outcome = v.aclrtGetSocName()
    if not returned(outcome):
        raise AclError("it gave no name", "aclrtGetSocName")
    return text(<const char *>outcome.value)


def runtime_version():
    """It is empty if the runtime cannot say."""
    cdef char version[v.VERSION_BYTES]
    cdef v.Outcome outcome = v.aclsysGetVersionStr(<char *>"runtime", <char *>version)
    return text(version) if outcome.ending == v.RETURNED and outcome.value == 0 else ""


def device_count():
    cdef uint32_t count = 0
    check(v.aclrtGetDeviceCount(&count))
    return count


def set_device(int index):
    check(v.aclrtSetDevice(index))


def reset_device(int index):
    check(v.aclrtResetDevice(index))


def create_context(int index):
    cdef void *context = NULL
    check(v.aclrtCreateContext(&context, index))
    return <Handle>context


def destroy_context(Handle context):
    check(v.aclrtDestroyContext(<void *>context))


def current_context():
    cdef void *context = NULL
    check(v.aclrtGetCurrentContext(&context))
    return <Handle>context


def set_context(Handle context):
    check(v.aclrtSetCurrentContext(<void *>context))


def cores(int kind, uint32_t otherwise):
    """That this thread may use. Where the runtime cannot say, SiP too takes the whole chip."""
    cdef uint32_t count = 0
    cdef v.Outcome outcome = v.aclrtGetResInCurrentThread(kind, &count)
    return count if outcome.ending == v.RETURNED and outcome.value == 0 else otherwise


def create_stream():
    cdef void *stream = NULL
    check(v.aclrtCreateStream(&stream))
    return <Handle>stream


def destroy_stream(Handle stream):
    check(v.aclrtDestroyStream(<void *>stream))


def synchronize_stream(Handle stream):
    check(v.aclrtSynchronizeStream(<void *>stream))


def create_event():
    cdef void *event = NULL
    check(v.aclrtCreateEvent(&event))
    return <Handle>event


def destroy_event(Handle event):
    check(v.aclrtDestroyEvent(<void *>event))


def record_event(Handle event, Handle stream):
    check(v.aclrtRecordEvent(<void *>event, <void *>stream))


def synchronize_event(Handle event):
    check(v.aclrtSynchronizeEvent(<void *>event))


def wait_for_event(Handle stream, Handle event):
    check(v.aclrtStreamWaitEvent(<void *>stream, <void *>event))


def elapsed_milliseconds(Handle start, Handle end):
    cdef float milliseconds = 0
    check(v.aclrtEventElapsedTime(&milliseconds, <void *>start, <void *>end))
    return milliseconds


def allocate(size_t size):
    cdef void *address = NULL
    check(v.aclrtMalloc(&address, size, v.MEM_MALLOC_HUGE_FIRST))
    return <Handle>address


def free(Handle address):
    check(v.aclrtFree(<void *>address))


def memory_info():
    cdef size_t unused = 0, total = 0
    check(v.aclrtGetMemInfo(v.HBM_MEM, &unused, &total))
    return unused, total


def upload(Handle device, Handle host, size_t size):
    check(v.aclrtMemcpy(<void *>device, size, <void *>host, size, v.HOST_TO_DEVICE))


def download(Handle host, Handle device, size_t size):
    check(v.aclrtMemcpy(<void *>host, size, <void *>device, size, v.DEVICE_TO_HOST))


def copy(Handle to, Handle source, size_t size):
    check(v.aclrtMemcpy(<void *>to, size, <void *>source, size, v.DEVICE_TO_DEVICE))


def queue_copy(Handle stream, Handle to, Handle source, size_t size):
    check(v.aclrtMemcpyAsync(<void *>to, size, <void *>source, size, v.DEVICE_TO_DEVICE,
                             <void *>stream))


def queue_zeros(Handle stream, Handle to, size_t size):
    check(v.aclrtMemsetAsync(<void *>to, size, 0, size, <void *>stream))


@cython.final
cdef class Plan:
    """Of a product or of a transform. Nothing but `destroy` releases it."""

    cdef void *handle
    cdef bint transforms

    def __init__(self, Handle handle, bint transforms):
        self.handle, self.transforms = <void *>handle, transforms

    def workspace_size(self):
        cdef size_t size = 0
        check(v.asdFftGetWorkspaceSize(self.handle, &size) if self.transforms
              else v.asdBlasGetWorkspaceSize(self.handle, &size))
        return size

    def attach(self, Handle stream, Handle workspace):
        check(v.asdFftSetStream(self.handle, <void *>stream) if self.transforms
              else v.asdBlasSetStream(self.handle, <void *>stream))
        check(v.asdFftSetWorkspace(self.handle, <void *>workspace) if self.transforms
              else v.asdBlasSetWorkspace(self.handle, <void *>workspace))

    def destroy(self):
        if not self.transforms:
            # One generation of SiP frees the workspace with the plan; without one, both agree.
            v.asdBlasSetWorkspace(self.handle, NULL)
        check(v.asdFftDestroy(self.handle) if self.transforms else v.asdBlasDestroy(self.handle))


def plan_product(str operator, bint half=False, int trans=0, int64_t m=0):
    """A handle with its one plan."""
    cdef void *plan = NULL
    check(v.asdBlasCreate(&plan))
    if operator == "colwise_mul":
        outcome = v.asdBlasMakeColwiseMulPlan(plan)
    elif operator == "gemm":
        outcome = (v.asdBlasMakeHCgemmBatchedPlan(plan) if half
                   else v.asdBlasMakeCgemmBatchedPlan(plan))
    else:
        outcome = (v.asdBlasMakeHCgemvBatchedPlan(plan, trans, m) if half
                   else v.asdBlasMakeCgemvBatchedPlan(plan, trans, m))
    # SiP frees the handle before it throws.
    if outcome.ending == v.MISSING or outcome.value:
        v.asdBlasDestroy(plan)
    check(outcome)
    return Plan(<Handle>plan, False)


def plan_transform(int kind, bint inverse, int batch, int64_t n, int64_t second=0):
    cdef void *plan = NULL
    cdef int direction = v.INVERSE if inverse else v.FORWARD
    check(v.asdFftCreate(&plan))
    outcome = (v.asdFftMakePlan2D(plan, n, second, kind, direction, batch) if second
               else v.asdFftMakePlan1D(plan, n, kind, direction, batch, v.HORIZONTAL))
    # Unlike those of the BLAS, this handle outlives an exception.
    if outcome.ending != v.RETURNED or outcome.value:
        v.asdFftDestroy(plan)
    check(outcome)
    return Plan(<Handle>plan, True)


def convolve_workspace_size(int64_t n, int64_t taps):
    cdef size_t size = 0
    check(v.asdConvolveGetWorkspaceSize(n, taps, &size))
    return size


def transpose_workspace_size():
    cdef size_t size = 0
    check(v.swapLast2AxesGetWorkspaceSize(&size))
    return size


@cython.internal
cdef class Tensor:
    """Describes contiguous numbers on the device. SiP reads it during the call, and not after."""

    cdef void *handle

    def __cinit__(self, Handle address, bint half, *shape, bint real=False):
        cdef vector[int64_t] sizes = shape, strides = shape
        cdef int64_t step = 1
        cdef int axis, ndim = len(shape)
        for axis in reversed(range(ndim)):
            strides[axis], step = step, step * sizes[axis]
        cdef int dtype = (v.FLOAT16 if half else v.FLOAT32) if real else (
            v.COMPLEX32 if half else v.COMPLEX64
        )
        self.handle = returned(v.aclCreateTensor(
            sizes.data(), ndim, dtype, strides.data(), 0, v.FORMAT_ND, sizes.data(), ndim,
            <void *>address
        ))
        if not self.handle:
            raise AclError(f"it refused the shape {shape}", "aclCreateTensor")

    def __dealloc__(self):
        if self.handle:
            v.aclDestroyTensor(self.handle)


def mul(Handle stream, bint half, int n, x, y, out):
    # They have one axis, as SiP has miscounted the elements of any other shape.
    cdef Tensor tx = Tensor(x, half, n), ty = Tensor(y, half, n), tout = Tensor(out, half, n)
    check(v.asdMul(n, tx.handle, ty.handle, tout.handle, <void *>stream, NULL))


def colwise_mul(Plan plan, int64_t n, int64_t m, mat, vec, out):
    cdef Tensor tmat = Tensor(mat, False, m, n), tvec = Tensor(vec, False, m)
    cdef Tensor tout = Tensor(out, False, m, n)
    check(v.asdBlasColwiseMul(plan.handle, m, n, tmat.handle, tvec.handle, tout.handle))


def gemm(Plan plan, bint half, int64_t m, int64_t n, int64_t k, int64_t batch, a, b, out):
    cdef Tensor ta = Tensor(a, half, batch, m, k), tb = Tensor(b, half, batch, k, n)
    cdef Tensor tout = Tensor(out, half, batch, m, n)
    if half:
        check(v.asdBlasHCgemmBatched(plan.handle, v.OP_N, v.OP_N, m, n, k, v.HALF_ONE,
                                     ta.handle, k, tb.handle, n, v.ZERO, tout.handle, n, batch))
    else:
        check(v.asdBlasCgemmBatched(plan.handle, v.OP_N, v.OP_N, m, n, k, v.SINGLE_ONE,
                                    ta.handle, k, tb.handle, n, v.ZERO, tout.handle, n, batch))


def gemv(Plan plan, bint half, int trans, int64_t m, int64_t n, int64_t batch, a, x, out):
    """a is m x n as stored."""
    cdef Tensor ta = Tensor(a, half, batch, m, n), tx = Tensor(x, half, batch, m if trans else n)
    cdef Tensor tout = Tensor(out, half, batch, n if trans else m)
    if half:
        check(v.asdBlasHCgemvBatched(plan.handle, trans, m, n, v.HALF_ONE, ta.handle, m,
                                     tx.handle, 1, v.ZERO, tout.handle, 1, batch))
    else:
        check(v.asdBlasCgemvBatched(plan.handle, trans, m, n, v.SINGLE_ONE, ta.handle, m,
                                    tx.handle, 1, v.ZERO, tout.handle, 1, batch))


def transform(Plan plan, int kind, rows, n, batch, x, out):
    """`rows` is 0 for one axis."""
    outer, halved = (batch, rows) if rows else (batch,), n // 2 + 1
    cdef Tensor tx = Tensor(x, False, *outer, halved if kind == v.C2R else n, real=kind == v.R2C)
    cdef Tensor to = Tensor(out, False, *outer, halved if kind == v.R2C else n, real=kind == v.C2R)
    # SiP drops the status of a launch. The runtime keeps a thread's last failure until it is read.
    v.aclrtGetLastError(v.THREAD_LEVEL)
    check(v.asdFftExecC2C(plan.handle, tx.handle, to.handle) if kind == v.C2C
          else v.asdFftExecC2R(plan.handle, tx.handle, to.handle) if kind == v.C2R
          else v.asdFftExecR2C(plan.handle, tx.handle, to.handle))
    check(v.aclrtGetLastError(v.THREAD_LEVEL))


def convolve(Handle stream, Handle workspace, bint half, n, taps, batch, x, h, out):
    cdef Tensor tx = Tensor(x, half, batch, n), th = Tensor(h, half, taps, real=True)
    cdef Tensor tout = Tensor(out, half, batch, n)
    check(v.asdConvolve(tx.handle, th.handle, tout.handle, v.CONVOLVE_SAME, <void *>stream,
                        <void *>workspace))


def transpose(Handle stream, Handle workspace, rows, cols, batch, x, out):
    cdef Tensor tx = Tensor(x, False, batch, rows, cols), to = Tensor(out, False, batch, cols, rows)
    check(v.swapLast2Axes(tx.handle, to.handle, <void *>stream, <void *>workspace))

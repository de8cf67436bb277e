"""DLPack's capsules, for contiguous memory. The structures are those of its version 1."""

cimport cython
from cpython.mem cimport PyMem_RawCalloc, PyMem_RawFree
from cpython.object cimport PyObject
from cpython.pycapsule cimport (PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New,
                                PyCapsule_SetName)
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t


cdef extern from "Python.h" nogil:
    bint is_running "Py_IsInitialized"()

# DLPack has no device type for Ascend, so torch_npu uses the one for extensions.
EXTENSION_DEVICE = 12

cdef struct Tensor:
    void *data
    int32_t device_type, device, ndim
    uint8_t code, bits
    uint16_t lanes
    int64_t *shape
    int64_t *strides
    uint64_t byte_offset

cdef struct Managed:
    Tensor tensor
    void *context
    void (*deleter)(void *) noexcept nogil

cdef struct Versioned:
    uint32_t major, minor
    void *context
    void (*deleter)(void *) noexcept nogil
    uint64_t flags
    Tensor tensor

# The consumer sees one of the two forms. Both name this whole as their context.
cdef struct Export:
    Managed managed
    Versioned versioned
    PyObject *array
    int64_t shape[64]
    int64_t strides[64]


cdef void release(Export *export) noexcept nogil:
    # A tensor may outlive Python, and may be freed by a thread that Python has never seen.
    if is_running():
        with gil:
            Py_XDECREF(export.array)
    PyMem_RawFree(export)


cdef void delete_managed(void *managed) noexcept nogil:
    release(<Export *>(<Managed *>managed).context)


cdef void delete_versioned(void *versioned) noexcept nogil:
    release(<Export *>(<Versioned *>versioned).context)


cdef void drop_unconsumed(capsule) noexcept:
    if PyCapsule_IsValid(capsule, "dltensor"):
        delete_managed(PyCapsule_GetPointer(capsule, "dltensor"))
    elif PyCapsule_IsValid(capsule, "dltensor_versioned"):
        delete_versioned(PyCapsule_GetPointer(capsule, "dltensor_versioned"))


def export(array, uintptr_t address, tuple device, int code, bint versioned, bint is_copy):
    """The capsule keeps the array alive, and then its consumer does."""
    cdef void *data = <void *>address if array.size else NULL
    cdef Tensor tensor = Tensor(data, device[0], device[1], array.ndim, code,
                                8 * array.dtype.itemsize, 1, NULL, NULL, 0)
    cdef Export *made = <Export *>PyMem_RawCalloc(1, sizeof(Export))
    cdef int64_t axis, step = 1
    if not made:
        raise MemoryError
    tensor.shape, tensor.strides = made.shape, made.strides
    for axis in reversed(range(tensor.ndim)):
        made.shape[axis], made.strides[axis] = array.shape[axis], step
        step *= max(made.shape[axis], 1)
    Py_INCREF(array)
    made.array = <PyObject *>array
    made.managed = Managed(tensor, made, delete_managed)
    made.versioned = Versioned(1, 0, made, delete_versioned, 2 * is_copy, tensor)
    if versioned:
        return PyCapsule_New(&made.versioned, "dltensor_versioned", drop_unconsumed)
    return PyCapsule_New(&made.managed, "dltensor", drop_unconsumed)


@cython.final
cdef class Import:
    """Consumes a capsule. It describes the memory, and keeps it alive as long as it lives."""

    cdef Managed *managed
    cdef readonly uintptr_t address
    cdef readonly tuple device, type, shape, strides

    def __cinit__(self, capsule):
        if not PyCapsule_IsValid(capsule, "dltensor"):
            raise TypeError(
                f"x must have __dlpack__, or be an unused, unversioned capsule, got {type(capsule)}"
            )
        self.managed = <Managed *>PyCapsule_GetPointer(capsule, "dltensor")
        PyCapsule_SetName(capsule, "used_dltensor")
        cdef const Tensor *t = &self.managed.tensor
        self.address = <uintptr_t>t.data + t.byte_offset
        self.device, self.type = (t.device_type, t.device), (t.code, t.bits, t.lanes)
        self.shape = tuple([t.shape[axis] for axis in range(t.ndim)])
        self.strides = tuple([t.strides[axis] for axis in range(t.ndim)]) if t.strides else None

    def __dealloc__(self):
        if self.managed and self.managed.deleter:
            self.managed.deleter(self.managed)

"""A stand-in for torch_npu on the double: it has its own context, stream and late work.

Its capsules are made and read by PyTorch's own DLPack code, and only their device is changed.
"""

import atexit
import ctypes
import os
import sys
from contextlib import suppress
from types import FunctionType, SimpleNamespace

import numpy as np
import torch

from sipblas.acl import AclError, _libraries
from sipblas.acl import _binding as b
from tests.api.acl.support import runtime

CPU, NPU = 1, 12
pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
to_dlpack, from_dlpack = torch.utils.dlpack.to_dlpack, torch.utils.dlpack.from_dlpack
state = SimpleNamespace(stream=None, context=None, is_first=False, owned=[])


def relabelled(capsule, device_type, address=None):
    """A DLTensor starts with its address and its device type. A version comes before it."""
    is_versioned = "versioned" in repr(capsule)
    start = pointer_of(capsule, b"dltensor_versioned" if is_versioned else b"dltensor")
    start += 32 * is_versioned
    ctypes.c_int32.from_address(start + 8).value = device_type
    if address is not None:
        ctypes.c_void_p.from_address(start).value = address
    return capsule


class Tensor(torch.Tensor):
    """Its elements are at `address` on the device. PyTorch never reads them."""

    __torch_function__ = torch._C._disabled_torch_function_impl
    device, format = SimpleNamespace(type="npu"), 2

    @staticmethod
    def at(address, layout):
        made = layout.as_subclass(Tensor)
        made.address = address
        return made

    def detach(self):
        return self


def npu(values):
    """The tensor gets its values only when the stream is waited for."""
    b.set_context(state.context)
    staged, address = b.allocate(values.nbytes), b.allocate(values.nbytes)
    state.owned += [staged, address]
    b.upload(staged, np.ascontiguousarray(values).ctypes.data, values.nbytes)
    b.queue_copy(state.stream, address, staged, values.nbytes)
    return Tensor.at(address, torch.from_numpy(np.zeros_like(values)))


def clone(tensor):
    made = npu(np.zeros(tensor.shape, "F"))
    b.queue_copy(state.stream, made.address, tensor.address, tensor.nbytes)
    return made


def zero_(tensor):
    b.set_context(state.context)
    b.queue_zeros(state.stream, tensor.address, tensor.nbytes)


def synchronize():
    b.set_context(state.context)
    b.synchronize_stream(state.stream)


def _synchronize_current():
    """It waits for the thread's context, whichever that is."""
    if b.current_context() == state.context:
        synchronize()


def cpu(tensor):
    values = np.empty(tensor.shape, "F")
    synchronize()
    b.download(values.ctypes.data, tensor.address, values.nbytes)
    return values


def _export(tensor):
    plain = torch.Tensor.detach(tensor).as_subclass(torch.Tensor)
    return relabelled(to_dlpack(plain), NPU, tensor.address)


def _import(array):
    assert array.__dlpack_device__() == (NPU, 0)
    try:
        capsule = array.__dlpack__()
    except Exception:
        # torch_npu hides the error, and lets PyTorch's own code try.
        capsule = array.__dlpack__()
    plain = from_dlpack(relabelled(capsule, CPU))
    return Tensor.at(plain.data_ptr(), plain)


def _stop():
    synchronize()
    for address in state.owned:
        b.free(address)
    b.destroy_stream(state.stream), b.reset_device(0)
    if state.is_first:
        runtime().aclFinalize()


def init():
    """It ends the runtime only if it started it, and else keeps its reference."""
    if state.stream:
        return
    _libraries.load()
    with suppress(AclError):
        b.initialize()
        state.is_first = True
    b.set_device(0)
    state.context, state.stream = b.current_context(), b.create_stream()
    sys.modules["torch_npu"].npu._original_pid = os.getpid()


def start():
    be_imported()
    init()


def be_imported():
    atexit.register(_stop)
    npu = SimpleNamespace(init=init, is_initialized=lambda: bool(state.stream))
    npu._original_pid = False
    sys.modules["torch_npu"] = SimpleNamespace(
        get_npu_format=lambda tensor: tensor.format,
        npu=npu,
        _C=SimpleNamespace(
            _npu_synchronize=_synchronize_current,
            _npu_getLocalDevice=lambda: 0 if state.stream else -1,
        ),
    )
    torch.utils.dlpack.to_dlpack = _export
    # sipblas knows this function by its module.
    names = globals() | {"__name__": "torch_npu.utils.dlpack"}
    torch.utils.dlpack.from_dlpack = FunctionType(_import.__code__, names)

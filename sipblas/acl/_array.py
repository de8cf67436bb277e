"""Arrays in device memory, and the copies to and from them."""

import math
from collections import deque
from typing import Any, NoReturn

import numpy as np

from sipblas._call import _arrays, _tensors
from sipblas._call._arguments import as_array
from sipblas._call._dtypes import COMPLEX64, Array, DType, OnDevice, Shape, is_number, native
from sipblas.acl import _binding, _capsules, _dlpack
from sipblas.acl._errors import AclError
from sipblas.acl._handles import Device, Local, current
from sipblas.acl._pool import Lease
from sipblas.acl._queue import Buffer, Tickets, pending
from sipblas.acl._runtime import RUNTIME

_CPU = 1, 0


class DeviceArray(Local, OnDevice):
    """A C-contiguous array in an NPU's memory. `asarray`, `empty` and the operators make them.

    The arguments are as in `empty`.
    """

    def __init__(self, shape: Any, dtype: Any = COMPLEX64) -> None:
        context, queue = current()
        dtype = _number_type(dtype)
        # A stand-in with no memory, so that NumPy's own rules judge the shape.
        self._layout: Array = np.broadcast_to(np.zeros((), dtype), shape)
        with context.entered():
            self._context, self._lease = context, context.allocate(self.nbytes, queue)

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._layout.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._layout.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take."""
        return self._layout.nbytes

    @property
    def device(self) -> Device:
        """Where it is."""
        return Device(self._context.index)

    def reshape(self, *shape: Any) -> "DeviceArray":
        """Return the same memory with another shape."""
        return self._start(self._layout.reshape(*shape).shape)

    def _start(self, shape: Shape) -> "DeviceArray":
        """A view of as much of the memory as the shape needs."""
        view = object.__new__(DeviceArray)
        view._context, view._lease = self._context, self._lease
        view._layout = np.broadcast_to(np.zeros((), self.dtype), shape)
        return view

    def __array__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise TypeError("a DeviceArray is in an NPU's memory: sipblas.acl.asnumpy copies it here")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _capsules.EXTENSION_DEVICE, self._context.index

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Wait for all work on the array, so that any `stream` may use it, and share its memory."""
        _dlpack.raise_what_torch_npu_hides()
        if self.dtype not in _dlpack.CODES:
            raise BufferError(f"DLPack has no type for {self.dtype}")
        form = _dlpack.CODES[self.dtype], max_version is not None and max_version[0] >= 1
        here = self.__dlpack_device__()
        if dl_device is not None and tuple(dl_device) == _CPU and copy is not False:
            host = asnumpy(self)
            return _capsules.export(host, host.ctypes.data, _CPU, *form, True)
        if dl_device is not None and tuple(dl_device) != here:
            raise BufferError(f"the array is on {here}, and not on {dl_device}")
        with self.device:
            array = asarray(asnumpy(self)) if copy else self
        buffer = array._lease.buffer
        # A loop of exports thus gets back the memory of the earlier ones.
        with self._context.entered():
            self._context.wait_for_torch()
        array._wait(buffer.uses, buffer.sources)
        buffer.is_shared = True
        return _capsules.export(array, buffer.address, here, *form, bool(copy))

    def _wait(self, *work: Tickets) -> None:
        with self._context.entered():
            self._context.synchronize({queue for each in work for queue in pending(each)})
        if fault := self._lease.buffer.fault:
            message = f"this array was being computed then, so its values are lost. {fault.message}"
            raise AclError(message.strip(), fault.call, fault.code)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self._context.index})"


def _number_type(dtype: Any) -> DType:
    found = native(np.dtype(_tensors.numpy_dtype(dtype)))
    if not is_number(found):
        raise TypeError(f"dtype must be a type of numbers, got {found}")
    return found


def empty(shape: Any, dtype: Any = COMPLEX64) -> DeviceArray:
    """Allocate a `DeviceArray` on the current device, as `numpy.empty` does on the host."""
    return DeviceArray(shape, dtype)


def from_dlpack(x: Any) -> DeviceArray:
    """Return a `DeviceArray` on the memory of a ``torch_npu`` tensor, without a copy.

    Operators on that memory wait for PyTorch's work before they start, and for their own before
    they return. The same holds for an array once ``torch.from_dlpack`` has taken it.

    Parameters
    ----------
    x : Tensor, or any object with ``__dlpack__``
        On an NPU, contiguous, and aligned to 32 bytes. Else this raises `BufferError`.
    """
    return x if isinstance(x, DeviceArray) else borrowed("x", x)


def borrowed(name: str, x: Any) -> DeviceArray:
    owner, dtype = _dlpack.imported(name, x)
    array = object.__new__(DeviceArray)
    array._context = RUNTIME.context(owner.device[1])
    array._layout = np.broadcast_to(np.zeros((), dtype), owner.shape)
    array._lease = Lease(Buffer(owner.address, array.nbytes, owner), deque())
    return array


def asarray(x: Any, dtype: Any = None) -> DeviceArray:
    """Return `x` as a `DeviceArray` on the current device. It is copied, unless it is there.

    Parameters
    ----------
    x : array_like, DeviceArray or Tensor
        A host array may have any layout, and may change once this returns. A tensor on an NPU is
        taken by `from_dlpack`. What is on another device, or of another type, passes through the
        host.
    dtype : dtype, optional
        The type to convert to, on the host.
    """
    context = current()[0]
    dtype = None if dtype is None else _number_type(dtype)
    x = borrowed("x", x) if _dlpack.is_npu_tensor(x) else x
    if isinstance(x, DeviceArray):
        if x._context is context and (dtype is None or dtype == x.dtype):
            return x
        x = asnumpy(x)
    host = as_array("x", x)
    array = DeviceArray(host.shape, host.dtype if dtype is None else dtype)
    with np.errstate(all="ignore"):
        host = np.asarray(host, array.dtype, order="C")
    if array.size:
        buffer = array._lease.buffer
        with context.entered():
            # The copy waits for no stream, and the buffer's last owner may have work on one.
            context.synchronize(pending(buffer.uses))
            context.blocking(_binding.upload, buffer.address, host.ctypes.data, array.nbytes)
    return array


def asnumpy(d: Any) -> Array:
    """Wait for the work that computes a `DeviceArray`, and copy it to a NumPy array.

    An array that is on the host already is returned as a NumPy array. If the device reported a
    fault while that work was queued, this raises `AclError`.
    """
    d = borrowed("d", d) if _dlpack.is_npu_tensor(d) else d
    if not isinstance(d, DeviceArray):
        current()
        return as_array("d", d)
    context, buffer = d._context, d._lease.buffer
    host = _arrays.empty(d.shape, d.dtype)
    if buffer.is_shared:
        with context.entered():
            context.wait_for_torch()
    d._wait(buffer.sources)
    if d.size:
        with context.entered():
            context.blocking(_binding.download, host.ctypes.data, buffer.address, d.nbytes)
    return host

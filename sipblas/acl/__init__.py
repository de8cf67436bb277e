"""Products on Ascend NPUs, through AscendCL and the signal-processing library SiP.

This imports anywhere; the vendor's libraries are opened on first use. From the bottom up:

_binding     the vendor's functions, one for one
_runtime     the process: libraries, initialisation, fork and exit
_context     one device: its queues, and its pool of memory (_queue, _pool)
_handles     Device, Stream and Event, and which of them is current
_array       DeviceArray and the copies
_operators   what SiP can do, checked before the call; _launches cuts it to SiP's sizes

Finalizers never call the vendor, since they may run in any thread and at any point. They leave
what they held on a list, and the next call picks it up.
"""

from sipblas.acl._array import DeviceArray, asarray, asnumpy, empty
from sipblas.acl._errors import AclError
from sipblas.acl._handles import Device, Event, Stream, device_count, is_available
from sipblas.acl._operators import colwise_mul, gemm_batched, gemv_batched, mul

__all__ = [
    "AclError",
    "Device",
    "DeviceArray",
    "Event",
    "Stream",
    "asarray",
    "asnumpy",
    "colwise_mul",
    "device_count",
    "empty",
    "gemm_batched",
    "gemv_batched",
    "is_available",
    "mul",
]

"""Products on Ascend NPUs, through AscendCL and the signal-processing library SiP.

This imports anywhere; the vendor's libraries are opened on first use.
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

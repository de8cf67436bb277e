"""Products, transforms and filters on Ascend NPUs, through AscendCL and the library SiP.

This imports anywhere; the vendor's libraries are opened on first use.
"""

from sipblas.acl._array import DeviceArray, asarray, asnumpy, empty, from_dlpack
from sipblas.acl._errors import AclError
from sipblas.acl._filters import convolve
from sipblas.acl._handles import Device, Event, Stream, device_count, is_available
from sipblas.acl._operators import colwise_mul, gemm_batched, gemv_batched, mul
from sipblas.acl._transforms import fft, fft2, ifft, ifft2, irfft, rfft

__all__ = [
    "AclError",
    "Device",
    "DeviceArray",
    "Event",
    "Stream",
    "asarray",
    "asnumpy",
    "colwise_mul",
    "convolve",
    "device_count",
    "empty",
    "fft",
    "fft2",
    "from_dlpack",
    "gemm_batched",
    "gemv_batched",
    "ifft",
    "ifft2",
    "irfft",
    "is_available",
    "mul",
    "rfft",
]

"""Which memory and which types can be shared through DLPack."""

import math
import sys
from typing import Any

import numpy as np

from sipblas._call._dtypes import BFLOAT16, COMPLEX32, DType, available
from sipblas._call._tensors import is_tensor
from sipblas.acl._capsules import EXTENSION_DEVICE, Import

# DLPack has these codes for the kinds of number. It has none for bcomplex32.
CODES: dict[DType, int] = {BFLOAT16: 4, COMPLEX32: 5} | {
    np.dtype(name): code
    for code, names in {0: "i1 i2 i4 i8", 1: "u1 u2 u4 u8", 2: "e f d", 5: "F D", 6: "?"}.items()
    for name in names.split()
}
_TYPES = {(code, 8 * dtype.itemsize, 1): dtype for dtype, code in CODES.items()}
# NCHW, ND and NCDHW all lie in C order. torch_npu's other formats are tiled or permuted.
_PLAIN_FORMATS = 0, 2, 30
_ALIGNMENT = 32


def is_npu_tensor(value: Any) -> bool:
    return is_tensor(value) and value.device.type == "npu"


def raise_what_torch_npu_hides() -> None:
    """Its `from_dlpack` catches any error, even a fault, and asks for the export again."""
    trace = sys.exc_info()[2]
    if trace and trace.tb_frame.f_globals.get("__name__") == "torch_npu.utils.dlpack":
        # The error's traceback will hold this frame, which must not hold the traceback in turn.
        del trace
        raise


def imported(name: str, x: Any) -> tuple[Import, DType]:
    if is_npu_tensor(x):
        capsule = _capsule_of_tensor(name, x)
    else:
        capsule = x.__dlpack__() if hasattr(x, "__dlpack__") else x
    found = Import(capsule)
    if found.device[0] != EXTENSION_DEVICE:
        raise BufferError(
            f"{name} must be on an NPU, got DLPack's device type {found.device[0]}: "
            "sipblas.acl.asarray copies from the host"
        )
    if found.type not in _TYPES:
        raise BufferError(f"{name} must hold numbers that NumPy has, got DLPack's {found.type}")
    shape, strides = found.shape, found.strides
    if 0 not in shape and strides is not None:
        dense = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        if any(n > 1 and a != b for n, a, b in zip(shape, strides, dense, strict=True)):
            raise BufferError(
                f"{name} must be contiguous, got the strides {strides} for the shape {shape}: "
                "call its contiguous()"
            )
    if 0 not in shape and not found.address:
        raise BufferError(f"{name} has no memory of its own: pass the tensor that it wraps")
    if 0 not in shape and found.address % _ALIGNMENT:
        raise BufferError(f"{name} must be aligned to {_ALIGNMENT} bytes: call its clone()")
    return found, available(_TYPES[found.type])


def _capsule_of_tensor(name: str, tensor: Any) -> Any:
    """torch_npu's own export would drop each of these in silence."""
    torch = sys.modules["torch"]
    if tensor.requires_grad and torch.is_grad_enabled():
        raise BufferError(
            f"{name} requires a gradient, which sipblas does not compute: "
            "call it under torch.no_grad(), or detach the tensor"
        )
    if tensor.is_conj() or tensor.is_neg():
        kind, remedy = ("conjugate", "conj") if tensor.is_conj() else ("negative", "neg")
        raise BufferError(f"{name} must not be a lazy {kind}: call its resolve_{remedy}()")
    format = sys.modules["torch_npu"].get_npu_format(tensor)
    if format not in _PLAIN_FORMATS:
        raise BufferError(
            f"{name} must not have a private format, got {format!s}: "
            "call torch_npu.npu_format_cast(tensor, 2)"
        )
    return torch.utils.dlpack.to_dlpack(tensor.detach())

"""PyTorch tensors as NumPy views and back. PyTorch is used only if the caller imported it."""

import sys
from typing import Any

import numpy as np

from sipblas._call._dtypes import BCOMPLEX32, BFLOAT16, COMPLEX32, Array, DType, available

# Types that Tensor.numpy() refuses travel as integers of the same size.
_CARRIERS = {"complex32": (COMPLEX32, "int32"), "bfloat16": (BFLOAT16, "int16")}


def is_tensor(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def to_array(name: str, tensor: Any) -> Array:
    """A view of the tensor, or a copy if a flag holds its conjugation or negation."""
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise ValueError(f"{name} must be on the CPU, got a tensor on {tensor.device}")
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires a gradient, which sipblas does not compute: "
            "call it under torch.no_grad(), or detach the tensor"
        )
    dtype, carrier = _CARRIERS.get(str(tensor.dtype).removeprefix("torch."), (None, ""))
    try:
        if carrier:
            tensor = tensor.detach().resolve_conj().resolve_neg().view(getattr(torch, carrier))
        array: Array = tensor.numpy(force=True)
    except (TypeError, RuntimeError) as error:
        raise TypeError(
            f"{name} must be a dense tensor of a type that NumPy has: {error}"
        ) from None
    return array.view(available(dtype)) if dtype is not None else array


def check_result_type(dtype: DType) -> None:
    if dtype == BCOMPLEX32:
        raise TypeError(
            "the result would be a bcomplex32 tensor, a type that PyTorch lacks: "
            "choose another with dtype="
        )


def from_array(array: Array) -> Any:
    torch = sys.modules["torch"]
    for name, (dtype, carrier) in _CARRIERS.items():
        if array.dtype == dtype:
            return torch.from_numpy(array.view(np.dtype(carrier))).view(getattr(torch, name))
    return torch.from_numpy(array)


def numpy_dtype(dtype: Any) -> Any:
    """The NumPy name of a PyTorch dtype; anything else as it is."""
    if isinstance(dtype, getattr(sys.modules.get("torch"), "dtype", ())):
        return str(dtype).removeprefix("torch.")
    return dtype


def mark_written(tensor: Any, array: Array) -> None:
    """Complete a write through to_array(tensor), so that autograd knows its values changed."""
    if tensor.is_conj() or tensor.is_neg():
        tensor.copy_(from_array(array))
    else:
        sys.modules["torch"].autograd.graph.increment_version(tensor)

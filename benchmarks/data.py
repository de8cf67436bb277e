"""Inputs for the contests, and the peers' views of them."""

from typing import Any

import numpy as np
import torch

import sipblas

COMPLEX32, COMPLEX64, COMPLEX128 = map(np.dtype, (sipblas.complex32, np.complex64, np.complex128))
FLOAT32, BFLOAT16 = np.dtype(np.float32), np.dtype(sipblas.bfloat16)
# PyTorch and NumPy exchange these types only as integers of the same size.
CARRIERS = [(COMPLEX32, torch.complex32, torch.int32), (BFLOAT16, torch.bfloat16, torch.int16)]

rng = np.random.default_rng(0)


def reseed() -> None:
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def random(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Gaussian values; a long array repeats them, as drawing takes longer than the contest."""
    values = rng.standard_normal(min(np.prod(shape), 1_000_003) * 2, np.float32)
    values = values.view(np.complex64) if "complex" in str(dtype) else values
    return np.resize(values.astype(dtype), shape)


def tensor(array: np.ndarray) -> torch.Tensor:
    for in_numpy, in_torch, _ in CARRIERS:
        if array.dtype == in_numpy:
            return torch.from_numpy(array.view(f"i{array.itemsize}")).view(in_torch)
    return torch.from_numpy(array)


def parts(array: np.ndarray) -> torch.Tensor:
    """PyTorch converts complex32 fastest through this view."""
    return torch.view_as_real(tensor(array))


def as_array(result: Any) -> np.ndarray:
    """A view of any contender's result."""
    if not isinstance(result, torch.Tensor):
        return np.asarray(result)
    for in_numpy, in_torch, carrier in CARRIERS:
        if result.dtype == in_torch:
            return result.view(carrier).numpy().view(in_numpy)
    return result.resolve_conj().numpy()


def wide(array: np.ndarray) -> np.ndarray:
    return array.astype(COMPLEX128)


def sample(array: np.ndarray) -> np.ndarray:
    """About a hundred slices of the first axis, the last among them, in double precision."""
    return wide(array[:: -max(len(array) // 100, 1)] if array.ndim else array)

"""Inputs for the contests, and the peers' views of them."""

from typing import Any

import numpy as np
import torch

import sipblas
from sipblas import _tensors

COMPLEX32, COMPLEX64 = np.dtype(sipblas.complex32), np.dtype(np.complex64)
TOLERANCE = {"complex32": 1e-3, "complex64": 1e-5, "float32": 1e-5, "bfloat16": 1e-2}

rng = np.random.default_rng(0)


def random(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Gaussian values; a long array repeats them, as drawing takes longer than the contest."""
    values = rng.standard_normal(min(np.prod(shape), 1_000_003) * 2, np.float32)
    values = values.view(np.complex64) if "complex" in str(dtype) else values
    return np.resize(values.astype(dtype), shape)


def tensor(array: np.ndarray) -> torch.Tensor:
    return _tensors.from_array(array)


def wide(array: Any) -> np.ndarray:
    return np.asarray(array).astype(np.complex128)


def relative_error(result: Any, exact: np.ndarray) -> float:
    return float(np.linalg.norm((wide(result) - exact).ravel()) / np.linalg.norm(exact.ravel()))


def sample(array: np.ndarray) -> np.ndarray:
    """About a hundred slices of the first axis, the last among them, in double precision."""
    return wide(array[:: -max(len(array) // 100, 1)])

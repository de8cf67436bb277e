"""The operands of one product: where they are, and whether the device can take them."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from sipblas import _dtypes, _tensors
from sipblas._dtypes import COMPLEX_TYPES, DType, Shape
from sipblas._operands import Operands, require_fit
from sipblas.acl._array import DeviceArray, asarray, asnumpy
from sipblas.acl._errors import AclError
from sipblas.acl._handles import current
from sipblas.acl._launches import Launch

# Atlas A2 and A3 have all of SiP. The Ascend 950 has none of its BLAS.
_BLAS_CHIPS = r"Ascend910B\d|Ascend910_93"
_MUL_CHIPS = rf"{_BLAS_CHIPS}|Ascend950"


class Call:
    """The first two of `values` are the factors. A third is not read, but counts for the type."""

    def __init__(self, name: str, out: Any, **values: Any) -> None:
        self._name, self._out = name, out
        context = current()[0]
        context.require_running()
        if not re.match(_MUL_CHIPS if name == "mul" else _BLAS_CHIPS, context.chip):
            raise AclError(self._beyond(f"SiP has no {name} for the {context.chip}"))
        self._names = list(values)
        given = values if out is None else {**values, "out": out}
        there = [key for key, value in given.items() if isinstance(value, DeviceArray)]
        if there and len(there) < len(given):
            here = next(key for key in given if key not in there)
            raise TypeError(
                f"{here} must be a DeviceArray as {there[0]} is, got {type(given[here]).__name__}: "
                "sipblas.acl.asarray and asnumpy copy to the device and back"
            )
        for key in there:
            if given[key]._context is not context:
                raise ValueError(
                    f"{key} must be on the current device, {context.index}, "
                    f"got an array on {given[key].device}"
                )
        self._host = None if there else Operands(**values)
        self.arrays: list[Any] = self._host.arrays if self._host else list(values.values())

    def require(self, holds: object, limit: str) -> None:
        if not holds:
            raise ValueError(self._beyond(f"on an NPU, {limit}"))

    def run(
        self,
        shape: Shape,
        core_ndims: tuple[int, int, int],
        dtype: Any,
        supported: frozenset[DType],
        launch: Callable[[DeviceArray, DeviceArray], Launch],
    ) -> Any:
        """`core_ndims` counts the axes after the batch, of the two factors and of the result."""
        batch = shape[: len(shape) - core_ndims[2]]
        for name, array, core_ndim in zip(self._names, self.arrays, core_ndims[:2], strict=False):
            own = array.shape[: array.ndim - core_ndim]
            self.require(
                math.prod(own) == math.prod(batch) or 0 in shape,
                f"operands do not broadcast: {name} must have the leading axes {batch}, got {own}, "
                "so expand it with numpy.broadcast_to",
            )
        if self._host is None:
            dtype = self._device_result_type(shape, dtype)
            self._check_types(dtype, _dtypes.promote(*(a.dtype for a in self.arrays)), supported)
            out = DeviceArray(shape, dtype) if self._out is None else self._out
            launch(*self.arrays[:2]).queue(self.arrays[:2], out)
            return out
        result = self._host.result(shape, self._out, dtype)
        dtype = _dtypes.native(result.array.dtype)
        self._check_types(dtype, self._host.promoted, supported)
        factors, out = (
            [asarray(array, dtype) for array in self.arrays[:2]],
            DeviceArray(shape, dtype),
        )
        launch(*factors).queue(factors, out)
        result.array[...] = asnumpy(out)
        return result.finish()

    def _device_result_type(self, shape: Shape, dtype: Any) -> DType:
        if dtype is not None:
            dtype = _dtypes.checked("dtype", _tensors.numpy_dtype(dtype), COMPLEX_TYPES)
        if self._out is not None:
            require_fit(self._out.shape, self._out.dtype, shape, dtype, COMPLEX_TYPES)
            dtype = self._out.dtype
        return (
            _dtypes.promote(*(a.dtype for a in self.arrays)) if dtype is None else np.dtype(dtype)
        )

    def _check_types(self, dtype: DType, promoted: DType, supported: frozenset[DType]) -> None:
        if dtype not in supported:
            limit = f"the result's type must be one of {_dtypes.names(supported)}, got {dtype}"
            raise TypeError(self._beyond(f"on an NPU, {limit}"))
        for name, array in zip(self._names[:2], self.arrays, strict=False):
            # Host arrays are widened on their way over, which changes no value.
            widens = self._host is not None and _dtypes.promote(promoted, dtype) == dtype
            if array.dtype != dtype and not widens:
                limit = f"{name} must have the result's type, {dtype}, got {array.dtype}"
                raise TypeError(self._beyond(f"on an NPU, {limit}"))

    def _beyond(self, limit: str) -> str:
        return f"{limit}; sipblas.{self._name} can do this on the CPU"

"""The operands of one operator: where they are, and whether the device can take them."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from sipblas._call import _dtypes, _tensors
from sipblas._call._arguments import as_array
from sipblas._call._checks import require_fit
from sipblas._call._dtypes import COMPLEX_TYPES, Array, DType
from sipblas._call._signature import Signature
from sipblas.acl._array import DeviceArray, asarray, asnumpy
from sipblas.acl._errors import AclError
from sipblas.acl._handles import current
from sipblas.acl._launches import Launch


@dataclass(frozen=True)
class Operator:
    """One of SiP's, beside the signature of the CPU's."""

    signature: Signature
    chips: str  # matches the names of those that have it
    types: frozenset[DType]
    launch: Callable[..., Launch]  # takes the inputs that the device reads, and any options
    reads: int  # how many inputs those are; the rest only count for the shape and the type


class Call:
    def __init__(
        self, operator: Operator, out: Any, transposed: Sequence[str] = (), **values: Any
    ) -> None:
        self._operator, self._out, self._transposed = operator, out, transposed
        self._values = values
        context = current()[0]
        context.require_running()
        if not re.match(operator.chips, context.chip):
            name = operator.signature.name
            raise AclError(self._beyond(f"SiP has no {name} for the {context.chip}"))
        self._read = list(values)[: operator.reads]
        given = {
            name: value
            for name, value in {**values, "out": out}.items()
            if value is not None or name in self._read
        }
        there = [name for name, value in given.items() if isinstance(value, DeviceArray)]
        if there and len(there) < len(given):
            here = next(name for name in given if name not in there)
            raise TypeError(
                f"{here} must be a DeviceArray as {there[0]} is, got {type(given[here]).__name__}: "
                "sipblas.acl.asarray and asnumpy copy to the device and back"
            )
        for name in there:
            if given[name]._context is not context:
                raise ValueError(
                    f"{name} must be on the current device, {context.index}, "
                    f"got an array on {given[name].device}"
                )
        self._on_device = bool(there)
        # The inputs, or stand-ins of their shapes and types.
        self.arrays: dict[str, Array] = {
            name: given[name]._layout if there else as_array(name, given[name])
            for name in values
            if name in given
        }
        self._batch, self._batches, [self._shape] = operator.signature.measure(
            *map(self.arrays.get, values), transposed=transposed
        )

    def require(self, holds: object, limit: str) -> None:
        if not holds:
            raise ValueError(self._beyond(f"on an NPU, {limit}"))

    def run(self, dtype: Any, *options: int) -> Any:
        for name in self._read:
            self.require(
                math.prod(self._batches[name]) == math.prod(self._batch) or 0 in self._shape,
                f"operands do not broadcast: {name} must have the leading axes {self._batch}, "
                f"got {self._batches[name]}, so expand it with numpy.broadcast_to",
            )
        if self._on_device:
            promoted = _dtypes.promote(*(array.dtype for array in self.arrays.values()))
            dtype = self._checked_types(self._asked_type(dtype, promoted), promoted)
            out = DeviceArray(self._shape, dtype) if self._out is None else self._out
            return self._queue([self._values[name] for name in self._read], options, out)
        call = self._operator.signature.bind(
            *self._values.values(), out=self._out, dtype=dtype, transposed=self._transposed
        )
        [result] = call.results
        dtype = self._checked_types(_dtypes.native(result.dtype), call.promoted)
        inputs = [asarray(self.arrays[name], dtype) for name in self._read]
        result[...] = asnumpy(self._queue(inputs, options, DeviceArray(self._shape, dtype)))
        return call.finish()

    def _queue(
        self, inputs: list[DeviceArray], options: Sequence[int], out: DeviceArray
    ) -> DeviceArray:
        self._operator.launch(*inputs, *options).queue(inputs, out)
        return out

    def _asked_type(self, dtype: Any, promoted: DType) -> DType:
        asked = None
        if dtype is not None:
            asked = _dtypes.checked("dtype", _tensors.numpy_dtype(dtype), COMPLEX_TYPES)
        if self._out is not None:
            require_fit(self._out.shape, self._out.dtype, self._shape, asked, COMPLEX_TYPES)
            asked = self._out.dtype
        return promoted if asked is None else asked

    def _checked_types(self, dtype: DType, promoted: DType) -> DType:
        supported = self._operator.types
        if dtype not in supported:
            limit = f"the result's type must be one of {_dtypes.names(supported)}, got {dtype}"
            raise TypeError(self._beyond(f"on an NPU, {limit}"))
        # Host arrays are widened on their way over, which changes no value.
        widens = not self._on_device and _dtypes.promote(promoted, dtype) == dtype
        for name in self._read:
            if self.arrays[name].dtype != dtype and not widens:
                limit = (
                    f"{name} must have the result's type, {dtype}, got {self.arrays[name].dtype}"
                )
                raise TypeError(self._beyond(f"on an NPU, {limit}"))
        return dtype

    def _beyond(self, limit: str) -> str:
        return f"{limit}; sipblas.{self._operator.signature.name} can do this on the CPU"

"""The operands of one operator: where they are, and whether the device can take them."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sipblas._call import _dtypes, _tensors
from sipblas._call._arguments import as_array
from sipblas._call._axes import needs_double
from sipblas._call._checks import require_fit
from sipblas._call._convert import store
from sipblas._call._dtypes import COMPLEX32, COMPLEX64, COMPLEX_TYPES, Array, DType, Shape
from sipblas._call._signature import Signature
from sipblas.acl import _moves
from sipblas.acl._array import DeviceArray, asarray, asnumpy
from sipblas.acl._errors import AclError
from sipblas.acl._handles import current
from sipblas.acl._launches import Launch
from sipblas.acl._lengths import LONGEST_TRANSPOSED
from sipblas.acl._libraries import sip_release

# Atlas A2 and A3 have all of SiP. The Ascend 950 has only its transforms and `mul`.
ATLAS_CHIPS = r"Ascend910B\d|Ascend910_93"
ALL_CHIPS = rf"{ATLAS_CHIPS}|Ascend950"

_BOTH_TYPES = frozenset([COMPLEX32, COMPLEX64])
_Types = frozenset[DType]
_Lengths = dict[int, int]
_Work = Callable[[DeviceArray], DeviceArray]


class _Checks:
    """`name` is that of the CPU's function, and `chips` matches the chips that have it.

    The operands are all on the device, or none is.
    """

    def __init__(self, name: str, chips: str, given: dict[str, Any]) -> None:
        self._name = name
        context = current()[0]
        context.require_running()
        if not re.match(chips, context.chip):
            raise AclError(
                self._beyond(f"SiP has no {name.rpartition('.')[2]} for the {context.chip}")
            )
        # There, an earlier SiP overruns its workspaces and may read stale values from a cache.
        if not re.match(ATLAS_CHIPS, context.chip):
            self.require_sip((9, 1), f"the {context.chip} needs SiP 9.1 or later, and not its beta")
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

    def require(self, holds: object, limit: str, error: type[Exception] = ValueError) -> None:
        if not holds:
            raise error(self._beyond(f"on an NPU, {limit}"))

    def require_sip(self, release: tuple[int, int], limit: str) -> None:
        if sip_release() < release:
            raise AclError(self._beyond(limit))

    def _beyond(self, limit: str) -> str:
        return f"{limit}; sipblas.{self._name} can do this on the CPU"


class Call(_Checks):
    """Of a product, whose shapes its signature describes."""

    def __init__(
        self, signature: Signature, chips: str, out: Any, transposed: Sequence[str], **values: Any
    ) -> None:
        self._signature, self._out, self._transposed = signature, out, transposed
        self._values = values
        self._read = list(values)[:2]  # an addend counts only for the shape and the type
        given = {
            name: value
            for name, value in {**values, "out": out}.items()
            if value is not None or name in self._read
        }
        super().__init__(signature.name, chips, given)
        # The inputs, or stand-ins of their shapes and types.
        self.arrays: dict[str, Array] = {
            name: given[name]._layout if self._on_device else as_array(name, given[name])
            for name in values
            if name in given
        }
        self._batch, self._batches, [self._shape] = signature.measure(
            *map(self.arrays.get, values), transposed=transposed
        )

    def run(self, launch: Callable[..., Launch], dtype: Any, types: _Types = _BOTH_TYPES) -> Any:
        """`launch` takes the first two inputs, and the result may have any of `types`."""
        for name in self._read:
            self.require(
                math.prod(self._batches[name]) == math.prod(self._batch) or 0 in self._shape,
                f"operands do not broadcast: {name} must have the leading axes {self._batch}, "
                f"got {self._batches[name]}, so expand it with numpy.broadcast_to",
            )
        if self._on_device:
            promoted = _dtypes.promote(*(array.dtype for array in self.arrays.values()))
            dtype = self._checked_types(self._asked_type(dtype, promoted), promoted, types)
            out = DeviceArray(self._shape, dtype) if self._out is None else self._out
            inputs = [self._values[name] for name in self._read]
            return self._queue(launch(*inputs), inputs, out)
        call = self._signature.bind(
            *self._values.values(), out=self._out, dtype=dtype, transposed=self._transposed
        )
        [result] = call.results
        dtype = self._checked_types(_dtypes.native(result.dtype), call.promoted, types)
        inputs = [asarray(self.arrays[name], dtype) for name in self._read]
        result[...] = asnumpy(self._queue(launch(*inputs), inputs, DeviceArray(self._shape, dtype)))
        return call.finish()

    def _queue(self, launch: Launch, inputs: list[DeviceArray], out: DeviceArray) -> DeviceArray:
        limit = f"a batch of {launch.items} needs more cores than this thread may use"
        self.require(launch.can_be_split, limit)
        return launch.queue(inputs, out)

    def _asked_type(self, dtype: Any, promoted: DType) -> DType:
        asked = None
        if dtype is not None:
            asked = _dtypes.checked("dtype", _tensors.numpy_dtype(dtype), COMPLEX_TYPES)
        if self._out is not None:
            require_fit(self._out.shape, self._out.dtype, self._shape, asked, COMPLEX_TYPES)
            asked = self._out.dtype
        return promoted if asked is None else asked

    def _checked_types(self, dtype: DType, promoted: DType, supported: _Types) -> DType:
        limit = f"the result's type must be one of {_dtypes.names(supported)}, got {dtype}"
        self.require(dtype in supported, limit, TypeError)
        # Host arrays are widened on their way over, which changes no value.
        widens = not self._on_device and _dtypes.promote(promoted, dtype) == dtype
        for name in self._read:
            found = self.arrays[name].dtype
            limit = f"{name} must have the result's type, {dtype}, got {found}"
            self.require(found == dtype or widens, limit, TypeError)
        return dtype


class SignalCall(_Checks):
    """Of a transform or a filter, which works along some axes of one array."""

    def __init__(
        self, name: str, signature: Signature, chips: str, x: Any, out: Any, dtype: Any, *h: Array
    ) -> None:
        super().__init__(name, chips, {"x": x} if out is None else {"x": x, "out": out})
        self._signature, self._given, self._out = signature, x, out
        self._dtype, self._taps = dtype, h
        self.x: Array = x._layout if self._on_device else as_array("x", x)

    def require_single(self, name: str, factors: Array) -> None:
        self.require(not needs_double(factors), f"{name} must be within the range of float32")

    def run(self, work: _Work, lengths: _Lengths, shape: Shape, types: dict[DType, DType]) -> Any:
        """`work` gets x with those axes last and of those lengths, and returns a new array.

        `types` has the result's for each that x may have on the device. Host arrays take the first.
        """
        axes, last = list(lengths), list(range(-len(lengths), 0))
        if self._on_device:
            result = self._on_the_device(work, lengths, shape, types)
            return result if self._out is None else _moves.copied(result, self._out)
        call = self._signature.bind_to(
            shape, (self.x, *self._taps), self._out, self._dtype, None, self._given
        )
        [target] = call.results
        in_double = call.in_double or _dtypes.is_double(target.dtype)
        self.require(not in_double, "x and the result must be no wider than complex64", TypeError)
        if self.x.size and target.size:
            x = np.moveaxis(self.x, axes, last)
            fitted = np.zeros((*x.shape[: last[0]], *lengths.values()), next(iter(types)))
            common: Any = (..., *(slice(min(n, self.x.shape[axis])) for axis, n in lengths.items()))
            store(fitted[common], x[common])
            # SiP's kernels may spread such a value to other outputs, or saturate it away.
            self.require(np.isfinite(fitted).all(), "x must be finite")
            values = asnumpy(work(asarray(fitted)))
            values = values.real if _dtypes.is_real(target.dtype) else values
            store(np.moveaxis(target, axes, last), values)
        else:
            target[...] = 0
        return call.finish()

    def _on_the_device(
        self, work: _Work, lengths: _Lengths, shape: Shape, types: dict[DType, DType]
    ) -> DeviceArray:
        x: DeviceArray = self._given
        limit = f"x must be one of {_dtypes.names(frozenset(types))}, got {x.dtype}"
        self.require(x.dtype in types, limit, TypeError)
        result = types[x.dtype]
        asked = None if self._dtype is None else np.dtype(_tensors.numpy_dtype(self._dtype))
        for found in (asked, getattr(self._out, "dtype", None)):
            limit = f"the result's type must be {result}, got {found}"
            self.require(found is None or found == result, limit, TypeError)
        if self._out is not None:
            require_fit(self._out.shape, result, shape, None, frozenset([result]))
        if not (x.size and math.prod(shape)):
            return _moves.copy_runs(DeviceArray(shape, result), x, [], True)

        # Each axis in turn goes to the end, which moves the later ones down.
        axes = list(lengths)
        sources = [axis - sum(a < axis for a in axes[:i]) for i, axis in enumerate(axes)]
        if axes == list(range(x.ndim))[-len(axes) :]:
            sources = []
        self.require(
            not sources
            or (x.dtype == result == COMPLEX64 and re.match(ATLAS_CHIPS, current()[0].chip)),
            f"only the last axes can be used, except for complex64 on an Atlas chip, got {axes}",
        )
        for axis in axes if sources else ():
            side = max(shape[axis], lengths[axis], math.prod(shape[min(axes) :]) // shape[axis])
            limit = f"x is transposed for such an axis, with sides of at most 2**18, got {side}"
            self.require(side <= LONGEST_TRANSPOSED, limit)
        for axis, n in lengths.items():
            x = _moves.resized(x, axis, n)
        for source in sources:
            x = _moves.moved(x, source, x.ndim - 1)
        x = work(x)
        for source in reversed(sources):
            x = _moves.moved(x, x.ndim - 1, source)
        return x

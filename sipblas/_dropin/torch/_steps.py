"""Checks each PyTorch operation of a trial, and repeats it in double precision.

Two programs of sums, products and quotients that agree at a random point agree everywhere. That
is not so with a threshold, a branch on a value or a random number, which may act only on other
data. Those steps must be the ones that the formula has, with the same constants.

Rounding to a half type would hide a small difference, and with other types the code might take
other steps. So it runs on the call's own types, and each tensor has a shadow that is not rounded.
"""

from collections.abc import Collection
from typing import Any
from weakref import WeakKeyDictionary

import torch

from sipblas._dropin.torch._describe import Departure
from sipblas._dropin.torch._private import TorchDispatchMode, tree_leaves, tree_map_only
from sipblas._dropin.torch._state import unwatched

_ARITHMETIC = "add sub rsub mul div neg reciprocal sum mean mm bmm addmm baddbmm convolution"
_MOVES = (
    "alias cat clone copy _to_copy detach expand permute repeat select slice split "
    "split_with_sizes squeeze stack t transpose unbind unsqueeze view _unsafe_view "
    "constant_pad_nd fill unfold"
)
_NEW = "empty empty_like new_empty new_ones new_zeros ones ones_like zeros zeros_like lift_fresh"
RATIONAL = frozenset(f"{_ARITHMETIC} {_MOVES} {_NEW}".split())


class Steps(TorchDispatchMode):  # type: ignore[misc]
    """`allowed` has ATen's names, with any numbers they are given, as in "clamp(1)".

    A name alone allows any numbers. A shadow is still rounded by a cast to none of `types`.
    """

    def __init__(self, allowed: frozenset[str], types: Collection[torch.dtype]) -> None:
        super().__init__()
        self._allowed, self._types = allowed, types
        self._shadows: WeakKeyDictionary[torch.UntypedStorage, torch.Tensor] = WeakKeyDictionary()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Trials are never compiled, and shielding them would load the compiler."""
        return False

    def shadow(self, value: Any) -> Any:
        """A shadow lies in that of its tensor's storage, so views and writes need no care."""
        if isinstance(value, torch.dtype):
            return torch.float64 if value in self._types else value
        if not value.is_floating_point():
            return value
        if (storage := value.untyped_storage()) not in self._shadows:
            whole = value.as_strided([storage.nbytes() // value.element_size()], [1], 0)
            self._shadows[storage] = whole.to(torch.float64, copy=True)
        return self._shadows[storage].as_strided(
            value.shape, value.stride(), value.storage_offset()
        )

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__.removesuffix("_"), kwargs or {}
        numbers = ", ".join(f"{value:g}" for value in args if isinstance(value, (int, float)))
        step = f"{name}({numbers})" if numbers else name
        if name not in RATIONAL and self._allowed.isdisjoint([name, step]):
            raise Departure(f"its code computes {step}, which the stock module does not")
        with unwatched():
            return self._twice(func, args, kwargs)

    def _twice(self, func: Any, args: Any, kwargs: Any) -> Any:
        shadows = tree_map_only((torch.Tensor, torch.dtype), self.shadow, (args, kwargs))
        result = func(*args, **kwargs)
        exact = func(*shadows[0], **shadows[1])
        for tensor, values in zip(tree_leaves(result), tree_leaves(exact), strict=True):
            if tensor.is_floating_point() and tensor.untyped_storage() not in self._shadows:
                self.shadow(tensor).copy_(values)
        return result

"""Stops code at the first PyTorch operation that a comparison on random numbers cannot vouch for.

Two programs of sums, products and quotients that agree at a random point agree everywhere. That
is not so with a threshold, a branch on a value or a random number, which may act only on other
data. Those steps must be the ones that the formula has, with the same constants.
"""

from typing import Any

from sipblas._dropin.torch._departure import Departure
from sipblas._dropin.torch._private import TorchDispatchMode

_ARITHMETIC = "add sub rsub mul div neg reciprocal sum mean mm bmm addmm baddbmm"
_MOVES = (
    "alias cat clone copy _to_copy detach expand permute repeat select slice split "
    "split_with_sizes squeeze stack t transpose unbind unsqueeze view _unsafe_view"
)
_NEW = "empty empty_like new_empty new_ones new_zeros ones ones_like zeros zeros_like lift_fresh"
_RATIONAL = frozenset(f"{_ARITHMETIC} {_MOVES} {_NEW}".split())


class OnlySteps(TorchDispatchMode):  # type: ignore[misc]
    """`steps` are ATen's names, with any numbers they are given, as in "clamp(1)".

    A name alone allows any numbers.
    """

    def __init__(self, steps: frozenset[str]) -> None:
        super().__init__()
        self._steps = steps

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Trials are never compiled, and shielding them would load the compiler."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__.removesuffix("_")
        numbers = ", ".join(f"{value:g}" for value in args if isinstance(value, (int, float)))
        step = f"{name}({numbers})" if numbers else name
        if name not in _RATIONAL and self._steps.isdisjoint([name, step]):
            raise Departure(f"its code computes {step}, which the stock module does not")
        return func(*args, **(kwargs or {}))

"""Records what PyTorch code does, in a form that leaves out the lengths of its tensors."""

import sys
from collections.abc import Hashable, Iterator
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from sipblas._dropin.torch._departure import Departure
from sipblas._dropin.torch._private import tree_map_only

# The whole numbers that these take are lengths or positions. Those of any other are constants.
_CUTS = frozenset(["__getitem__", "__setitem__", "narrow"])
_RESHAPES = "view reshape unflatten expand broadcast_to split"
_NEW = "zeros ones empty new_zeros new_ones new_empty"
_SHAPING = _CUTS | frozenset(f"{_RESHAPES} {_NEW}".split())
_SEEMING = {"device": torch.device("cpu"), "is_cpu": True, "is_meta": False}


class TooManySteps(Departure):
    """The trace was given up."""


class Graph(TorchFunctionMode):
    """A step is a line of the code, the steps that made its tensors, and its constants.

    The tensors are on the meta device, which has no values. To the code they seem to be on the CPU.
    """

    def __init__(self, given: list[Any], autocast: torch.dtype | None, most_steps: float) -> None:
        super().__init__()
        self._autocast = autocast
        self._steps: set[Hashable] = set()
        self._root, self._steps_left = sys._getframe(1), most_steps
        # Each tensor is kept, so that no other can get its id.
        self._makers: dict[int, tuple[Hashable, Any]] = {
            id(tensor): (index, tensor) for index, tensor in enumerate(given)
        }

    def digest(self, result: Any) -> int:
        return hash((frozenset(self._steps), self._form(result, False)))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__" and (attribute := getattr(func.__self__, "__name__", "")) in _SEEMING:
            return _SEEMING[attribute]
        result = args[0] if name == "cpu" else self._on_meta(func, args, kwargs)
        made = args[:1] if name == "__setitem__" else result
        made = made if isinstance(made, tuple | list) else [made]
        if not any(isinstance(each, torch.Tensor) for each in made):
            return result
        self._steps_left -= 1
        if self._steps_left < 0:
            raise TooManySteps("its code takes too many steps to be followed")

        place = hash((name, *self._callers()))
        forms = [self._form(each, name in _SHAPING) for each in (*args, *kwargs.values())]
        if name in _CUTS:
            forms.append(_extent(args[0], args[0][args[1]] if result is None else result))
        self._steps.add((place, *forms))
        for index, tensor in enumerate(made):
            self._makers[id(tensor)] = (place, index), tensor
        return result

    def _on_meta(self, func: Any, args: Any, kwargs: Any) -> Any:
        args = [_moved(each) for each in args]
        kwargs = {key: _moved(each) for key, each in kwargs.items()}
        try:
            return func(*args, **kwargs)
        except RuntimeError:
            if self._autocast is None:
                raise
        # Autocast, which would have given the operands one type, does not act on this device.
        args, kwargs = tree_map_only(torch.Tensor, lambda t: t.to(self._autocast), (args, kwargs))
        return func(*args, **kwargs)

    def _callers(self) -> Iterator[tuple[Any, int]]:
        frame: FrameType | None = sys._getframe(2)
        while frame and frame is not self._root:
            # While PyTorch exports, it puts other functions of its own between the model's.
            if frame.f_globals.get("__name__", "").partition(".")[0] != "torch":
                yield frame.f_code, frame.f_lasti
            frame = frame.f_back

    def _form(self, value: Any, is_shape: bool) -> Hashable:
        if isinstance(value, torch.Tensor):
            return self._makers.get(id(value), ("global",))[0], value.dtype
        if isinstance(value, tuple | list):
            forms = [self._form(each, is_shape) for each in value]
            # A list of chunks grows with the input.
            has_tensors = any(isinstance(each, torch.Tensor) for each in value)
            return tuple(dict.fromkeys(forms) if has_tensors else forms)
        if is_shape and isinstance(value, int | slice):
            return type(value).__name__
        return repr(value)


def _moved(argument: Any) -> Any:
    is_cpu = isinstance(argument, torch.device | str) and str(argument) == "cpu"
    return torch.device("meta") if is_cpu else argument


def _extent(whole: torch.Tensor, part: torch.Tensor) -> Hashable:
    """A crop that takes all of a small tensor, or none of it, takes a part of a large one."""
    same = tuple(n == full for n, full in zip(part.shape, whole.shape, strict=False))
    # A loop that stops short has no turn that reaches the end.
    is_last = _last_offset(part) == _last_offset(whole)
    return (
        part.numel() == 0,
        part.numel() == whole.numel(),
        part.dim() == whole.dim() and same,
        is_last,
    )


def _last_offset(tensor: Any) -> int:
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return int(tensor.storage_offset() + sum((n - 1) * stride for n, stride in steps))

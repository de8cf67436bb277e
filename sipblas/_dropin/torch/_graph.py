"""Records what PyTorch code does, in a form that leaves out the lengths of its tensors."""

import sys
from collections.abc import Hashable, Iterator
from functools import cache
from types import CodeType, FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from sipblas._dropin.torch._private import tree_map_only
from sipblas._dropin.torch._state import package

# The whole numbers that these take are lengths or positions. Those of any other are constants.
_CUTS = frozenset(["__getitem__", "__setitem__", "narrow"])
_RESHAPES = "view reshape unflatten expand broadcast_to split"
_NEW = "zeros ones empty new_zeros new_ones new_empty"
_SHAPING = _CUTS | frozenset(f"{_RESHAPES} {_NEW}".split())
_SEEMING = {"device": torch.device("cpu"), "is_cpu": True, "is_meta": False}


class Graph(TorchFunctionMode):
    """A step is recorded as its line of the code, the makers of its tensors, and its constants.

    The tensors have no values. They are on `device`, but to the code they seem to be on the CPU.
    """

    def __init__(
        self, given: list[Any], device: torch.device, autocast: torch.dtype | None
    ) -> None:
        super().__init__()
        self._device, self._autocast = device, autocast
        self._steps: set[Hashable] = set()
        self._root = sys._getframe(1)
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
        result = args[0] if name == "cpu" else self._call(func, args, kwargs)
        made = args[:1] if name == "__setitem__" else result
        made = made if isinstance(made, tuple | list) else [made]
        if not any(isinstance(each, torch.Tensor) for each in made):
            return result

        place = hash((name, *self._callers()))
        forms = [self._form(each, name in _SHAPING) for each in (*args, *kwargs.values())]
        if name in _CUTS:
            forms.append(_extent(args[0], args[0][args[1]] if result is None else result))
        self._steps.add((place, *forms))
        for index, tensor in enumerate(made):
            self._makers[id(tensor)] = (place, index), tensor
        return result

    def _call(self, func: Any, args: Any, kwargs: Any) -> Any:
        args = [self._moved(each) for each in args]
        kwargs = {key: self._moved(each) for key, each in kwargs.items()}
        try:
            return func(*args, **kwargs)
        except RuntimeError:
            if self._autocast is None or self._device.type != "meta":
                raise
        # Autocast, which would have given the operands one type, does not act on the meta device.
        args, kwargs = tree_map_only(torch.Tensor, lambda t: t.to(self._autocast), (args, kwargs))
        return func(*args, **kwargs)

    def _moved(self, argument: Any) -> Any:
        is_cpu = isinstance(argument, torch.device | str) and str(argument) == "cpu"
        return self._device if is_cpu else argument

    def _callers(self) -> Iterator[Hashable]:
        frame: FrameType | None = sys._getframe(2)
        while frame and frame is not self._root:
            # While PyTorch exports, it puts other functions of its own between the model's.
            if package(frame.f_globals) != "torch":
                yield frame.f_code, _position(frame.f_code, frame.f_lasti)
            frame = frame.f_back

    def _form(self, value: Any, is_shape: bool) -> Hashable:
        if isinstance(value, torch.Tensor):
            return self._makers.get(id(value), ("global",))[0], value.dtype
        if isinstance(value, tuple | list):
            forms = [self._form(each, is_shape) for each in value]
            # A list of chunks grows with the input.
            has_tensors = any(isinstance(each, torch.Tensor) for each in value)
            return tuple(dict.fromkeys(forms) if has_tensors else forms)
        if is_shape and isinstance(value, int | torch.SymInt | slice):
            return "slice" if isinstance(value, slice) else "length"
        return repr(value)


@cache
def _position(code: CodeType, offset: int) -> Hashable:
    """Since Python 3.11 a call's offset depends on how it is run, but its source does not."""
    return list(code.co_positions())[offset // 2] if sys.version_info >= (3, 11) else offset


def _extent(whole: torch.Tensor, part: torch.Tensor) -> Hashable:
    """A crop that takes all of a small tensor, or none of it, takes a part of a large one."""
    pairs = zip(part.shape, whole.shape, strict=False) if part.dim() == whole.dim() else ()
    same = [n == full for n, full in pairs]
    # A loop that stops short has no turn that reaches the end.
    is_last = _last_offset(part) == _last_offset(whole)
    return tuple(map(bool, [part.numel() == 0, part.numel() == whole.numel(), is_last, *same]))


def _last_offset(tensor: Any) -> Any:
    axes = zip(tensor.shape, tensor.stride(), strict=True)
    return tensor.storage_offset() + sum((n - 1) * stride for n, stride in axes)

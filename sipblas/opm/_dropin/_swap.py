"""Takes over the methods of a model's blocks, and chooses at each call whose code runs."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from sipblas.opm._dropin import _describe, _trial
from sipblas.opm._dropin._constant import constant
from sipblas.opm._dropin._describe import Departure
from sipblas.opm._dropin._kind import Kind

_REPLACED = "its forward is replaced"
_warned: WeakKeyDictionary[nn.Module, set[str]] = WeakKeyDictionary()


def swap_blocks(model: nn.Module, kinds: Iterable[Kind], blank: Callable[..., Any]) -> int:
    """Return how many blocks the model has. Pickles will open by blank(class, kind's name)."""
    count = 0
    for module in model.modules():
        for kind in kinds:
            if all(path.partition(".")[0] in module._modules for path in kind.weights):
                if not isinstance(module, _Accelerated):
                    own: type = module.__class__
                    module.__class__ = subclass(own, kind, blank)
                count += 1
    return count


class _Accelerated:
    """Goes before a module's own class."""

    _sipblas: tuple[type, str, Callable[..., Any]]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Such a function hides our forward, which then cannot say so itself.
        if "forward" in self.__dict__:
            _warn(self, _REPLACED)
        return super().__call__(*args, **kwargs)  # type: ignore[misc]

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        # The state comes after the object, so that a hook in it may refer back to the module.
        own, kind_name, blank = self._sipblas
        return blank, (own, kind_name), self.__getstate__()

    def __prepare_scriptable__(self) -> Any:
        _warn(self, "torch.jit.script reads the module's source")
        plain: Any = object.__new__(self._sipblas[0])
        vars(plain).update(vars(self))
        return plain


@cache
def subclass(own: type, kind: Kind, blank: Callable[..., Any]) -> type:
    """The class that a module of class `own` gets."""
    members = {name: _method(own, kind, name) for name in kind.methods if hasattr(own, name)}
    shared = {"__module__": blank.__module__, "_sipblas": (own, kind.name, blank)}
    return type(f"Accelerated{own.__name__}", (_Accelerated, own), {**members, **shared})


def _method(own: type, kind: Kind, name: str) -> Callable[..., Any]:
    parameters = tuple(inspect.signature(getattr(own, name)).parameters)[1:]
    operand_names = parameters[: kind.operand_count]

    def choose(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Returns the weights, the result's type and the operands, or raises Departure."""
        named = dict(zip(parameters, args, strict=False))
        named.update(kwargs)
        if len(named) != len(args) + len(kwargs):
            raise Departure("its arguments are not those of the stock module")
        if "forward" in module.__dict__:
            raise Departure(_REPLACED)
        if type(module).__bases__ != (_Accelerated, own):
            raise Departure(f"its class has become {type(module).__name__}")
        _describe.check_context()
        operands = [named.pop(key, None) for key in operand_names]
        forms = [(k, _describe.operand(k, v)) for k, v in zip(operand_names, operands, strict=True)]
        options = [(key, _describe.plain(key, value)) for key, value in named.items()]
        parts = _describe.parts(module, own, kind.weights)
        autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        weights = [_weight(module, path) for path in kind.weights]
        if not kind.fits(weights, *operands):
            raise Departure("sipblas does not take these shapes or types")
        length = _describe.length(operands[0], kind.long_axis)
        verdict = _trial.verdict(
            kind.name, name, parts, tuple(forms), tuple(options), autocast, length
        )
        if isinstance(verdict, str):
            raise Departure(verdict)
        return weights, verdict, operands

    @wraps(getattr(own, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            weights, dtype, operands = _untraced(choose, self, args, kwargs)
        except Departure as departure:
            _warn(self, departure.args[0])
        else:
            return kind.methods[name](partial(kind.operator, weights, dtype), *operands)
        return getattr(own, name)(self, *args, **kwargs)

    return method


def _weight(module: Any, path: str) -> Any:
    *children, key = path.split(".")
    for child in children:
        module = module._modules.get(child)
        if module is None:
            return None
    return module._parameters.get(key, module._buffers.get(key))


def _untraced(function: Callable[..., Any], *args: Any) -> Any:
    """Call it out of sight of torch.jit.trace, which would record every look at a shape."""
    if not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return function(*args)
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        # The tracer records again with gradients off, and wants the same graph both times. That
        # is safe, as the operator has a gradient.
        with torch.no_grad():
            return function(*args)
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


# Marked so, it runs while torch.compile traces, and leaves no break in the graph.
@constant
def _warn(module: Any, reason: str) -> None:
    reasons = _warned.setdefault(module, set())
    if reason not in reasons:
        name = module._sipblas[0].__name__
        warnings.warn(f"{name} runs its own code, not sipblas: {reason}", stacklevel=2)
        reasons.add(reason)

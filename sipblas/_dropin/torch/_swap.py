"""Takes over the methods of a model's blocks and stacks, and says whose code runs."""

from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import nn

from sipblas._dropin import _events
from sipblas._dropin.torch import _blank, _describe, _private, _state
from sipblas._dropin.torch._choice import REPLACED, chooser, described, weights_of
from sipblas._dropin.torch._describe import Departure
from sipblas._dropin.torch._follow import outermost
from sipblas._dropin.torch._kind import Kind
from sipblas._dropin.torch._kinds import KINDS
from sipblas._dropin.torch._private import constant
from sipblas._dropin.torch.stack._call import run_stack
from sipblas._dropin.torch.stack._contents import Contents
from sipblas._models import STACKS

_warned: WeakKeyDictionary[nn.Module, set[str]] = WeakKeyDictionary()
# This says why a module's latest call ran its own code, or is "".
_latest: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
# The program did not ask for these to be accelerated, so what it saves must open without sipblas.
_unasked: WeakSet[nn.Module] = WeakSet()


def passed_over(model: nn.Module, found: dict[Any, str]) -> Iterator[tuple[str, nn.Module]]:
    """The outermost networks that are by the blocks' authors, and neither are nor hold a block."""
    taken = {module for module, name in found.items() if name in KINDS}
    authors = {_state.package(_describe.own_class(type(each))) for each in taken}
    covered: set[nn.Module] = set()
    for name, module in model.named_modules():
        if module in covered:
            continue
        is_theirs = _state.package(type(module)) in authors
        is_network = any(list(child.parameters()) for child in module.children())
        is_other = is_theirs and is_network and taken.isdisjoint(module.modules())
        if is_other or module in taken:
            covered.update(module.modules())
        if is_other:
            yield name, module


def swap(module: Any, name: str, is_asked: bool = True) -> None:
    if is_asked:
        _unasked.discard(module)
    if not isinstance(module, _Accelerated):
        module.__class__ = subclass(module.__class__, name)
        if not is_asked:
            _unasked.add(module)


def obstacle(module: Any, name: str) -> str:
    """Why a usual call would run the module's own code, or else why the latest did, or ""."""
    if not isinstance(module, _Accelerated):
        return "accelerate has not been called on it"
    try:
        with torch.no_grad():
            if name in KINDS:
                _try_a_usual_call(module, KINDS[name][0])
            elif not STACKS[name].loops:
                Contents(module)
    except Departure as departure:
        return str(departure)
    except (AttributeError, IndexError, TypeError):
        return "its weights are not those of the stock module"
    latest = _latest.get(module, _latest.get(type(module)))
    return f"at its latest call, {latest}" if latest else ""


def _try_a_usual_call(module: Any, kind: Kind) -> None:
    own, rank = module._sipblas[0], 3 if kind.block == "PairBiasAttention" else 4
    weights = weights_of(module, kind, described(module, own, kind, _describe.revision))
    samples = kind.sample(None, weights, kind.short(rank))
    # A tensor that is given twice must stay one tensor.
    ones = {id(t): torch.ones_like(t, dtype=weights[0].dtype) for t in samples if t is not None}
    chooser(own, kind, "forward")(module, tuple(ones.get(id(t)) for t in samples), {})


class _Accelerated:
    """This goes before a module's own class."""

    _sipblas: tuple[type, str]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Such a function hides our forward, which then cannot say so itself.
        if "forward" in self.__dict__:
            _warn(self, REPLACED)
        return super().__call__(*args, **kwargs)  # type: ignore[misc]

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        # The attributes come after the object, so that a hook among them may refer to the module.
        made = (object.__new__, self._sipblas[:1]) if self in _unasked else (_blank, self._sipblas)
        return *made, self.__getstate__()

    def __prepare_scriptable__(self) -> Any:
        _warn(self, "torch.jit.script reads the module's source")
        plain: Any = object.__new__(self._sipblas[0])
        vars(plain).update(vars(self))
        return plain


@cache
def subclass(own: type, name: str) -> type:
    """The class that a module of class `own` gets, as the block or stack of that name."""
    if name in KINDS:
        kind = KINDS[name][0]
        members = {key: _method(own, kind, key) for key in kind.call.methods if hasattr(own, key)}
    else:
        loops = {key: _loop(own, key) for key in STACKS[name].loops}
        members = loops or {"forward": _stack(own)}
    shared = {"__module__": _blank.__module__, "_sipblas": (own, name)}
    return type(f"Accelerated{own.__name__}", (_Accelerated, own), {**members, **shared})


def _method(own: type, kind: Kind, name: str) -> Callable[..., Any]:
    choose = chooser(own, kind, name)

    @wraps(getattr(own, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Such a compiler can neither trace an exception of ours, nor hand `_warn` a module.
        if _private.HAS_OLD_COMPILER and torch.compiler.is_dynamo_compiling():
            _warn(type(self), "before PyTorch 2.13, its compiler cannot follow sipblas's checks")
            return getattr(own, name)(self, *args, **kwargs)
        try:
            if not kind.has_operator and _private.is_recorded():
                raise Departure("a graph has no operator for a diffusion layer")
            chosen, weights, dtype, operands, _ = _untraced(choose, self, args, kwargs)
        except Departure as departure:
            _warn(self, departure.args[0])
        else:
            _note(self, "")
            return chosen.ending(partial(chosen.operator, weights, dtype), *operands)
        return getattr(own, name)(self, *args, **kwargs)

    return method


def _stack(own: Any) -> Callable[..., Any]:
    @wraps(own.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        # A graph holds an operator for each block, and its compiler sees to what lies between.
        if not _private.is_recorded():
            try:
                result, blocks = run_stack(self, args, kwargs)
            except Departure as departure:
                _warn(self, departure.args[0])
            else:
                _latest.update(dict.fromkeys([self, *blocks], ""))
                return result
        return own.forward(self, *args, **kwargs)

    return forward


def _loop(own: type, name: str) -> Callable[..., Any]:
    @wraps(getattr(own, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if _private.is_recorded():
            return getattr(own, name)(self, *args, **kwargs)
        with outermost():
            return getattr(own, name)(self, *args, **kwargs)

    return method


def _untraced(function: Callable[..., Any], *args: Any) -> Any:
    """Call it out of sight of torch.jit.trace, which would record every look at a shape."""
    if _private.MISSING or not torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        return function(*args)
    state = _private.tracing_state()
    _private.set_tracing_state(None)
    try:
        # The tracer records again with gradients off, and wants the same graph both times. That
        # is safe, as the operator has a gradient.
        with torch.no_grad():
            return function(*args)
    finally:
        _private.set_tracing_state(state)


# Marked so, these run while torch.compile traces, and leave no break in the graph.
@constant
def _note(module: Any, reason: str) -> None:
    _latest[module] = reason


@constant
def _warn(module: Any, reason: str) -> None:
    _note(module, reason)
    reasons = _warned.setdefault(module, set())
    if reason not in reasons:
        own, name = module._sipblas
        if name in STACKS:
            _events.listener.split(f"{own.__name__} runs its blocks one by one: {reason}")
        else:
            _events.listener.declined(f"{own.__name__} runs its own code, not sipblas: {reason}")
        reasons.add(reason)

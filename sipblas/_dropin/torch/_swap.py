"""Takes over the methods of a model's blocks, and chooses at each call whose code runs."""

import inspect
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from sipblas._dropin.torch import _blank, _describe, _private, _state, _trial
from sipblas._dropin.torch._describe import Departure
from sipblas._dropin.torch._kind import KINDS, Kind
from sipblas._dropin.torch._private import constant

_REPLACED = "its forward is replaced"
_warned: WeakKeyDictionary[nn.Module, set[str]] = WeakKeyDictionary()
# This says why a module's latest call ran its own code, or is "".
_latest: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def kind_of(module: Any) -> Kind | None:
    """The first kind of the first call whose children the module has."""
    if isinstance(module, _Accelerated):
        return KINDS[module._sipblas[1]][0]
    for kind, *_ in KINDS.values():
        has_children = all(_owner(module, path) is not None for path in kind.keys)
        if has_children and (kind.call.claims is None or kind.call.claims(module)):
            return kind
    return None


def passed_over(model: nn.Module, blocks: list[Any]) -> Iterator[tuple[str, nn.Module]]:
    """The outermost networks that are by the blocks' authors, and neither are nor hold a block."""
    classes = [getattr(each, "_sipblas", [type(each)])[0] for each in blocks]
    authors, taken = {_state.package(cls) for cls in classes}, set(blocks)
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


def swap(module: Any, kind: Kind) -> None:
    if not isinstance(module, _Accelerated) and not kind.is_too_wide(module):
        module.__class__ = subclass(module.__class__, kind.name)


def obstacle(module: Any, kind: Kind) -> str:
    """Why a usual call would run the module's own code, or else why the latest did, or ""."""
    if kind.is_too_wide(module):
        return "it is so wide that following its weights would cost more than sipblas saves"
    if not isinstance(module, _Accelerated):
        return "accelerate has not been called on it"
    own, rank = module._sipblas[0], 3 if kind.block == "PairBiasAttention" else 4
    try:
        with torch.no_grad():
            weights = _weights(module, kind, _describe.parts(module, own, kind.keys))
            samples = kind.sample(None, weights, kind.short(rank))
            # A tensor that is given twice must stay one tensor.
            ones = {
                id(t): torch.ones_like(t, dtype=weights[0].dtype) for t in samples if t is not None
            }
            _chooser(own, kind, "forward")(module, tuple(ones.get(id(t)) for t in samples), {})
    except Departure as departure:
        return str(departure)
    except (AttributeError, IndexError, TypeError):
        return "its weights are not those of the stock module"
    latest = _latest.get(module, _latest.get(type(module)))
    return f"at its latest call, {latest}" if latest else ""


class _Accelerated:
    """This goes before a module's own class."""

    _sipblas: tuple[type, str]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # Such a function hides our forward, which then cannot say so itself.
        if "forward" in self.__dict__:
            _warn(self, _REPLACED)
        return super().__call__(*args, **kwargs)  # type: ignore[misc]

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        # The attributes come after the object, so that a hook among them may refer to the module.
        return _blank, self._sipblas, self.__getstate__()

    def __prepare_scriptable__(self) -> Any:
        _warn(self, "torch.jit.script reads the module's source")
        plain: Any = object.__new__(self._sipblas[0])
        vars(plain).update(vars(self))
        return plain


@cache
def subclass(own: type, kind_name: str) -> type:
    """The class that a module of class `own` gets."""
    kind = KINDS[kind_name][0]
    members = {name: _method(own, kind, name) for name in kind.call.methods if hasattr(own, name)}
    shared = {"__module__": _blank.__module__, "_sipblas": (own, kind_name)}
    return type(f"Accelerated{own.__name__}", (_Accelerated, own), {**members, **shared})


def _chooser(own: type, kind: Kind, name: str) -> Callable[..., Any]:
    parameters = tuple(inspect.signature(getattr(own, name)).parameters)[1:]
    operand_names, alternatives = parameters[: len(kind.roles)], KINDS[kind.name]

    def choose(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Return the kind, weights, result's type and operands, or raise Departure."""
        _describe.check_context()
        named = dict(zip(parameters, args, strict=False))
        named.update(kwargs)
        if len(named) != len(args) + len(kwargs):
            raise Departure("its arguments are not those of the stock module")
        if "forward" in module.__dict__:
            raise Departure(_REPLACED)
        if type(module).__bases__ != (_Accelerated, own):
            raise Departure(f"its class has become {type(module).__name__}")
        operands = [named.pop(key, None) for key in operand_names]
        forms = [(k, _describe.operand(k, v)) for k, v in zip(operand_names, operands, strict=True)]
        options = [(key, _describe.plain(key, value)) for key, value in named.items()]
        parts = _describe.parts(module, own, kind.keys)
        weights = _weights(module, kind, parts)
        kind.check(weights, operands)
        sizes = operands[0].shape[: len(kind.short(operands[0].dim()))]
        case = (name, parts, tuple(forms), tuple(options), *_describe.modes())
        reasons = []
        for index, each in enumerate(alternatives):
            verdict = _verdict(sizes, ((kind.name, index), *case))
            if not isinstance(verdict, str):
                return each, weights, verdict, operands
            reasons.append(verdict)
        # Most alternatives just compute something else, which says least.
        raise Departure([*[each for each in reasons if each != _trial.DIFFERS], reasons[0]][0])

    return choose


def _verdict(sizes: Any, case: tuple[Any, ...]) -> Any:
    verdict, state = _trial.verdict(_describe.lengths(sizes), *case)
    # Only this compiler can make another graph for another length.
    can_pin = torch.compiler.is_dynamo_compiling()
    if can_pin and isinstance(verdict, str) and verdict == _trial.DEPENDS_ON_LENGTHS:
        pinned = tuple([_private.pinned(size) for size in sizes])
        verdict, state = _trial.verdict(pinned, *case)
    if torch.compiler.is_compiling():
        _state.guard(state)
    return verdict


def _method(own: type, kind: Kind, name: str) -> Callable[..., Any]:
    choose = _chooser(own, kind, name)

    @wraps(getattr(own, name))
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Such a compiler can neither trace an exception of ours, nor hand `_warn` a module.
        if _private.HAS_OLD_COMPILER and torch.compiler.is_dynamo_compiling():
            _warn(type(self), "before PyTorch 2.13, its compiler cannot follow sipblas's checks")
            return getattr(own, name)(self, *args, **kwargs)
        try:
            chosen, weights, dtype, operands = _untraced(choose, self, args, kwargs)
        except Departure as departure:
            _warn(self, departure.args[0])
        else:
            _note(self, "")
            return chosen.ending(partial(chosen.operator, weights, dtype), *operands)
        return getattr(own, name)(self, *args, **kwargs)

    return method


def _owner(module: Any, path: str) -> Any:
    """The descendant that would hold that parameter, or None."""
    for child in path.split(".")[:-1]:
        module = module._modules.get(child)
        if module is None:
            return None
    return module


def _weights(module: Any, kind: Kind, parts: tuple[_describe.Part, ...]) -> list[Any]:
    found = []
    for path in kind.keys:
        owner, key = _owner(module, path), path.split(".")[-1]
        found.append(None if owner is None else owner._parameters.get(key, owner._buffers.get(key)))
    return found + [_describe.number(parts, name) for name in kind.call.numbers.values()]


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
        name = module._sipblas[0].__name__
        warnings.warn(f"{name} runs its own code, not sipblas: {reason}", stacklevel=2)
        reasons.add(reason)

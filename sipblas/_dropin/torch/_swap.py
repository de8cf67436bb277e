"""Takes over the methods of a model's blocks, and chooses at each call whose code runs."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial, wraps
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import nn

from sipblas._dropin.torch import _describe, _globals, _private, _trial
from sipblas._dropin.torch._departure import Departure
from sipblas._dropin.torch._kind import KINDS, Kind, is_binary
from sipblas._dropin.torch._private import constant

_REPLACED = "its forward is replaced"
_warned: WeakKeyDictionary[nn.Module, set[str]] = WeakKeyDictionary()
# Why a module's latest call ran its own code, or "".
_latest: WeakKeyDictionary[Any, str] = WeakKeyDictionary()


def find_blocks(model: Any, kinds: Sequence[Kind]) -> list[tuple[str, nn.Module, Kind]]:
    """Each block's name and module, and the first of the kinds that it may be."""
    found = []
    for name, module in model.named_modules():
        kind = next((kind for kind in kinds if _may_be(module, kind)), None)
        if kind is not None:
            found.append((name, module, kind))
    return found


def passed_over(model: nn.Module, blocks: list[Any]) -> Iterator[tuple[str, nn.Module]]:
    """The outermost networks that are by the blocks' authors, and neither are nor hold a block."""
    classes = [getattr(each, "_sipblas", [type(each)])[0] for each in blocks]
    authors, taken = {_trial.package(cls.__module__) for cls in classes}, set(blocks)
    covered: set[nn.Module] = set()
    for name, module in model.named_modules():
        if module in covered:
            continue
        is_theirs = _trial.package(type(module).__module__) in authors
        is_network = any(list(child.parameters()) for child in module.children())
        is_other = is_theirs and is_network and taken.isdisjoint(module.modules())
        if is_other or module in taken:
            covered.update(module.modules())
        if is_other:
            yield name, module


def _may_be(module: nn.Module, kind: Kind) -> bool:
    if isinstance(module, _Accelerated):
        return module._sipblas[1] == kind.name
    has_children = all(_owner(module, path) is not None for path in kind.weights)
    return has_children and (kind.claims is None or kind.claims(module))


def swap(module: nn.Module, kind: Kind, blank: Callable[..., Any]) -> None:
    """Pickles will open by blank(class, kind's name)."""
    if not isinstance(module, _Accelerated):
        own: type = module.__class__
        module.__class__ = subclass(own, kind, blank)


def obstacle(module: Any) -> str:
    """Why a usual call would run the module's own code, or else why the latest did, or ""."""
    if not isinstance(module, _Accelerated):
        return "accelerate has not been called on it"
    own, kind = module._sipblas[0], KINDS[module._sipblas[1]]
    try:
        with torch.no_grad():
            weights = _weights(module, kind, _describe.parts(module, own, kind.weights))
            samples = kind.sample(torch.Generator(), weights, kind.short(kind.usual_rank))
            # A tensor that is given twice must stay one tensor.
            typed = {id(each): each.to(weights[0].dtype) for each in samples if each is not None}
            if kind.binary is not None:
                typed[id(samples[kind.binary])].fill_(1)
            _chooser(own, kind, "forward")(
                module, tuple(typed.get(id(each)) for each in samples), {}
            )
    except Departure as departure:
        return str(departure)
    except (AttributeError, IndexError, TypeError):
        return "its weights are not those of the stock module"
    latest = _latest.get(module, _latest.get(type(module)))
    return f"at its latest call, {latest}" if latest else ""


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


def _chooser(own: type, kind: Kind, name: str) -> Callable[..., Any]:
    parameters = tuple(inspect.signature(getattr(own, name)).parameters)[1:]
    operand_names = parameters[: kind.operand_count]

    def choose(module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Returns the kind, weights, result's type and operands, or raises Departure."""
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
        parts = _describe.parts(module, own, kind.weights)
        autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        weights = _weights(module, kind, parts)
        if not kind.fits(weights, *operands):
            raise Departure("sipblas does not take these shapes or types")
        # A compiler has no values, so in its graph the operator looks at them.
        mask = None if kind.binary is None else operands[kind.binary]
        if not torch.compiler.is_compiling() and not is_binary(mask):
            raise Departure("its mask holds other values than 0 and 1")
        sizes = operands[0].shape[: len(kind.short(operands[0].dim()))]
        case = (name, parts, tuple(forms), tuple(options), autocast)
        reasons = []
        for each in (kind, *kind.alternatives):
            verdict = _verdict(each, sizes, case)
            if not isinstance(verdict, str):
                return each, weights, verdict, operands
            reasons.append(verdict)
        # Most alternatives just compute something else, which says least.
        raise Departure([*[each for each in reasons if each != _trial.DIFFERS], reasons[0]][0])

    return choose


def _verdict(kind: Kind, sizes: Any, case: tuple[Any, ...]) -> Any:
    verdict, names = _trial.verdict(_describe.lengths(sizes), kind.name, *case)
    if isinstance(verdict, str) and verdict == _trial.DEPENDS_ON_LENGTHS:
        pinned = tuple([_private.pinned(size) for size in sizes])
        verdict, names = _trial.verdict(pinned, kind.name, *case)
    if torch.compiler.is_compiling():
        _globals.guard(names)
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
            return chosen.methods[name](partial(chosen.operator, weights, dtype), *operands)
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
    for path in kind.weights:
        owner, key = _owner(module, path), path.split(".")[-1]
        found.append(None if owner is None else owner._parameters.get(key, owner._buffers.get(key)))
    return found + [_describe.number(parts, name) for name in kind.numbers]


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

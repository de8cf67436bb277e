"""Chooses, at a call of a block, whose code runs."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import torch

from sipblas._dropin.torch import _describe, _private, _state, _trial
from sipblas._dropin.torch._describe import Departure
from sipblas._dropin.torch._kind import Kind
from sipblas._dropin.torch._kinds import KINDS, owner

REPLACED = "its forward is replaced"


class Choice(NamedTuple):
    kind: Kind
    weights: list[Any]
    dtype: torch.dtype
    operands: list[Any]
    # The choice holds for as long as the state of this name does.
    state: str


def described(module: Any, own: type, kind: Kind, revise: Any) -> tuple[_describe.Part, ...]:
    if "forward" in module.__dict__:
        raise Departure(REPLACED)
    if type(module).__bases__[1:] != (own,):
        raise Departure(f"its class has become {type(module).__name__}")
    return _describe.parts(module, own, kind.known, revise)


def tensors_of(module: Any, kind: Kind) -> list[Any]:
    found = []
    for path in kind.keys:
        child, key = owner(module, path), path.split(".")[-1]
        found.append(None if child is None else child._parameters.get(key, child._buffers.get(key)))
    return found


def weights_of(module: Any, kind: Kind, parts: tuple[_describe.Part, ...]) -> list[Any]:
    numbers = [_describe.number(parts, name) for name in kind.call.numbers.values()]
    return tensors_of(module, kind) + numbers


@cache
def chooser(own: type, kind: Kind, name: str) -> Callable[..., Choice]:
    """For the method of that name. A stack has described its blocks already, and gives `parts`."""
    parameters = tuple(inspect.signature(getattr(own, name)).parameters)[1:]
    operand_names, alternatives = parameters[: len(kind.roles)], KINDS[kind.name]

    def choose(module: Any, args: Any, kwargs: dict[str, Any], parts: Any = None) -> Choice:
        """Raise Departure if the module's own code must run."""
        in_stack = parts is not None
        if not in_stack:
            _describe.check_context()
        named = dict(zip(parameters, args, strict=False))
        named.update(kwargs)
        if len(named) != len(args) + len(kwargs):
            raise Departure("its arguments are not those of the stock module")
        if not in_stack:
            parts = described(module, own, kind, _describe.revision)
        operands = [named.pop(key, None) for key in operand_names]
        given = zip(operand_names, operands, strict=True)
        forms = [(key, _describe.operand(key, value, in_stack)) for key, value in given]
        options = [(key, _describe.plain(key, value)) for key, value in named.items()]
        weights = weights_of(module, kind, parts)
        case = (name, parts, tuple(forms), tuple(options), *_describe.modes())
        reasons = []
        for index, each in enumerate(alternatives):
            try:
                shaping = each.check(weights, operands, in_stack)
            except Departure as departure:
                reasons.append(departure.args[0])
                continue
            shaped = each.shaped(shaping)
            verdict, state = _verdict(
                shaped.lengths(operands[0]), ((kind.name, index, shaping), *case)
            )
            if not isinstance(verdict, str):
                return Choice(shaped, weights, verdict, operands, state)
            reasons.append(verdict)
        # Most alternatives just compute something else, which says least.
        raise Departure([*[each for each in reasons if each != _trial.DIFFERS], reasons[0]][0])

    return choose


def _verdict(sizes: Any, case: tuple[Any, ...]) -> tuple[Any, str]:
    verdict, state = _trial.verdict(_describe.lengths(sizes), *case)
    # Only this compiler can make another graph for another length.
    can_pin = torch.compiler.is_dynamo_compiling()
    if can_pin and isinstance(verdict, str) and verdict == _trial.DEPENDS_ON_LENGTHS:
        pinned = tuple([_private.pinned(size) for size in sizes])
        verdict, state = _trial.verdict(pinned, *case)
    if torch.compiler.is_compiling():
        _state.guard(state)
    return verdict, state

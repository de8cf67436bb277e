"""Decides whether a module's own code computes its kind's formula, by running both.

The trial is made on a twin, built from the description alone and given random weights: real ones
often start at zero, which would hide any difference. `_lengths` has the rule for its lengths.
"""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import nn

from sipblas._dropin._lengths import Lengths, for_trial
from sipblas._dropin.torch._apart import apart, or_reason
from sipblas._dropin.torch._describe import FLOATS, Departure, Part, is_rearrange, number, own_class
from sipblas._dropin.torch._graph import Graph
from sipblas._dropin.torch._kind import IN_TRIALS, Kind
from sipblas._dropin.torch._kinds import KINDS
from sipblas._dropin.torch._private import constant, symbolic, tree_leaves, tree_map_only
from sipblas._dropin.torch._state import State, check_authors
from sipblas._dropin.torch._steps import Steps
from sipblas._dropin.torch._tuning import (
    HALF_TOLERANCE,
    KEPT_CASES,
    MOST_QUESTIONS,
    TOLERANCE,
    TRIAL_CHUNK,
)

DEPENDS_ON_LENGTHS = "its code depends on the lengths"
DIFFERS = "its code gives other results than the stock module's"

# None stands for a length that a compiler keeps open.
_OpenLengths = tuple[int | None, ...]


class _Case(NamedTuple):
    # These are its name, its place among its alternatives, and what its `check` returned.
    kind: tuple[str, int, Any]
    method: str
    parts: tuple[Part, ...]
    operands: tuple[tuple[str, Any], ...]
    options: tuple[tuple[str, Any], ...]
    # These come from `_describe.modes`.
    autocast: tuple[torch.dtype | None, ...]
    has_gradients: bool
    default_type: torch.dtype


@constant
def verdict(lengths: _OpenLengths, *case: Any) -> tuple[torch.dtype | str, str]:
    """For the fields of a `_Case`: the type of the module's result, or why its code must run; and
    the name of the state on which that depends."""
    held = _held(case)
    if not held or held[0].state.changed():
        held[:] = [_Judge(_Case(*case))]
    judge = held[0]
    if not judge.state.refusal and lengths not in judge.verdicts:
        judge.verdicts[lengths] = apart(partial(judge.decide, lengths), *case[5:7])
    return judge.state.refusal or judge.verdicts[lengths], judge.state.name


@lru_cache(KEPT_CASES)
def _held(case: tuple[Any, ...]) -> list["_Judge"]:
    return []


class _Judge:
    """What is known of one case, for as long as the state that its code reads stays the same."""

    def __init__(self, case: _Case) -> None:
        # The children of a diffusion layer may be blocks themselves.
        case = case._replace(parts=tuple((p[0], own_class(p[1]), *p[2:]) for p in case.parts))
        self.state = State({base for part in case.parts for base in part[1].__mro__})
        self.verdicts: dict[_OpenLengths, torch.dtype | str] = {}
        self._case, self._kind = case, KINDS[case.kind[0]][case.kind[1]].shaped(case.kind[2])
        self._short = self._kind.short(case.operands[0][1][0])
        self._graph = cache(partial(_graph, self._kind, case))
        self._trial = cache(partial(or_reason, _try, self._kind, case))

    def decide(self, lengths: _OpenLengths) -> torch.dtype | str:
        near = tuple(n or short for n, short in zip(lengths, self._short, strict=True))
        with self.state.watching():
            # Code that fails on real tensors is never given empty ones, which it might keep.
            found = self._trial(self._short)
            if not isinstance(found, str):
                found = or_reason(self._vouch, near)
        if None in lengths and self._trial(self._short) in FLOATS:
            found = found if self._is_uniform(lengths, near, ()) else DEPENDS_ON_LENGTHS
        return found

    def _vouch(self, real: Lengths) -> torch.dtype | str:
        """Try the code on a small input, on which it takes the steps that it takes at `real`."""
        wanted = self._graph(real)
        if self._graph(self._short) != wanted:
            for case, lengths in _with_small_chunks(self._case, real):
                if or_reason(_graph, self._kind, case, lengths) == wanted:
                    return _try(self._kind, case, lengths)
        return self._trial(for_trial(real, self._short, self._graph))

    def _is_uniform(self, lengths: _OpenLengths, near: Lengths, assumed: tuple[Any, ...]) -> bool:
        """Whether the code takes the steps that it takes at `near`, whatever the open lengths are.

        If it asks a question about them, it must do so with either answer.
        """
        try:
            return self._graph(lengths, assumed) == self._graph(near, ())
        except Exception as error:
            question: Any = getattr(error, "cond", None)
        if not getattr(question, "is_Relational", False) or len(assumed) == MOST_QUESTIONS:
            return False
        return all(self._is_uniform(lengths, near, (*assumed, c)) for c in (question, ~question))


def _with_small_chunks(case: _Case, real: Lengths) -> Iterator[tuple[_Case, Lengths]]:
    """A few chunks of the call's own size would make a trial as long as many real calls."""
    for name, size in case.options:
        if "chunk" in name and type(size) is int and size > TRIAL_CHUNK:
            options = tuple((k, TRIAL_CHUNK if k == name else v) for k, v in case.options)
            for rest in reversed(range(TRIAL_CHUNK)):
                # A loop has a first turn, a last one, and those between.
                most = 3 * TRIAL_CHUNK + rest
                scaled = (
                    min(n // size * TRIAL_CHUNK + rest, most) if n > size else min(n, most)
                    for n in real
                )
                yield case._replace(options=options), tuple(scaled)


def _check_constants(kind: Kind, case: _Case) -> None:
    for path, _, _, _, attributes, _, _ in case.parts:
        for key, value in attributes:
            name = f"{path}.{key}".lstrip(".")
            if kind.constants.get(name, value) != value:
                raise Departure(f"{name} is {value}, not {kind.constants[name]}")


def _twin(
    parts: tuple[Part, ...], generator: torch.Generator | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The modules and the weights, each by path."""
    modules: dict[str, Any] = {}
    weights: dict[str, Any] = {}
    for path, cls, _, _, attributes, parameters, children in reversed(parts):
        module = modules[path] = object.__new__(cls)
        nn.Module.__init__(module)
        for key, form in parameters:
            value = None
            if form is not None:
                value = torch.empty(form[0], dtype=form[1], requires_grad=form[2])
                value.normal_(std=math.prod(form[0][1:]) ** -0.5, generator=generator)
            module._parameters[key] = weights[f"{path}.{key}".lstrip(".")] = value
        module._modules.update({key: modules[f"{path}.{key}".lstrip(".")] for key in children})
        vars(module).update(attributes)
        if is_rearrange(cls):
            cls.__init__(module, module.pattern, **dict(module._axes_lengths))
    return modules, weights


def _shaped(form: Any, sample: Any) -> Any:
    """The sample as the operand that `_describe.operand` gave this form to."""
    if form is None or form is callable:
        return form and sample
    return [_shaped(form[0], sample)] if len(form) == 1 else sample.to(form[1], copy=True)


def _prepared(
    kind: Kind, case: _Case, lengths: Lengths, generator: torch.Generator | None
) -> tuple[dict[str, Any], list[Any], list[Any], dict[str, Any]]:
    """The twin's modules, weights and numbers, and its operands."""
    modules, by_path = _twin(case.parts, generator)
    weights = [by_path.get(path) for path in kind.keys]
    numbers = []
    for option, name in kind.call.numbers.items():
        path, _, key = name.rpartition(".")
        numbers.append(IN_TRIALS.get(option) or number(case.parts, name))
        vars(modules[path])[key] = numbers[-1]
    samples = zip(case.operands, kind.sample(generator, weights + numbers, lengths), strict=True)
    return modules, weights, numbers, {name: _shaped(form, t) for (name, form), t in samples}


def _graph(kind: Kind, case: _Case, lengths: Any, assumed: tuple[Any, ...] | None = None) -> int:
    """The trace is on the meta device, or with `assumed` on the compilers' slower fake tensors."""
    device = torch.device("meta" if assumed is None else "cpu")
    with device, nullcontext(lengths) if assumed is None else symbolic(lengths, assumed) as sizes:
        modules, weights, _, operands = _prepared(kind, case, sizes, None)
        given = tree_leaves([weights, list(operands.values())])
        with Graph(given, device, case.autocast[0]) as graph:
            result = getattr(modules[""], case.method)(**operands, **dict(case.options))
    digest: int = graph.digest(result)
    return digest


def _try(kind: Kind, case: _Case, lengths: Lengths) -> torch.dtype:
    """Run the code and the formula. Return the type of the result, or raise Departure."""
    check_authors(case.method, [part[:2] for part in case.parts])
    _check_constants(kind, case)
    generator = torch.Generator().manual_seed(0)
    modules, weights, numbers, named = _prepared(kind, case, lengths, generator)
    operands = list(named.values())
    our_weights, our_operands = tree_map_only(
        torch.Tensor, lambda t: t.to(torch.float64, copy=True), (weights, operands)
    )
    expected = kind.ending(partial(kind.formula, our_weights + numbers), *our_operands)

    given = [each.dtype for each in tree_leaves([weights, operands]) if torch.is_tensor(each)]
    types = set(FLOATS) & {torch.float32, case.autocast[0], *given}
    attributes = [dict(vars(module)) for module in modules.values()]
    with Steps(kind.steps, types) as steps:
        result = getattr(modules[""], case.method)(**named, **dict(case.options))
    for before, module in zip(attributes, modules.values(), strict=True):
        after = vars(module)
        if before.keys() != after.keys() or any(after[k] is not v for k, v in before.items()):
            raise Departure("its code changes the module's attributes")

    # The operands and weights are compared too, as the code may have written to them.
    theirs = tree_leaves([result, operands, weights])
    ours = tree_leaves([expected, our_operands, our_weights])
    same = type(result) is type(expected) and len(theirs) == len(ours)
    same &= [result is each for each in operands] == [expected is each for each in our_operands]
    # The shadows show the arithmetic, and the tensors themselves show what it loses to rounding.
    shadows = tree_map_only(torch.Tensor, steps.shadow, theirs)
    rounding = TOLERANCE if types == {torch.float32} else HALF_TOLERANCE
    for found, tolerance in [(shadows, TOLERANCE), (theirs, rounding)]:
        if not (same and all(map(partial(_agree, tolerance), found, ours))):
            raise Departure(DIFFERS)
    dtype: torch.dtype = theirs[0].dtype
    if dtype not in FLOATS:
        raise Departure(f"its result is {dtype}")
    return dtype


def _agree(tolerance: float, theirs: Any, ours: Any) -> bool:
    if not (torch.is_tensor(theirs) and torch.is_tensor(ours)):
        return theirs is ours
    # Most weights are the same to the bit, and the median of millions takes long.
    if torch.equal(theirs.double(), ours):
        return True
    room = tolerance * (ours.abs() + ours.abs().median())
    return bool(theirs.shape == ours.shape and ((theirs.double() - ours).abs() <= room).all())

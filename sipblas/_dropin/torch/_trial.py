"""Decides whether a module's own code computes its kind's formula, by running both.

The trial is made on a twin, built from the description alone and given random weights: real ones
often start at zero, which would hide any difference. `_lengths` has the rule for its lengths.
"""

import inspect
import math
import os
import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import torch
from torch import nn

from sipblas._dropin._lengths import Lengths, for_trial
from sipblas._dropin.torch._departure import Departure
from sipblas._dropin.torch._describe import FLOATS, Part, is_rearrange, number
from sipblas._dropin.torch._globals import Globals
from sipblas._dropin.torch._graph import Graph, TooManySteps
from sipblas._dropin.torch._kind import IN_TRIALS, KINDS, Kind
from sipblas._dropin.torch._private import constant, tree_leaves, tree_map_only
from sipblas._dropin.torch._steps import OnlySteps

# A length that a compiler keeps open stays so if the code does the same at this one, which is
# beyond any protein, within so many steps. A loop over chunks would take too long to follow.
_FAR, _MOST_STEPS = 10_007, 500
DEPENDS_ON_LENGTHS = "its code depends on the lengths"
DIFFERS = "its code gives other results than the stock module's"

# For each element, relative to its size plus the median size.
_FLOAT32_TOLERANCE, _HALF_TOLERANCE = 2e-5, 0.25

# PyTorch keeps a few process-wide flags about dispatch modes, which two trials would confuse.
_lock = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_lock=threading.Lock()))


class _Case(NamedTuple):
    kind: tuple[str, int]
    method: str
    parts: tuple[Part, ...]
    operands: tuple[tuple[str, Any], ...]
    options: tuple[tuple[str, Any], ...]
    autocast: torch.dtype | None


@constant
def verdict(lengths: tuple[int | None, ...], *case: Any) -> tuple[torch.dtype | str, Any]:
    """For the fields of a `_Case`: the type of the module's result, or why its code must run; and
    the names of the globals on which that depends."""
    held = _held(case)
    if not held or held[0].globals.changed():
        held[:] = [_Judge(_Case(*case))]
    judge = held[0]
    if lengths not in judge.verdicts:
        # A new thread is free of the caller's autocast, tracer and compiler modes.
        thread = threading.Thread(target=judge.decide, args=[lengths])
        with _lock:
            thread.start()
            thread.join()
    return judge.verdicts[lengths], judge.globals.names


@lru_cache(maxsize=1024)
def _held(case: tuple[Any, ...]) -> list["_Judge"]:
    return []


class _Judge:
    """What is known of one case, for as long as the globals that its code reads stay the same."""

    def __init__(self, case: _Case) -> None:
        classes = [base for part in case.parts for base in part[1].__mro__]
        self.globals = Globals({package(cls.__module__) for cls in classes})
        self.verdicts: dict[tuple[int | None, ...], torch.dtype | str] = {}
        self._case, self._kind = case, KINDS[case.kind[0]][case.kind[1]]
        self._short = self._kind.short(case.operands[0][1][0])
        self._graph = cache(partial(_graph, self._kind, case))
        self._trial = cache(self._try)

    def decide(self, lengths: tuple[int | None, ...]) -> None:
        with self.globals.watching():
            # Code that fails on real tensors is never given empty ones, which it might keep.
            found = self._trial(self._short)
            if not isinstance(found, str):
                found = _or_reason(lambda: self._trial(self._lengths_for(lengths)))
        if name := self.globals.changed():
            found, self.globals = f"its code changes the global {name}", Globals()
            self._trial = lambda lengths: found  # type: ignore[assignment]
        self.verdicts[lengths] = found

    def _lengths_for(self, lengths: tuple[int | None, ...]) -> Lengths:
        self._graph(self._short, math.inf)
        near = tuple(n or short for n, short in zip(lengths, self._short, strict=True))
        if None in lengths:
            # Batches stay small enough that the tensors' sizes fit in 64 bits.
            far = [n or (_FAR if i >= len(lengths) - 2 else 11) for i, n in enumerate(lengths)]
            try:
                is_same = self._graph(tuple(far), _MOST_STEPS) == self._graph(near, math.inf)
            except TooManySteps:
                is_same = False
            if not is_same:
                raise Departure(DEPENDS_ON_LENGTHS)
        return for_trial(near, self._short, lambda each: self._graph(each, math.inf))

    def _try(self, lengths: Lengths) -> torch.dtype | str:
        kind, case = self._kind, self._case

        def run() -> torch.dtype:
            _check_authors(case)
            _check_constants(kind, case)
            # Half types would hide a small difference, but only they show the result's type.
            _compare(kind, case._replace(autocast=None), lengths, torch.float32, _FLOAT32_TOLERANCE)
            return _compare(kind, case, lengths, None, _HALF_TOLERANCE)

        return _or_reason(run)


def _or_reason(function: Callable[[], torch.dtype | str]) -> torch.dtype | str:
    try:
        return function()
    except Departure as departure:
        return str(departure)
    except Exception as error:
        return f"a trial of its code raised {type(error).__name__}: {error}"


def package(module_name: str) -> str:
    return module_name.partition(".")[0]


def _check_authors(case: _Case) -> None:
    """Code that was added from outside the model may do things that no result shows."""
    first = [cls for cls in case.parts[0][1].__mro__[:-1] if case.method in vars(cls)]
    home = package([cls for cls in first if cls is not nn.Module][-1].__module__)
    for path, cls, *_ in case.parts:
        authors = (home, "torch", "einops") if is_rearrange(cls) else (home, "torch")
        bases = [base for base in cls.__mro__ if package(base.__module__) == home]
        names = {name for base in bases for name in vars(base) if name[:2] != "__"}
        for name in sorted(names | {"forward", "__call__"}):
            member = getattr(cls, name)
            if inspect.isfunction(member):
                # functools.wraps copies __module__, but not these.
                author = member.__globals__.get("__name__", "")
                if package(author) not in authors:
                    raise Departure(f"{path or cls.__name__}.{name} is replaced by {author}")


def _check_constants(kind: Kind, case: _Case) -> None:
    for path, _, _, _, attributes, _, _ in case.parts:
        for key, value in attributes:
            name = f"{path}.{key}".lstrip(".")
            if kind.constants.get(name, value) != value:
                raise Departure(f"{name} is {value}, not {kind.constants[name]}")


def _twin(
    parts: tuple[Part, ...], generator: torch.Generator, floats: torch.dtype | None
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
                value = torch.randn(form[0], generator=generator) / math.prod(form[0][1:]) ** 0.5
                value = value.to(floats or form[1])
            module._parameters[key] = weights[f"{path}.{key}".lstrip(".")] = value
        module._modules.update({key: modules[f"{path}.{key}".lstrip(".")] for key in children})
        vars(module).update(attributes)
        if is_rearrange(cls):
            cls.__init__(module, module.pattern, **dict(module._axes_lengths))
    return modules, weights


def _shaped(form: Any, sample: torch.Tensor, floats: torch.dtype | None) -> Any:
    """The sample as the operand that `_describe.operand` gave this form to."""
    if form is None:
        return None
    if len(form) == 1:
        return [_shaped(form[0], sample, floats)]
    return sample.to(floats if floats and form[1].is_floating_point else form[1], copy=True)


def _prepared(
    kind: Kind, case: _Case, lengths: Lengths, floats: torch.dtype | None
) -> tuple[dict[str, Any], list[Any], list[Any], dict[str, Any]]:
    """The twin's modules, weights and numbers, and its operands."""
    generator = torch.Generator().manual_seed(0)
    modules, by_path = _twin(case.parts, generator, floats)
    weights = [by_path.get(path) for path in kind.keys]
    numbers = []
    for option, name in kind.call.numbers.items():
        path, _, key = name.rpartition(".")
        numbers.append(IN_TRIALS.get(option) or number(case.parts, name))
        vars(modules[path])[key] = numbers[-1]
    samples = kind.sample(generator, weights + numbers, lengths)
    operands = {
        name: _shaped(form, sample, floats)
        for (name, form), sample in zip(case.operands, samples, strict=True)
    }
    return modules, weights, numbers, operands


def _run(case: _Case, module: Any, operands: dict[str, Any]) -> Any:
    autocast = torch.autocast("cpu", case.autocast, enabled=case.autocast is not None)
    with torch.no_grad(), autocast:
        return getattr(module, case.method)(**operands, **dict(case.options))


def _graph(kind: Kind, case: _Case, lengths: Lengths, most_steps: float) -> int:
    with torch.device("meta"):
        modules, weights, _, operands = _prepared(kind, case, lengths, None)
        given = tree_leaves([weights, list(operands.values())])
        with Graph(given, case.autocast, most_steps) as graph:
            result = _run(case, modules[""], operands)
    digest: int = graph.digest(result)
    return digest


def _compare(
    kind: Kind, case: _Case, lengths: Lengths, floats: torch.dtype | None, tolerance: float
) -> torch.dtype:
    """Run both, in `floats` or else in the call's own types, and return the result's type."""
    modules, weights, numbers, operands = _prepared(kind, case, lengths, floats)
    wide_weights, wide_operands = tree_map_only(
        torch.Tensor, lambda t: t.to(torch.float64, copy=True), (weights, list(operands.values()))
    )
    formula = partial(kind.formula, wide_weights + numbers)
    expected = kind.ending(formula, *wide_operands)

    states = [dict(vars(module)) for module in modules.values()]
    with OnlySteps(kind.steps):
        result = _run(case, modules[""], operands)
    for state, module in zip(states, modules.values(), strict=True):
        if state.keys() != vars(module).keys() or any(
            vars(module)[key] is not value for key, value in state.items()
        ):
            raise Departure("its code changes the module's attributes")

    # The operands and weights too, as the code may have written to them.
    theirs = tree_leaves([result, list(operands.values()), weights])
    ours = tree_leaves([expected, wide_operands, wide_weights])
    same_form = type(result) is type(expected) and len(theirs) == len(ours)
    for their_operand, our_operand in zip(operands.values(), wide_operands, strict=True):
        same_form &= (result is their_operand) == (expected is our_operand)
    if not (same_form and all(map(partial(_agree, tolerance), theirs, ours))):
        raise Departure(DIFFERS)
    dtype: torch.dtype = theirs[0].dtype
    if dtype not in FLOATS:
        raise Departure(f"its result is {dtype}")
    return dtype


def _agree(tolerance: float, theirs: Any, ours: Any) -> bool:
    if theirs is None or ours is None:
        return theirs is ours
    room = tolerance * (ours.abs() + ours.abs().median())
    return bool(theirs.shape == ours.shape and ((theirs.double() - ours).abs() <= room).all())

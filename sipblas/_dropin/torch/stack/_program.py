"""The steps of a stack, and the order in which they are taken."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch

from sipblas._dropin.torch._describe import Departure


class View(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    dtype: torch.dtype


@dataclass(eq=False)
class Slot:
    """The place of one value. Tensors that may overlap have the same memory."""

    memory: object
    view: View | None = None


@dataclass(eq=False)
class Step:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: tuple[Any, ...]
    # It writes to these memories.
    writes: tuple[object, ...] = ()
    # A "random" step moves a generator on, and a "guard" may raise Departure.
    role: str = ""

    def __post_init__(self) -> None:
        self.reads: list[Slot] = []
        mapped(self.reads.append, (self.args, self.kwargs), Slot)
        self.makes: list[Slot] = [each for each in self.results if each is not None]


def mapped(function: Callable[[Any], Any], value: Any, cls: type) -> Any:
    """Apply the function to each `cls` within lists, tuples and dictionaries."""
    if isinstance(value, cls):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([mapped(function, each, cls) for each in value])
    if type(value) is dict:
        return {key: mapped(function, each, cls) for key, each in value.items()}
    return value


def needed(steps: Sequence[Step], results: Collection[Slot], with_effects: bool) -> list[Step]:
    """The steps that lead to those results, and perhaps those that have an effect."""
    wanted, found = set(results), []
    for step in reversed(steps):
        if (with_effects and (step.writes or step.role)) or not wanted.isdisjoint(step.makes):
            wanted.update(step.reads)
            found.append(step)
    return found[::-1]


def guards_first(steps: Sequence[Step]) -> list[Step]:
    """A guard that fails must leave all as it was, for the module's own code."""
    guarded = [slot for step in steps if step.role == "guard" for slot in step.makes]
    first = dict.fromkeys(needed(steps, guarded, False))
    written = {memory for step in steps for memory in step.writes}
    for step in first:
        if step.role == "random" or any(slot.memory in written for slot in step.reads + step.makes):
            raise Departure("its code draws a mask of attention, or writes to it")
    return [*first, *(step for step in steps if step not in first)]


def split(steps: Sequence[Step], varying: Collection[object]) -> tuple[list[Step], list[Step]]:
    """The steps that no change in those memories affects, and the others."""
    changes = {*varying, *(s.memory for step in steps if step.role == "random" for s in step.makes)}
    last_write = {memory: index for index, step in enumerate(steps) for memory in step.writes}
    while True:
        count, others = len(changes), []
        for index, step in enumerate(steps):
            if any(slot.memory in changes for slot in step.reads + step.makes):
                others.append(step)
                changes.update(step.writes, [slot.memory for slot in step.makes])
                # What is kept has its final values, and this step needs earlier ones.
                changes.update(s.memory for s in step.reads if last_write.get(s.memory, 0) > index)
        if len(changes) == count:
            taken = set(others)
            return [step for step in steps if step not in taken], others


def take(step: Step, values: dict[Slot, Any]) -> None:
    args, kwargs = mapped(values.__getitem__, (step.args, step.kwargs), Slot)
    result = step.function(*args, **kwargs)
    is_several = step.results[0].view is not None and not torch.is_tensor(result)
    for slot, value in zip(step.results, result if is_several else [result], strict=True):
        if slot is not None:
            values[slot] = value if slot.view is None else _as_traced(value, slot.view)


def _as_traced(tensor: Any, view: View) -> Any:
    """A kernel may choose other strides than its model in the trace, and later views need those."""
    axes = zip(view.shape, view.strides, tensor.stride(), strict=True)
    if all(n == 1 or ours == theirs for n, ours, theirs in axes) or not tensor.numel():
        return tensor
    return tensor.new_empty_strided(view.shape, view.strides).copy_(tensor)


class Schedule:
    """Steps that drop each value after its last use, but for those that are kept."""

    def __init__(self, steps: Sequence[Step], kept: Collection[Slot]) -> None:
        last = {slot: step for step in steps for slot in step.makes + step.reads}
        self.steps: dict[Step, list[Slot]] = {step: [] for step in steps}
        for slot in last.keys() - set(kept):
            self.steps[last[slot]].append(slot)

    def run(
        self, values: dict[Slot, Any], how: Callable[[Step, dict[Slot, Any]], None] = take
    ) -> Iterator[Step]:
        """Yield each step when it is done."""
        for step, spent in self.steps.items():
            how(step, values)
            for slot in spent:
                del values[slot]
            yield step

"""Runs all the blocks of an Evoformer iteration in one call, which adds each update in place.

The iteration is traced with its blocks already replaced. If its jaxpr does nothing between them but
add their updates, it is a stack. Otherwise the blocks stay as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax

from sipblas._dropin.jax import _private
from sipblas._dropin.jax._callbacks import by_masks, call_back
from sipblas._dropin.jax._host import Host, Step
from sipblas._dropin.jax._kinds import Kind, UnsupportedError
from sipblas._dropin.jax._primitive import EITHER, either


@dataclass(eq=False)
class Replaced:
    """The inputs of a block's step are its own result, its parameters, and its operands."""

    kind: Kind
    options: dict[str, str]
    parameters: tuple[str, ...]
    # This runs it alone, on its parameters and operands.
    run: Callable[..., list[Any]]


class _Plan:
    """Each step updates one of the stack's arrays. Those are numbered as they are first read."""

    def __init__(self, traced: Any) -> None:
        if not traced.effects <= {_private.IDLE_EFFECT}:
            raise UnsupportedError("its code has effects")
        self.steps: list[Step] = []
        self.blocks: list[Replaced] = []
        # The variables that the arrays start as, and the number of each that one holds now.
        self.first: list[Any] = []
        self.now: dict[Any, int] = {}
        self._derived: set[Any] = set()
        updates = {}
        for equation in traced.jaxpr.eqns:
            variables = [each for each in equation.invars if not hasattr(each, "val")]
            is_block = equation.primitive is EITHER and equation.params["block"] is not None
            if is_block:
                updates[equation.outvars[0]] = equation
            elif equation.primitive.name == "add" and len({v.aval for v in variables}) == 1:
                for target, update in zip(variables, variables[::-1], strict=True):
                    if update in updates and target is not update:
                        self._add(updates.pop(update), target, equation.outvars[0])
            if is_block or not self._derived.isdisjoint(variables):
                self._derived.update(equation.outvars)
        results = [each for each in traced.jaxpr.outvars if not hasattr(each, "val")]
        if not self.steps or self._derived.intersection(results) - self.now.keys():
            raise UnsupportedError("its code does more with an update than add it")

    def _add(self, equation: Any, target: Any, total: Any) -> None:
        block = equation.params["block"]
        numbers = list(map(self._number, equation.invars[1:]))
        parameters, operands = numbers[: len(block.parameters)], numbers[len(block.parameters) :]
        if (number := self._number(target)) in numbers[: len(parameters)] + operands[1:]:
            raise UnsupportedError("a block updates another of its operands than the first")
        named = dict(zip(block.parameters, parameters, strict=True))
        self.steps.append(Step(block.kind, block.options, named, operands, number))
        self.blocks.append(block)
        self._derived.add(target)
        self.now[total] = self.now.pop(target)

    def _number(self, variable: Any) -> int:
        if hasattr(variable, "val") or (variable in self._derived and variable not in self.now):
            raise UnsupportedError("its code does more with an update than add it")
        if variable not in self.now:
            self.now[variable] = len(self.first)
            self.first.append(variable)
        return self.now[variable]

    def updated(self) -> list[int]:
        return sorted({step.target for step in self.steps})

    def one_by_one(self, arrays: list[Any]) -> list[Any]:
        arrays = list(arrays)
        for block, (_, _, named, operands, target) in zip(self.blocks, self.steps, strict=True):
            parameters = {name: arrays[number] for name, number in named.items()}
            [update] = block.run(parameters, [arrays[number] for number in operands])
            arrays[target] += update
        return [arrays[number] for number in self.updated()]

    def at_once(self, run: Callable[..., None], arrays: list[Any]) -> Any:
        like = [arrays[number] for number in self.updated()]
        masks = {step.operands[1] for step in self.steps if step.kind.needs_binary_mask}
        ours = partial(call_back, partial(run, self.steps, self.updated()), like)
        # With another mask, the blocks themselves say which of them run their own code.
        return by_masks(
            [arrays[n] for n in sorted(masks)], lambda: None, ours, self.one_by_one, arrays
        )


def stacked(
    name: str, call: Callable[[], Any], host: Host, warn: Callable[[str], None], split: Any
) -> Any:
    """What `call` returns. `split` hears why its blocks run one by one, if they do."""

    def run(function: Any, **state: Any) -> Any:
        traced, shapes = jax.make_jaxpr(partial(function, **state), return_shape=True)()
        outvars, tree = traced.jaxpr.outvars, jax.tree.structure(shapes)
        try:
            plan = _Plan(traced)
        except UnsupportedError as reason:
            split(f"{name} runs its blocks one by one, as {reason}")
            return tree.unflatten(_private.eval_jaxpr(traced.jaxpr, traced.consts))
        latest = {number: variable for variable, number in plan.now.items()}
        updated = [latest[number] for number in plan.updated()]
        longer = traced.jaxpr.replace(outvars=[*outvars, *updated, *plan.first])
        values = _private.eval_jaxpr(longer, traced.consts)
        own, arrays = values[len(outvars) :][: len(updated)], values[-len(plan.first) :]
        ours = either(own, partial(plan.at_once, partial(host.run_stack, name)), [arrays], warn)
        found = dict(zip(map(id, updated), ours, strict=True))
        return tree.unflatten([found.get(id(v), x) for v, x in zip(outvars, values, strict=False)])

    return _private.with_haiku_state(lambda function: partial(run, function))(call)()

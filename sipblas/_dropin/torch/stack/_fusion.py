"""Moves each residual into the epilogue of its block, and updates a tensor where it lies."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import torch

from sipblas._dropin.torch._describe import FLOATS
from sipblas._dropin.torch._operator import add_update, copied, update
from sipblas._dropin.torch.stack._program import Slot, Step, needed

aten = torch.ops.aten


def fused(steps: Sequence[Step], inputs: Collection[Slot], results: Sequence[Slot]) -> list[Step]:
    steps = needed(steps, results, True)
    readers: dict[Slot, list[Any]] = defaultdict(list, {slot: [None] for slot in results})
    for step in steps:
        for slot in step.reads:
            readers[slot].append(step)
    ones, order = _ones(steps), {step: index for index, step in enumerate(steps)}
    changed: dict[Step, list[Step]] = {}
    for block in [step for step in steps if step.function is update]:
        chain = _way_to_sum(block, readers, ones)
        if chain and chain[-1] not in changed:
            written = {m for step in steps[order[block] : order[chain[-1]]] for m in step.writes}
            is_intact = written.isdisjoint(slot.memory for slot in block.reads)
            if is_intact and (others := _added(block, chain[-2].results[0], chain[-1])):
                changed |= {step: [] for step in chain} | {chain[-1]: others}
    steps = needed([new for old in steps for new in changed.get(old, [old])], results, True)
    return _without_copies(steps, inputs, results)


def _ones(steps: Sequence[Step]) -> set[Slot]:
    """The tensors that hold only ones, as the mask of a dropout with a rate of 0 does."""
    written = {memory for step in steps for memory in step.writes}
    uniform, ones = set(), set()
    for step in steps:
        function, args, result = step.function, step.args, step.results[0]
        if result.memory in written:
            continue
        if function is aten.rand.default:
            uniform.add(result)
        elif (
            function in (aten.ones.default, aten.new_ones.default, aten.ones_like.default)
            or (function is aten.ge.Scalar and args[0] in uniform and args[1] <= 0)
            or (
                function in (aten.mul.Tensor, aten.div.Tensor)
                and all(a in ones or a == 1 for a in args)
            )
        ):
            ones.add(result)
    return ones


def _way_to_sum(block: Step, readers: dict[Slot, list[Any]], ones: set[Slot]) -> list[Step]:
    """The block, any products with ones, and a sum, if nothing else reads what they pass on."""
    chain = [block]
    while len(steps := readers[value := chain[-1].results[0]]) == 1 and (step := steps[0]):
        chain.append(step)
        if step.function in (aten.add.Tensor, aten.add_.Tensor):
            return chain if len(step.reads) == 2 and not step.kwargs else []
        is_same = step.function is aten.mul.Tensor and not ones.isdisjoint(step.reads)
        if not (is_same and step.results[0].view.shape == value.view.shape):
            break
    return []


def _added(block: Step, value: Any, total: Step) -> list[Step]:
    """The steps that take the place of `total`, which adds `value` to another tensor."""
    (result,), other = total.results, total.args[total.args[0] is value]
    same_shape = other.view.shape == value.view.shape
    if not (same_shape and result.view.dtype in FLOATS and is_contiguous(result)):
        return []
    if result.memory != other.memory:
        first = Step(copied, (other, result.view.dtype), {}, (result,))
    elif _may_overwrite(block.args, other):
        first = Step(_same, (other,), {}, (result,))
    else:
        return []
    return [first, Step(add_update, (result, *block.args), {}, (Slot(object()),), (result.memory,))]


def _without_copies(
    steps: list[Step], inputs: Collection[Slot], results: Sequence[Slot]
) -> list[Step]:
    """A copy is idle if nothing reads its source after the block that adds to it."""
    last = {slot.memory: index for index, step in enumerate(steps) for slot in step.reads}
    last |= {slot.memory: len(steps) for slot in (*inputs, *results)}
    merged: dict[object, object] = {}
    for index, step in enumerate(steps):
        if step.function is not copied:
            continue
        source, result, following = step.args[0], step.results[0], steps[index + 1]
        is_read = following.function is add_update and _may_overwrite(following.args[1:], source)
        is_alike = source.view.dtype == result.view.dtype and is_contiguous(source)
        if is_alike and last[source.memory] <= index + is_read and not source.view.offset:
            steps[index] = Step(_same, (source,), {}, (result,))
            merged[result.memory] = merged.get(source.memory, source.memory)
    for slot in [slot for step in steps for slot in step.makes]:
        slot.memory = merged.get(slot.memory, slot.memory)
    return [replace(step, writes=tuple(merged.get(m, m) for m in step.writes)) for step in steps]


def _may_overwrite(args: Sequence[Any], target: Slot) -> bool:
    """A block reads each position of its input before it writes there, but of nothing else."""
    _, x, mask, pair, *_ = args
    is_apart = [each is None or each.memory != target.memory for each in (x, mask, pair)]
    return (is_apart[0] or x.view == target.view) and all(is_apart[1:])


def is_contiguous(slot: Any) -> bool:
    shape, strides, *_ = slot.view
    return all(n == 1 or strides[i] == math.prod(shape[i + 1 :]) for i, n in enumerate(shape))


def _same(tensor: Any) -> Any:
    return tensor

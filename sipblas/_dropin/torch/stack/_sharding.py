"""Takes a stack's steps on several ranks. Any step that they cannot take gets its tensors back."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from sipblas._blocks.sharded._leader import Leader
from sipblas._blocks.sharded._session import leader_for
from sipblas._call._tensors import mark_written, to_array
from sipblas._dropin.torch._describe import FLOATS
from sipblas._dropin.torch._follow import Wanted
from sipblas._dropin.torch._operator import add_update, copied, storage_of, unpacked, update
from sipblas._dropin.torch.stack._fusion import is_contiguous
from sipblas._dropin.torch.stack._program import Schedule, Slot, Step, take

aten = torch.ops.aten
_COPIES = copied, aten.clone.default, aten._to_copy.default
# These look only at a tensor's shape and type.
_BLIND = aten.new_ones.default, aten.ones_like.default


@contextmanager
def taking(
    schedule: Schedule,
    values: dict[Slot, Any],
    blocks: Mapping[Slot, Wanted],
    kept: Collection[Slot],
) -> Iterator[tuple[int, Callable[[Step, dict[Slot, Any]], None]]]:
    """The number of ranks, and the way to take a step. The caller sees the tensors in `kept`."""
    calls = (step.args for step in schedule.steps if step.function in (update, add_update))
    inputs = ((values[block], x.view.shape) for *_, block, x, _mask, _pair, _dtype, _cast in calls)
    with leader_for(inputs) as leader:
        if leader is None:
            yield 1, take
            return
        # OpenMP would end and remake threads each time that the team's size changes.
        threads = torch.get_num_threads()
        torch.set_num_threads(leader.workers)
        try:
            yield leader.ranks.size, _Steps(leader, schedule, blocks, kept).take
        finally:
            torch.set_num_threads(threads)


class _Steps:
    def __init__(
        self,
        leader: Leader,
        schedule: Schedule,
        blocks: Mapping[Slot, Wanted],
        kept: Collection[Slot],
    ) -> None:
        self._leader, self._blocks = leader, blocks
        self._last = {
            slot.memory: step for step in schedule.steps for slot in step.reads + step.makes
        }
        self._kept = {slot.memory for slot in kept}

    def take(self, step: Step, values: dict[Slot, Any]) -> None:
        leader, result = self._leader, step.results[0]
        if step.function is add_update:
            self._add(values, *step.args)
            values[result] = None
        elif step.function is update:
            values[result] = torch.zeros(result.view.shape, dtype=result.view.dtype, device="cpu")
            self._add(values, result, *step.args)
        elif _is_plain_copy(step) and leader.holds(held := to_array("x", values[step.args[0]])):
            values[result] = torch.empty(result.view.shape, dtype=result.view.dtype, device="cpu")
            leader.copy(held, to_array("x", values[result]))
        elif _is_copy_onto_itself(step):
            values[result] = values[step.args[0]]
        else:
            for slot in [] if _ignores_values(step) else step.reads:
                self._reclaim(slot, values, fetches=True, releases=slot.memory in step.writes)
            take(step, values)
        for slot in step.reads + step.makes:
            if self._last[slot.memory] is step:
                self._reclaim(slot, values, fetches=slot.memory in self._kept, releases=True)

    def _reclaim(self, slot: Slot, values: dict[Slot, Any], fetches: bool, releases: bool) -> None:
        if slot.view is not None:
            storage = values[slot].untyped_storage()
            memory = torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()
            if fetches:
                self._leader.fetch(memory)
            if releases:
                self._leader.release(memory)

    def _add(self, values: dict[Slot, Any], target: Slot, block: Slot, x: Slot, *rest: Any) -> None:
        mask, pair, dtype, autocast = rest
        slots = (x, mask) if pair is None else (x, mask, pair)
        operands = [None if each is None else to_array("x", values[each]) for each in slots]
        whole, written = partial(unpacked, self._blocks[block]), to_array("x", values[target])
        storage = storage_of(values[x], dtype, autocast)
        self._leader.add(values[block], whole, operands, written, storage)
        mark_written(values[target], written)


def _is_plain_copy(step: Step) -> bool:
    return (
        step.function in _COPIES
        and is_contiguous(step.results[0])
        and all(each.view.dtype in FLOATS for each in (step.args[0], step.results[0]))
    )


def _is_copy_onto_itself(step: Step) -> bool:
    """Python ends `x[a:b] += y` with one."""
    return step.function is aten.copy_.default and (
        len({(slot.memory, slot.view) for slot in step.args[:2]}) == 1
    )


def _ignores_values(step: Step) -> bool:
    read = {slot.memory for slot in step.reads}
    is_view = not step.writes and all(slot.memory in read for slot in step.makes)
    return is_view or step.function in _BLIND

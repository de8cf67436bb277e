"""One call of a stack: it is traced once for each form, and its program is then taken."""

from collections.abc import Hashable
from functools import cache, lru_cache, partial
from typing import Any

import torch
from torch import nn

from sipblas._dropin import _events
from sipblas._dropin.torch import _describe, _operator, _private, _state
from sipblas._dropin.torch._apart import apart, or_reason
from sipblas._dropin.torch._choice import chooser
from sipblas._dropin.torch._describe import Departure
from sipblas._dropin.torch._follow import Wanted, checksums_of, outermost, place
from sipblas._dropin.torch._kinds import KINDS
from sipblas._dropin.torch._layer_kind import apply_layer
from sipblas._dropin.torch._tuning import KEPT_PROGRAMS
from sipblas._dropin.torch.stack._contents import (
    BlockForm,
    Contents,
    Forms,
    Glance,
    Opaque,
    blank,
    rebuilt,
)
from sipblas._dropin.torch.stack._fusion import fused
from sipblas._dropin.torch.stack._program import Schedule, Slot, guards_first, split
from sipblas._dropin.torch.stack._sharding import taking
from sipblas._dropin.torch.stack._tape import Functions, Tape

_BLOCKS = _operator.update, _operator.add_update, apply_layer


class _Trace:
    """What the code does for one form, for as long as the states that it reads stay the same."""

    def __init__(self, contents: Contents, given: Hashable, modes: tuple[Any, ...]) -> None:
        self._own = _state.State({base for _, cls in contents.classes for base in cls.__mro__})
        self.states = {self._own}
        refusal = apart(partial(self._record, contents, given), *modes[:2])
        self.refusal = self._own.refusal or refusal

    def _record(self, contents: Contents, arguments: Hashable) -> str:
        _state.check_authors("forward", contents.classes)
        tape, seen = Tape(), Forms(_private.FakeTensor)
        numbers = {i for i, each in enumerate(contents.tensors) if type(each) is nn.Parameter}

        def block(form: BlockForm) -> Any:
            module = contents.blocks[form.number]
            own, name = module._sipblas
            calls = {
                key: partial(self._block, tape, module, form, key)
                for key in KINDS[name][0].call.methods
            }
            inside = dict.fromkeys(["_parameters", "_modules"], Opaque("what lies in a block"))
            return blank(own, {**dict(form.parts[0][4]), **calls, **inside})

        def state(twin: Any) -> Hashable:
            children = twin._modules if type(twin._modules) is not Opaque else {}
            return seen.of("", vars(twin)), *[
                (id(c), state(c)) for c in children.values() if c is not None
            ]

        with _private.FakeTensorMode():
            module, given = (
                rebuilt(each, tape.given, block) for each in (contents.form, arguments)
            )
            before = state(module), seen.of("", given)
            with tape, Functions(tape, numbers), self._own.watching():
                result = or_reason(lambda: [module.forward(*given[0], **given[1])])
        if isinstance(result, str):
            return result
        if (state(module), seen.of("", given)) != before:
            return "its code changes an attribute or an argument"
        results = Forms(_private.FakeTensor)
        self.form = results.of("its result", result[0])
        if results.has_opaque:
            return "it returns an object that sipblas cannot follow"
        self.results = list(map(tape.slot, results.tensors))
        self.steps = guards_first(fused(tape.steps, tape.inputs, self.results))
        read = {slot for step in self.steps for slot in step.reads} | set(self.results)
        self.inputs = {slot: number for slot, number in tape.inputs.items() if slot in read}
        self.blocks = {slot: each for slot, each in tape.blocks.items() if slot in read}
        self.schedules = cache(self._schedules)
        return ""

    def _block(
        self, tape: Tape, module: Any, form: BlockForm, method: str, /, *args: Any, **kwargs: Any
    ) -> Any:
        own, name = module._sipblas
        with tape.in_block(form.tensors):
            try:
                choice = chooser(own, KINDS[name][0], method)(module, args, kwargs, form.parts)
            except Departure as departure:
                raise Departure(f"in {own.__name__}, {departure}") from None
            kind, weights, dtype, operands, state = choice
            self.states.add(_state.named(state))
            return kind.ending(partial(kind.record, tape, weights, dtype), *operands)

    def _schedules(self, varying: frozenset[Slot] | None) -> tuple[Schedule, Schedule]:
        """What can be kept while only those inputs vary, and the rest. With None, nothing is."""
        if varying is None:
            return Schedule([], ()), Schedule(self.steps, self.results)
        given = {slot.memory for slot in self.inputs}
        written = given.intersection(memory for step in self.steps for memory in step.writes)
        # The caller may write to a result, so each call makes its own.
        once, others = split(self.steps, written | {s.memory for s in (*varying, *self.results)})
        kept = {slot for step in others for slot in step.reads} | set(self.results)
        return Schedule(once, kept), Schedule(others, self.results)


@lru_cache(KEPT_PROGRAMS)
def _held(key: Hashable) -> list[_Trace]:
    return []


class _Steady:
    """What a sampler's calls of one stack have in common."""

    def __init__(self) -> None:
        self.marks: dict[Slot, Any] | None = None
        self.values: dict[Slot, Any] | None = None

    def varying(self, inputs: dict[Slot, Any]) -> frozenset[Slot] | None:
        """The inputs that have differed between calls, or None at the first call."""
        watched = {slot: inputs[slot] for slot in (inputs if self.marks is None else self.marks)}
        tensors = {slot: each for slot, each in watched.items() if slot.view}
        sums = zip(tensors.items(), checksums_of(list(tensors.values())), strict=True)
        marks = watched | {slot: (place(tensor), checksum) for (slot, tensor), checksum in sums}
        before, self.marks = self.marks, marks
        if before is None:
            return None
        if marks != before:
            self.marks, self.values = {s: m for s, m in marks.items() if m == before[s]}, None
        return frozenset(inputs.keys() - self.marks.keys())

    def kept(self, schedule: Schedule, inputs: dict[Slot, Any]) -> dict[Slot, Any]:
        """What those steps give. They are taken again only after `varying` has seen a change."""
        if schedule.steps and self.values is None:
            values = dict(inputs)
            list(schedule.run(values))
            self.values = {slot: each for slot, each in values.items() if slot not in inputs}
        return self.values or {}


class _Known:
    """What is known of a module for as long as an outermost call lasts, unless it changes."""

    def __init__(self, module: Any, lasts: bool) -> None:
        self.contents = Contents(module)
        self.glance = Glance(module, self.contents.tensors) if lasts else None
        # Each form of the arguments has its trace, in a list that all like modules share.
        self._calls: dict[Hashable, tuple[list[_Trace], dict[_Trace, _Steady]]] = {}

    def call(self, arguments: Hashable, modes: tuple[Any, ...]) -> tuple[_Trace, _Steady]:
        if (key := (arguments, modes)) not in self._calls:
            self._calls[key] = _held((self.contents.form, *key)), {}
        held, steadies = self._calls[key]
        if not held or any(state.changed() for state in held[0].states):
            held[:] = [_Trace(self.contents, arguments, modes)]
        trace = held[0]
        return trace, steadies.setdefault(trace, _Steady())


def run_stack(module: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
    """The result, and the blocks' modules. Departure is raised before any effect."""
    _describe.check_context()
    with outermost() as notes:
        try:
            known = (notes or {}).get(module)
            if known is None or known.glance.changed():
                known = _Known(module, notes is not None)
            forms = known.contents.continued()
            arguments = forms.of("an argument", (args, kwargs))
        except RecursionError:
            raise Departure("it is given a container that holds itself") from None
        trace, steady = known.call(arguments, _describe.modes())
        if notes is not None:
            notes[module] = known
        if trace.refusal:
            raise Departure(trace.refusal)
        name = module._sipblas[0].__name__
        with torch.no_grad(), torch.autocast("cpu", enabled=False), _events.running(name) as run:
            wanted = {
                slot: Wanted(description, [forms.tensors[number] for number in numbers], bfloat16)
                for slot, (description, numbers, bfloat16) in trace.blocks.items()
            }
            values = dict(zip(wanted, _operator.packed([*wanted.values()]), strict=True))
            values |= {slot: forms.tensors[number] for slot, number in trace.inputs.items()}
            once, others = trace.schedules(None if notes is None else steady.varying(values))
            values |= steady.kept(once, values)
            total = sum(step.function in _BLOCKS for step in others.steps)
            with taking(others, values, wanted, [*values, *trace.results]) as (run.ranks, how):
                blocks = (step for step in others.run(values, how) if step.function in _BLOCKS)
                for done, _ in enumerate(blocks, 1):
                    _events.listener.advanced(name, done, total)
    result = rebuilt(trace.form, lambda form: values[trace.results[form.number]])
    return result, known.contents.blocks

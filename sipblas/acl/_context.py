"""One device: it owns the vendor's objects there, and orders the work that shares memory.

Finalizers never call the vendor, since they may run in any thread and at any point. They leave
what they held on a list, and the next call picks it up.
"""

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakSet

from sipblas.acl import _binding, _torch_state
from sipblas.acl._binding import Plan, plan_transform
from sipblas.acl._errors import AclError, DeviceMemoryError
from sipblas.acl._pool import Lease, Pool
from sipblas.acl._queue import Buffer, Marker, Queue, Recipe, pending
from sipblas.acl._signals import Uninterrupted

# A device has 65536 events, and a queue lets go of its own only when it is synchronised.
_MOST_MARKERS = 4096
# A stream keeps so many transforms' plans, and all those of products, which SiP would leak.
MOST_TRANSFORMS = 16

T = TypeVar("T")
# In bytes: where a run goes, where it comes from, and its length.
Run = tuple[int, int, int]


class Context:
    """All methods but `entered`, `require_running` and `close` are called inside `entered`."""

    def __init__(self, index: int) -> None:
        self.index, self.chip = index, _binding.chip_name()
        version = re.findall(r"\d+", _binding.runtime_version())
        # CANN promises a queued copy at any address only from 9.1 on.
        self._copy_alignment = 1 if [*map(int, version)] >= [9, 1] else 64
        self.refusal: str | None = None
        self.pool = Pool()
        self.queues: list[Queue] = []
        # Queues outlive their Stream objects, and so do the plans on them, which SiP would leak.
        self.spare_queues: list[Queue] = []
        # Device arrays of factors and taps, by their values.
        self.constants: dict[Any, Any] = {}
        # Work that needs all its cores at once writes this, and so takes turns across streams.
        self.all_cores = Buffer(0, 0)
        # A fault may spoil any of these, whoever allocated it.
        self._written: WeakSet[Buffer] = WeakSet()
        self._events: set[int] = set()
        self._retired_events: list[int] = []
        # It guards all of the above. Threads in the vendor's blocking calls do not hold it.
        self._state = threading.Condition()
        self._blocked = 0
        self._threads_inside: set[int] = set()
        self._shared = self._handle = 0
        with ExitStack() as undo, self._restoring_context():
            _binding.set_device(index)
            undo.callback(_binding.reset_device, index)
            self._shared = _binding.current_context()
            # In the shared context, another library's wait would take the report of our faults.
            self._handle = _binding.create_context(index)
            undo.callback(_binding.destroy_context, self._handle)
            self.default_queue = self.take_queue()
            undo.pop_all()

    def _callers_context(self) -> int:
        try:
            context = _binding.current_context()
        except AclError:
            return 0
        return 0 if context == self._handle else context

    @contextmanager
    def _restoring_context(self) -> Iterator[None]:
        """Leaves the thread the context that it had, which may be torch_npu's, and never ours.

        The runtime cannot unset a context, so a thread that had none keeps the device's default.
        """
        before = self._callers_context()
        try:
            yield
        finally:
            # It fails if the caller's context is gone, which is no reason to lose a result.
            with suppress(AclError):
                _binding.set_context(before or self._shared)

    def entered(self) -> Uninterrupted:
        return Uninterrupted(self._entered(), self._threads_inside)

    @contextmanager
    def _entered(self) -> Iterator[None]:
        # Also before the lock, which a forked child may have inherited held.
        self.require_running()
        with self._state:
            self.require_running()
            with self._restoring_context():
                _binding.set_context(self._handle)
                self._destroy_retired_events()
                yield

    def require_running(self) -> None:
        if self.refusal:
            raise AclError(self.refusal)

    def blocking(self, call: Callable[..., None], *arguments: int) -> None:
        """Make a call that waits for the device, and let other threads in meanwhile."""
        self._blocked += 1
        self._state.release()
        try:
            call(*arguments)
        finally:
            self._state.acquire()
            self._blocked -= 1
            self._state.notify_all()

    def take_queue(self) -> Queue:
        if self.spare_queues:
            return self.spare_queues.pop()
        self.queues.append(Queue())
        return self.queues[-1]

    def allocate(self, size: int, queue: Queue) -> Lease:
        return self._trimming_if_needed(self.pool.take, size, queue, len(self.queues))

    def _trimming_if_needed(self, allocate: Callable[..., T], *arguments: object) -> T:
        try:
            return allocate(*arguments)
        except DeviceMemoryError:
            self.trim()
            return allocate(*arguments)

    def trim(self) -> None:
        if self.pool.released():
            self.wait_for_torch()
        self.synchronize(self.queues)
        self.constants.clear()
        self.pool.trim()

    def synchronize(self, queues: Iterable[Queue]) -> None:
        for queue in list(queues):
            ticket = queue.issued
            self.wait(queue, _binding.synchronize_stream, queue.handle)
            queue.finish(ticket)

    def wait(self, queue: Queue, call: Callable[[int], None], handle: int) -> None:
        """Make a call that waits for work on `queue`.

        The runtime reports a fault once, to one thread, and not whose it was. So threads wait in
        turn, and every result in doubt keeps the fault.
        """
        self._state.wait_for(lambda: not queue.is_awaited)
        self.require_running()
        queue.is_awaited = True
        try:
            self.blocking(call, handle)
        except AclError as error:
            for buffer in self._written:
                if pending(buffer.sources):
                    buffer.fault = AclError(error.message, error.call, error.code)
            raise
        finally:
            queue.is_awaited = False

    def mark(self, queue: Queue) -> Marker:
        marker = Marker(queue, _binding.create_event(), self._retired_events)
        self._events.add(marker.handle)
        queue.hold(marker)
        _binding.record_event(marker.handle, queue.handle)
        return marker

    def limit_markers(self) -> None:
        if sum(len(queue.markers) for queue in self.queues) >= _MOST_MARKERS:
            self.synchronize(queue for queue in self.queues if queue.markers)
            self._destroy_retired_events()

    def prepare(
        self, queue: Queue, recipes: dict[int, Recipe], workspace: Callable[[], int] | None
    ) -> tuple[dict[int, Plan], Lease | None]:
        """The plans, by the same keys, and one workspace that is attached to them all.

        Its size is asked for at each call, as that of GEMM follows the cores that may be used now.
        """
        while True:
            plans = {recipe: self._plan(queue, recipe) for recipe in recipes.values()}
            if not plans.items() <= queue.plans.items():
                continue
            sizes = [plan.workspace_size() for plan in plans.values()]
            sizes += [workspace()] if workspace else []
            memory = self.allocate(max(sizes), queue) if sizes else None
            # Another thread may have retired one while this one waited.
            if plans.items() <= queue.plans.items():
                break
        for plan in plans.values():
            plan.attach(queue.handle, memory.buffer.address if memory else 0)
        return {key: plans[recipe] for key, recipe in recipes.items()}, memory

    def _plan(self, queue: Queue, recipe: Recipe) -> Plan:
        if recipe not in queue.plans:
            if recipe.make is plan_transform:
                self.retire_transforms(queue, MOST_TRANSFORMS - 1)
            # When its own allocation fails, SiP may still give a plan, which never works.
            self._trimming_if_needed(self.pool.require_free, recipe.table_bytes)
        # Another thread may have made one meanwhile.
        kept = queue.plans.pop(recipe, None)
        queue.plans[recipe] = kept or recipe.make(*recipe.arguments)
        return queue.plans[recipe]

    def retire_transforms(self, queue: Queue, keep: int) -> None:
        """It waits, as SiP would free twiddles that queued work still reads."""
        kept = [recipe for recipe in reversed(queue.plans) if recipe.make is plan_transform]
        queue.retired += [(queue.issued, queue.plans.pop(recipe)) for recipe in kept[keep:]]
        if queue.retired:
            self.synchronize([queue])
        while queue.retired and queue.retired[0][0] <= queue.finished:
            queue.retired[0][1].destroy()
            del queue.retired[0]

    def _order(self, queue: Queue, reads: Sequence[Buffer], written: Buffer) -> None:
        """Make `queue` wait for the other queues' work that the next piece conflicts with."""
        for tickets in (written.uses, *(buffer.write for buffer in reads)):
            for other in pending(tickets):
                if other is not queue and tickets[other] > queue.follows.get(other, 0):
                    queue.wait_for(self.mark(other))
                    queue.follows[other] = other.issued
        ticket = queue.next_ticket()
        for buffer in (*reads, written):
            buffer.uses[queue] = ticket
            if buffer.owner is not None:
                queue.owners.append((ticket, buffer.owner))
        # Whatever follows this piece follows those too.
        written.uses, written.write = {queue: ticket}, {queue: ticket}

    @contextmanager
    def queueing(self, queue: Queue, reads: Sequence[Buffer], written: Buffer) -> Iterator[None]:
        """Surrounds the calls that queue one piece of work. They must not block."""
        self._order(queue, reads, written)
        self._written.add(written)
        sources = dict(written.write)
        for buffer in reads:
            for other in pending(buffer.sources):
                sources[other] = max(sources.get(other, 0), buffer.sources[other])
        # If the calls fail part of the way, some of the old values remain.
        written.sources = {**written.sources, **sources}
        yield
        written.sources = sources
        written.fault = next((buffer.fault for buffer in reads if buffer.fault), None)

    def copy(self, queue: Queue, to: Buffer, source: Buffer, runs: Iterable[Run]) -> None:
        """It waits for the queue if the runtime cannot queue one of the runs."""
        copies = [(to.address + at, source.address + start, size) for at, start, size in runs]
        can_queue = not any((at | start) % self._copy_alignment for at, start, _ in copies)
        with self.queueing(queue, [source], to):
            for each in copies if can_queue else ():
                _binding.queue_copy(queue.handle, *each)
        if not can_queue:
            self.synchronize([queue])
            for each in copies:
                _binding.copy(*each)

    def wait_for_torch(self) -> None:
        """Wait for all that torch_npu has queued here, and take back the memory that it let go.

        PyTorch lets go of a tensor when the last work on it is queued, and not when that is done.
        """
        released = self.pool.released()
        if _torch_state.has_started():
            _binding.set_context(self._shared)
            try:
                self.blocking(_torch_state.synchronize)
            finally:
                _binding.set_context(self._handle)
        self.pool.take_back(released)

    def _destroy_retired_events(self) -> None:
        while self._retired_events:
            event = self._retired_events.pop()
            _binding.destroy_event(event)
            self._events.remove(event)

    def close(self) -> None:
        """Release everything, each thing after the work and the objects that need it."""
        with self._state:
            self._state.wait_for(lambda: self._blocked == 0)
            streams = [queue.handle for queue in self.queues]
            steps: list[tuple[Callable[[Any], None], list[Any]]] = [
                (_binding.set_context, [self._handle]),
                (_binding.synchronize_stream, streams),
                (Plan.destroy, [plan for queue in self.queues for plan in queue.plans.values()]),
                (Plan.destroy, [plan for queue in self.queues for _, plan in queue.retired]),
                (_binding.destroy_event, list(self._events)),
                (_binding.free, [buffer.address for buffer in self.pool.buffers]),
                (_binding.destroy_stream, streams),
                (_binding.destroy_context, [self._handle]),
                (_binding.set_context, [self._callers_context() or self._shared]),
                (_binding.reset_device, [self.index]),
            ]
            for release, handles in steps:
                for handle in handles:
                    with suppress(AclError):
                        release(handle)

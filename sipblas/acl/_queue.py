"""A stream of the vendor's, with a count of its work and the plans that run on it."""

from collections.abc import Callable
from typing import NamedTuple

from sipblas.acl import _binding
from sipblas.acl._errors import AclError
from sipblas.acl._signals import Loan


class Recipe(NamedTuple):
    make: Callable[..., _binding.Plan]
    arguments: tuple[int | str, ...]
    # The plan's own tables take less than this.
    table_bytes: int = 2**21


class Marker:
    """One recording of an event. The vendor's plain events are not to be recorded twice."""

    def __init__(self, queue: "Queue", handle: int, retired: list[int]) -> None:
        self.queue, self.handle, self._loan = queue, handle, Loan(handle, retired)


class Queue:
    """Each piece of work takes the next ticket. Those up to `finished` are known to be over."""

    def __init__(self) -> None:
        self.handle = _binding.create_stream()
        self.issued = self.finished = 0
        self.is_awaited = False
        # Its next work comes after these tickets of other queues.
        self.follows: Tickets = {}
        # The one that was used last is last.
        self.plans: dict[Recipe, _binding.Plan] = {}
        # Transforms that are no longer kept, each with the ticket after which nothing needs it.
        self.retired: list[tuple[int, _binding.Plan]] = []
        # They are kept alive until the work that records or awaits them is over.
        self.markers: list[tuple[int, Marker]] = []
        # So are the owners of borrowed memory.
        self.owners: list[tuple[int, object]] = []

    def next_ticket(self) -> int:
        self.issued += 1
        return self.issued

    def hold(self, marker: Marker) -> None:
        self.markers.append((self.next_ticket(), marker))

    def wait_for(self, marker: Marker) -> None:
        self.hold(marker)
        _binding.wait_for_event(self.handle, marker.handle)

    def finish(self, ticket: int) -> None:
        self.finished = max(self.finished, ticket)
        self.markers = [held for held in self.markers if held[0] > self.finished]
        self.owners = [held for held in self.owners if held[0] > self.finished]


# For some work: the last ticket that it holds on each queue.
Tickets = dict[Queue, int]


def pending(tickets: Tickets) -> list[Queue]:
    return [queue for queue, ticket in tickets.items() if ticket > queue.finished]


class Buffer:
    """Device memory, and the queued work that touches it."""

    def __init__(self, address: int, size: int, owner: object = None) -> None:
        """Memory that another library allocated lives as long as its `owner`."""
        self.address, self.size, self.owner = address, size, owner
        # Whether another library may queue work on it too.
        self.is_shared = owner is not None
        self.uses: Tickets = {}
        self.write: Tickets = {}
        # All the work that its values depend on, and the failure of that work.
        self.sources: Tickets = {}
        self.fault: AclError | None = None

    def overlaps(self, other: "Buffer") -> bool:
        return (
            self.address < other.address + other.size and other.address < self.address + self.size
        )

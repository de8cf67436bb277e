"""Device memory is kept for reuse, because the vendor's allocation is slow and its free unsafe."""

from collections import defaultdict, deque

from sipblas.acl import _binding
from sipblas.acl._queue import Buffer, Queue, pending
from sipblas.acl._signals import Loan

# Sizes are multiples of this, and each power of two has 16, so that near sizes share buffers.
_SMALLEST, _SIZES_PER_DOUBLING = 512, 16
# For each queue, so many buffers of a size may be left to other queues' work.
_MOST_BUSY = 4


class Lease:
    """Gives its buffer back when the last array that shares it is gone."""

    def __init__(self, buffer: Buffer, returned: deque[Buffer]) -> None:
        self.buffer, self._loan = buffer, Loan(buffer, returned)


class Pool:
    def __init__(self) -> None:
        self.buffers: set[Buffer] = set()
        self._returned: deque[Buffer] = deque()
        # No array or tensor holds these, but another library's work may still need them.
        # A key stands for one release, as a buffer may be shared and let go again during a wait.
        self._released: dict[object, Buffer] = {}
        self._unused: defaultdict[int, list[Buffer]] = defaultdict(list)

    def take(self, size: int, queue: Queue, queues: int) -> Lease:
        """A buffer for work on `queue`, which may have to follow earlier work on it.

        To follow only other queues would hold this one up, so that is the last choice.
        """
        step = max((1 << size.bit_length() >> 1) // _SIZES_PER_DOUBLING, _SMALLEST)
        size = max(-(-size // step), 1) * step
        self._collect()
        unused = self._unused[size]
        for place in reversed(range(len(unused))):
            users = pending(unused[place].uses)
            if not users or queue in users or (place == 0 and len(unused) >= _MOST_BUSY * queues):
                buffer = unused.pop(place)
                buffer.sources, buffer.fault = {}, None
                return Lease(buffer, self._returned)
        buffer = Buffer(_binding.allocate(size), size)
        self.buffers.add(buffer)
        return Lease(buffer, self._returned)

    def require_free(self, size: int) -> None:
        """Show that the runtime could give this much to someone else."""
        buffer = Buffer(_binding.allocate(size), size)
        self.buffers.add(buffer)
        self._free(buffer)

    def trim(self) -> None:
        """Free the buffers that no array holds and no queued work needs."""
        self._collect()
        for unused in self._unused.values():
            for buffer in [buffer for buffer in unused if not pending(buffer.uses)]:
                self._free(buffer)
                unused.remove(buffer)

    def released(self) -> set[object]:
        self._collect()
        return set(self._released)

    def take_back(self, released: set[object]) -> None:
        """The other library's work on them is over."""
        for key in self._released.keys() & released:
            buffer = self._released.pop(key)
            buffer.is_shared = False
            self._returned.append(buffer)

    def _free(self, buffer: Buffer) -> None:
        _binding.free(buffer.address)
        self.buffers.remove(buffer)

    def _collect(self) -> None:
        while self._returned:
            buffer = self._returned.popleft()
            if buffer.is_shared:
                self._released[object()] = buffer
            else:
                self._unused[buffer.size].append(buffer)

"""Device memory is kept for reuse, because the vendor's allocation is slow and its free unsafe."""

from collections import defaultdict

from sipblas.acl import _binding
from sipblas.acl._queue import Block, Queue, pending

_SMALLEST = 512


class Lease:
    """Gives its block back when the last array that shares it is gone."""

    def __init__(self, block: Block, returned: list[Block]) -> None:
        self.block, self._returned = block, returned

    def __del__(self) -> None:
        self._returned.append(self.block)


class Pool:
    def __init__(self) -> None:
        self.blocks: set[Block] = set()
        self._returned: list[Block] = []
        self._unused: defaultdict[int, list[Block]] = defaultdict(list)

    def take(self, size: int, queue: Queue) -> Lease:
        """A block for work on `queue`. It may still be in use, but not only by other queues."""
        # Sixteen sizes for each power of two, so that near sizes share blocks.
        step = max(1 << size.bit_length() >> 5, _SMALLEST)
        size = max(-(-size // step), 1) * step
        self._collect()
        unused = self._unused[size]
        for place in reversed(range(len(unused))):
            users = pending(unused[place].uses)
            if not users or queue in users:
                block = unused.pop(place)
                block.forget_values()
                return Lease(block, self._returned)
        block = Block(_binding.allocate(size), size)
        self.blocks.add(block)
        return Lease(block, self._returned)

    def require_room(self, size: int) -> None:
        """Show that the runtime could give this much to someone else."""
        block = Block(_binding.allocate(size), size)
        self.blocks.add(block)
        self._free(block)

    def trim(self) -> None:
        """Free the blocks that no array holds and no queued work needs."""
        self._collect()
        for unused in self._unused.values():
            for block in [block for block in unused if not pending(block.uses)]:
                self._free(block)
                unused.remove(block)

    def _free(self, block: Block) -> None:
        _binding.free(block.address)
        self.blocks.remove(block)

    def _collect(self) -> None:
        while self._returned:
            block = self._returned.pop()
            self._unused[block.size].append(block)

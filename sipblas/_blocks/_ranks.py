"""The processes that share a block: their collectives on strided arrays, and their failures."""

import os
import pickle
import socket
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from sipblas._blocks._rounds import RoundFailed, Rounds
from sipblas._call._dtypes import Array
from sipblas._machine._threads import usable_cpus


class RankError(Exception):
    """The cause of an exception that has come from another rank. It has the traceback there."""


class Failure(NamedTuple):
    pickled: bytes
    summary: str
    trace: str
    # The rank that sent it takes no further round.
    is_last: bool

    def error(self) -> Any:
        """A copy of what the rank gave to `fail`, or as much of it as this rank can make."""
        try:
            return pickle.loads(self.pickled)
        except Exception:
            return RuntimeError(self.summary)


class Ranks:
    """Without a communicator, this process is the only one. Every method is collective."""

    def __init__(self, comm: Any = None) -> None:
        if comm is not None and (not hasattr(comm, "Allgatherv") or not comm or comm.Is_inter()):
            raise TypeError(f"comm must be an mpi4py intracommunicator, got {comm!r}")
        self.rank: int = 0 if comm is None else comm.Get_rank()
        self.size: int = 1 if comm is None else comm.Get_size()
        self._comm: Any = comm
        self._rounds = Rounds(comm)

    def starts(self, length: int) -> list[int]:
        """If each rank has so many lines, where the lines of each begin, and the last ones end."""
        return [0, length] if self.size == 1 else [0, *accumulate(self._rounds.meet(length))]

    def exchange(self, value: Any) -> list[Any]:
        """Return every rank's value."""
        if self.size == 1:
            return [value]
        starts = self.starts(len(own := pickle.dumps(value, pickle.HIGHEST_PROTOCOL)))
        found = memoryview(bytearray(starts[-1]))
        self._rounds.meet(0, self._comm.Iallgatherv, own, [found, _layout(starts)])
        return [
            value if rank == self.rank else pickle.loads(found[start:end])
            for rank, (start, end) in enumerate(pairwise(starts))
        ]

    def agree(self, own: dict[str, Any]) -> None:
        """Check that all ranks describe the same."""
        first, *others = self.exchange(own)
        for rank, other in enumerate(others, start=1):
            for what, value in other.items():
                if value != first[what]:
                    raise ValueError(
                        f"{what} must be the same on every rank, "
                        f"got {first[what]} on rank 0 and {value} on rank {rank}"
                    )

    def share_of_cores(self) -> int:
        """The ranks that may run on the same cores divide them evenly."""
        host, cpus = own = socket.gethostname(), os.sched_getaffinity(0)
        sharers = sum(name == host and bool(cpus & theirs) for name, theirs in self.exchange(own))
        return max(usable_cpus() // sharers, 1)

    def gather(self, lines: Array, starts: Sequence[int]) -> None:
        """Fill in the lines of the other ranks. Rank r has starts[r] to starts[r + 1]."""
        if self.size == 1 or lines.size == 0:
            return
        from mpi4py import MPI

        with ExitStack() as types:
            line = _committed(_datatype(lines[0], types).Create_resized(0, lines.strides[0]), types)
            memory = MPI.buffer.fromaddress(lines.ctypes.data, len(lines) * lines.strides[0])
            found = [memory, _layout(starts), line]
            self._rounds.meet(0, self._comm.Iallgatherv, MPI.IN_PLACE, found)

    def all_to_all(self, sent: Sequence[Array], received: Sequence[Array]) -> None:
        """Each has an array for each rank, with any strides. The ranks past its end get none."""
        from mpi4py import MPI

        def message(arrays: Sequence[Array]) -> list[Any]:
            counts, kinds = [0] * self.size, [MPI.BYTE] * self.size
            for rank, array in enumerate(arrays):
                if array.size:
                    placed = _datatype(array, types).Create_hindexed([1], [array.ctypes.data])
                    counts[rank], kinds[rank] = 1, _committed(placed, types)
            return [MPI.BOTTOM, (counts, [0] * self.size), kinds]

        with ExitStack() as types:
            self._rounds.meet(0, self._comm.Ialltoallw, message(sent), message(received))

    def fail(self, error: BaseException | None, is_last: bool = False) -> Failure:
        """Raise `RoundFailed` in the next collective of each other rank, which then calls this too.

        It returns the failure of the lowest rank that had one of its own.
        """
        pickled = b""
        with suppress(Exception):
            pickled = pickle.dumps(error)
        trace = f"rank {self.rank} failed:\n{''.join(traceback.format_exception(error))}"
        summary = "".join(traceback.format_exception_only(error))
        own = Failure(pickled, summary.rstrip(), trace.rstrip(), is_last)
        return own if self.size == 1 else pickle.loads(self._rounds.fail(pickle.dumps(own)))

    @contextmanager
    def together(self) -> Iterator[None]:
        """An exception on any rank is raised on all, so that none waits for it later."""
        with self.telling():
            yield
        # After this last round, no rank would hear of a Ctrl-C.
        with self.telling(RoundFailed):
            self.starts(0)

    @contextmanager
    def telling(self, kind: type[BaseException] = BaseException) -> Iterator[None]:
        """Tell the others of such an exception, and raise theirs in the place of `RoundFailed`."""
        try:
            yield
        except kind as error:
            first = self.fail(error)
            if isinstance(error, RoundFailed):
                raise first.error() from RankError(first.trace)
            raise


def _layout(starts: Sequence[int]) -> tuple[list[int], list[int]]:
    return [int(end - start) for start, end in pairwise(starts)], list(map(int, starts[:-1]))


def _datatype(array: Array, types: ExitStack) -> Any:
    """Its elements in C's order. With a count for each axis, a message may pass 2**31 bytes."""
    from mpi4py import MPI

    kind = MPI.BYTE
    for length, stride in zip(
        (array.itemsize, *array.shape[::-1]), (1, *array.strides[::-1]), strict=True
    ):
        is_dense = stride == kind.size == kind.extent
        kind = (
            kind.Create_contiguous(length) if is_dense else kind.Create_hvector(length, 1, stride)
        )
        types.callback(kind.Free)
    return kind


def _committed(kind: Any, types: ExitStack) -> Any:
    types.callback(kind.Free)
    return kind.Commit()


ALONE = Ranks()

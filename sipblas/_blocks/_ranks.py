"""The processes that share a call: they agree on their arguments, and fail together."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from sipblas._call._dtypes import Array

_RELAYED = (TypeError, ValueError, MemoryError, KeyboardInterrupt)


class Ranks:
    """Without a communicator, this process is the only one."""

    def __init__(self, comm: Any = None) -> None:
        if comm is not None and (not hasattr(comm, "Allgatherv") or not comm or comm.Is_inter()):
            raise TypeError(f"comm must be an mpi4py intracommunicator, got {comm!r}")
        self._comm, self.rank = comm, 0 if comm is None else comm.Get_rank()

    def exchange(self, value: Any) -> list[Any]:
        """Return every rank's value."""
        return [value] if self._comm is None else list(self._comm.allgather(value))

    @contextmanager
    def together(self) -> Iterator[None]:
        """An exception on any rank is raised on all, so that none waits for it later."""
        try:
            yield
        except BaseException as error:
            kind = next((kind for kind in _RELAYED if isinstance(error, kind)), RuntimeError)
            self.exchange(kind(f"rank {self.rank} failed: {type(error).__name__}: {error}"))
            raise
        for failure in self.exchange(None):
            if failure is not None:
                raise failure

    def agree(self, describe: Callable[[], dict[str, Any]]) -> None:
        """Check that all ranks describe the same."""
        if self._comm is None:
            return
        with self.together():
            own = describe()
        first, *others = self.exchange(own)
        for rank, other in enumerate(others, start=1):
            for what, value in other.items():
                if value != first[what]:
                    raise ValueError(
                        f"{what} must be the same on every rank, "
                        f"got {first[what]} on rank 0 and {value} on rank {rank}"
                    )

    def gather(self, projection: Array, starts: Array) -> None:
        """Fill in the residues of the other ranks. Rank r has starts[r] to starts[r + 1]."""
        if self._comm is None or projection.size == 0:
            return
        from mpi4py import MPI

        n_res, c_i, n_seq = projection.shape
        pitch = projection.strides[0] // c_i
        # Counting in rows keeps the counts within 32 bits, and lets tiers pad rows differently.
        with ExitStack() as types:
            values = MPI.BYTE.Create_contiguous(n_seq * projection.itemsize)
            types.callback(values.Free)
            row = values.Create_resized(0, pitch).Commit()
            types.callback(row.Free)
            memory = MPI.buffer.fromaddress(projection.ctypes.data, n_res * c_i * pitch)
            layout = (np.diff(starts) * c_i).tolist(), (starts[:-1] * c_i).tolist()
            self._comm.Allgatherv(MPI.IN_PLACE, [memory, layout, row])


ALONE = Ranks()

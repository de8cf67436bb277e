"""Runs the program on rank 0 alone, while the other ranks serve its stacks."""

import atexit
import os
import signal
from collections.abc import Callable

from sipblas._blocks.sharded._session import distributed

# A launcher says in one of these how many ranks it has started.
_SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"
# If MKL finds one of these, it gives PyTorch one thread.
_SEEN_BY_MKL = "MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "I_MPI_PIN_MAPPING"


def on_rank_0(program: Callable[[], None]) -> None:
    try:
        import mpi4py

        # A child that the program forks would hang if it ended MPI too.
        mpi4py.rc.finalize, process = False, os.getpid()
        from mpi4py.MPI import COMM_WORLD, Finalize
    except (ImportError, RuntimeError) as error:
        raise SystemExit(f"sipblas: --mpi needs mpi4py and an MPI library: {error}") from None
    atexit.register(lambda: Finalize() if os.getpid() == process else None)
    if COMM_WORLD.size == 1 and any(os.environ.get(name, "1") != "1" for name in _SIZES):
        raise SystemExit(
            "sipblas: each rank would run the whole program, "
            "as this mpiexec is not that of the MPI library that mpi4py has loaded"
        )
    for name in _SEEN_BY_MKL:
        os.environ.pop(name, None)
    is_first = COMM_WORLD.rank == 0
    try:
        with distributed():
            if is_first:
                program()
    except BaseException as error:
        if is_first:
            raise
        raise SystemExit(_status(error)) from None


def _status(error: BaseException) -> int:
    """That of rank 0, which alone prints why."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return error.code or 0
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1

"""Runs the program on rank 0 alone, while the other ranks serve its stacks."""

import atexit
import os
import signal
import sys
from collections.abc import Callable

from sipblas._blocks.sharded._session import distributed

# A launcher says in one of these how many ranks it has started.
_SIZES = "PMI_SIZE", "OMPI_COMM_WORLD_SIZE"
# The program is one process, so it sees none of the launcher's variables. MKL would give PyTorch
# one thread, and a child that starts MPI would try to join these ranks.
_HIDDEN = "PMI_", "PMIX_", "OMPI_", "MPI_LOCAL", "I_MPI_PIN_MAPPING"


def on_rank_0(program: Callable[[], None]) -> None:
    try:
        import mpi4py

        # A child that the program forks would hang if it ended MPI too.
        mpi4py.rc.finalize, process = False, os.getpid()
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise SystemExit(f"sipblas: --mpi needs mpi4py and an MPI library: {error}") from None
    atexit.register(lambda: MPI.Finalize() if os.getpid() == process else None)
    world, endings = MPI.COMM_WORLD, []
    if world.size == 1 and any(os.environ.get(name, "1") != "1" for name in _SIZES):
        raise SystemExit(
            "sipblas: each rank would run the whole program, "
            "as this mpiexec is not that of the MPI library that mpi4py has loaded"
        )
    for name in [name for name in os.environ if name.startswith(_HIDDEN)]:
        del os.environ[name]
    # Lightning looks here by itself, and would wait for ranks that never run the program.
    vars(MPI)["COMM_WORLD"] = MPI.COMM_SELF
    try:
        with distributed(world) as leads:
            try:
                if leads:
                    program()
            except BaseException as error:
                # The other ranks could not unpickle the program's own classes.
                endings.append(error)
                raise SystemExit(_status(error)) from None
    except SystemExit:
        if not endings:
            raise
    if not endings:
        return
    [ending] = endings
    if isinstance(ending, SystemExit):
        raise ending
    # After a Ctrl-C, Python would end itself by the signal, which mpiexec takes for a crash.
    sys.excepthook(type(ending), ending, ending.__traceback__)
    raise SystemExit(_status(ending))


def _status(error: BaseException) -> int:
    """That of rank 0, which alone prints why."""
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return int(error.code or 0)
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1

"""Starts the ranks' service, lends it to one stack at a time, and ends it."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from signal import SIGINT, signal
from typing import Any

from sipblas._blocks._block import COLUMNS, Block
from sipblas._blocks._ranks import Failure, RankError, Ranks
from sipblas._blocks._workspace import shared_workspace
from sipblas._blocks.sharded._leader import Leader
from sipblas._blocks.sharded._server import Server
from sipblas._call._dtypes import Shape
from sipblas._machine._threads import default_threads

# On a Zen 3, two ranks had 83% of the speed of two threads at so many residues, and 70% at half.
LEAST_RESIDUES = 64

_leader: Leader | None = None
# JAX calls stacks from its own threads.
_turn = threading.Lock()


@contextmanager
def distributed(comm: Any = None) -> Iterator[bool]:
    """Shard the accelerated stacks of a program over MPI ranks.

    Every rank enters it. Rank 0 gets True at once, and runs the model. The others serve until
    rank 0 leaves, and then get False. If an exception takes rank 0 out, they raise it too.

    Parameters
    ----------
    comm : mpi4py.MPI.Intracomm, optional
        By default, the world. Nothing else may use it meanwhile.

    Examples
    --------
    >>> with sipblas.trunk.distributed() as leads:  # doctest: +SKIP
    ...     if leads:
    ...         sipblas.trunk.accelerate(load_model())(features)
    """
    global _leader
    if _leader is not None:
        yield True
        return
    if comm is None:
        from mpi4py.MPI import COMM_WORLD as comm
    ranks, last = Ranks(comm), None
    with ExitStack() as ending:
        with _deaf_to_ctrl_c():
            workers = ranks.share_of_cores()
            # Under MPI, PyTorch's MKL lowers OpenMP's limit to 1, so only the user's own counts.
            if os.environ.get("OMP_NUM_THREADS"):
                workers = min(workers, default_threads())
            if ranks.rank:
                while not (last := _serve(ranks, workers)).is_last:
                    pass
            elif ranks.size > 1:
                ending.push(partial(_end, comm, os.getpid()))
                _leader = Leader(ranks, workers)
        if last and (error := last.error()) is not None:
            raise error from RankError(last.trace)
        yield ranks.rank == 0


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """mpiexec passes it to all ranks, and only the program on rank 0 knows what it should do."""
    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            restoring.callback(signal, SIGINT, signal(SIGINT, lambda *_: None))
        yield


def _end(comm: Any, process: int, _: Any, error: BaseException | None, __: Any) -> None:
    """The end is sent as a failure, since that reaches the other ranks whatever they are doing."""
    global _leader
    if os.getpid() == process:
        with _deaf_to_ctrl_c(), _turn:
            _leader = None
            Ranks(comm).fail(error, is_last=True)


def _serve(ranks: Ranks, workers: int) -> Failure:
    """Take commands until any rank fails. All that this one holds is then forgotten."""
    server = Server(ranks, workers)
    try:
        while True:
            with shared_workspace():
                name = ""
                while name != "end":
                    name, arguments, *spent = ranks.exchange(None)[0]
                    server.drop(*spent)
                    getattr(server, name)(*arguments)
    except BaseException as error:
        return ranks.fail(error)


@contextmanager
def leader_for(calls: Iterable[tuple[Block, Shape]]) -> Iterator[Leader | None]:
    """The leader for a stack of blocks with inputs of those shapes, or None to run it here."""
    if _leader is not None and any(
        block._PAYS_FOR_SHARDS and shape[COLUMNS] >= LEAST_RESIDUES for block, shape in calls
    ):
        with _turn:
            if _leader is not None:
                with _leader.stack():
                    yield _leader
                return
    yield None


def _forget() -> None:
    """A forked child must not use its parent's connections."""
    global _leader, _turn
    _leader, _turn = None, threading.Lock()


os.register_at_fork(after_in_child=_forget)

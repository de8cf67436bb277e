"""A Pairformer stack on real MPI ranks of this machine. `mpiexec` runs this module on each."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np

import sipblas
from benchmarks.markdown import duration, heading, row
from benchmarks.resident import peak_mib
from benchmarks.timing import CORES, race, timed_round

RESIDUES, LEAST_SHARE = 384, 0.8
# Each size has so many layers.
SIZES = {32: 16, 64: 16, 128: 8, RESIDUES: 3}
SPEED_COLUMNS = {"case": 28, "one process": 11, "two ranks": 9, "share": 5, "target": 10}
MEMORY_COLUMNS = {"case": 28, "MiB": 5, "pair tensors": 12, "target": 11}


def stack(n: int, layers: int) -> Callable[[], Any]:
    import torch

    from benchmarks.stacks import pairformer
    from tools.programs.weights import randomized

    torch.set_grad_enabled(False)
    torch.set_num_threads(len(CORES))
    module, arguments, _ = pairformer(n, layers)
    return partial(sipblas.trunk.accelerate(randomized(module)), *arguments)


def with_least(residues: int, call: Callable[[], Any]) -> Any:
    with patch("sipblas._blocks.sharded._session.LEAST_RESIDUES", residues):
        return call()


def speed(comm: Any) -> Any:
    """While rank 0 runs the stack alone on all cores, the other rank sleeps."""
    found = {}
    with sipblas.trunk.distributed() as leads:
        for n, layers in SIZES.items() if leads else ():
            call = stack(n, layers)
            calls = {
                name: partial(with_least, n + (name == "one"), call) for name in ("one", "two")
            }
            right, ours = (each()[1] for each in calls.values())
            if not (ours - right).norm() <= 1e-5 * right.norm():
                raise ValueError(f"two ranks give other values at {n} residues")
            found[n] = race({name: partial(timed_round, each) for name, each in calls.items()})
    return found


def memory(comm: Any) -> Any:
    """The largest growth of a serving rank, and the MiB of the weights."""
    weights = []

    def run() -> None:
        with sipblas.trunk.distributed() as leads:
            if leads:
                (call := stack(RESIDUES, 2))()
                weights.append(sum(each.nbytes for each in call.func.parameters()) / 2**20)

    return max(comm.allgather(peak_mib(run))[1:]), *weights


def link(comm: Any) -> Any:
    """The seconds of a round, and the bytes that a rank receives each second in a gather."""
    from sipblas._blocks._ranks import Ranks

    ranks, lines = Ranks(comm), np.ones((comm.size * 192, 384 * 128), np.float32)
    starts = ranks.starts(192)

    def seconds(call: Callable[[], Any], repeats: int) -> float:
        start = perf_counter()
        for _ in range(repeats):
            call()
        return (perf_counter() - start) / repeats

    meeting = min(seconds(partial(ranks.starts, 0), 200) for _ in range(5))
    gathering = min(seconds(partial(ranks.gather, lines, starts), 3) for _ in range(5))
    return meeting, lines[192:].nbytes / gathering


@cache
def on_ranks(count: int, function: str) -> Any:
    # Memory is measured with the usual allocator.
    usual = {k: v for k, v in os.environ.items() if function != "memory" or "MALLOC_" not in k}
    command = [
        "mpiexec",
        "-n",
        str(count),
        sys.executable,
        "-m",
        "mpi4py",
        "-m",
        __name__,
        function,
    ]
    return json.loads(subprocess.check_output(command, env=usual))


def speed_report() -> Iterator[str]:
    yield "\nA Pairformer stack on two MPI ranks that divide the cores, beside one process.\n"
    yield heading(SPEED_COLUMNS)
    for n, times in on_ranks(2, "speed").items():
        share = times["one"] / times["two"]
        target = f"{LEAST_SHARE:.0%}{' missed' * (share < LEAST_SHARE)}" * (int(n) == RESIDUES)
        name = f"{SIZES[int(n)]} layers, {n} residues"
        yield row(SPEED_COLUMNS, name, *map(duration, times.values()), f"{share:.0%}", target)


def memory_report() -> Iterator[str]:
    pair = RESIDUES**2 * 128 * 4 / 2**20
    yield (
        f"\nThe peak memory of a serving rank at {RESIDUES} residues. The column of pair tensors "
        "leaves out the weights, and the one tensor that a gather fills.\n"
    )
    yield heading(MEMORY_COLUMNS)
    for count in (2, 4, 8):
        mib, weights = on_ranks(count, "memory")
        tensors = (mib - weights) / pair - 1
        target = f"{6 / count:.2f}{' missed' * (tensors > 6 / count)}"
        yield row(
            MEMORY_COLUMNS, f"2 layers, {count} ranks", f"{mib:.0f}", f"{tensors:.2f}", target
        )


if __name__ == "__main__":
    from mpi4py.MPI import COMM_WORLD

    result = globals()[sys.argv[1]](COMM_WORLD)
    if COMM_WORLD.rank == 0:
        print(json.dumps(result))

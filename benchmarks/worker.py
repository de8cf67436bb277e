"""Runs in a process of its own, and times sipblas's side of a row for one build.

Nothing that imports sipblas may be imported until `load` has chosen the build.
"""

import resource
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.timing import Call, timed_round, wait_for_idle_threads

# A build with a cliff must neither stall the run nor exhaust the machine.
SECONDS_PER_STEP = 20
BYTES_PER_ROW = 4 * 2**30

# The call that is being timed.
prepared: list[Call] = []


def limit_memory() -> None:
    """On top of what the libraries have reserved, which grows with the number of cores."""
    reserved = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_DATA, (reserved + BYTES_PER_ROW, hard))


def load(checkout: Path) -> str:
    """Imports the checkout's sipblas, and describes it."""
    # For this import alone: the rows and the examples must be the same for both builds.
    sys.path.insert(0, str(checkout))
    import sipblas

    sys.path.remove(str(checkout))
    if Path(sipblas.__file__).parents[1] != checkout:
        raise ImportError(f"sipblas came from {sipblas.__file__}")
    # Imported here, so that the time this takes is not the first row's.
    import benchmarks.catalogue  # noqa: F401

    limit_memory()
    config = sipblas.show_config("dicts")
    return f"{checkout}, tier {config['tier']}, {config['threads']} threads"


@contextmanager
def step() -> Iterator[None]:
    # With no handler the alarm ends the process, even in the middle of a kernel.
    signal.alarm(SECONDS_PER_STEP)
    try:
        yield
    finally:
        signal.alarm(0)
        # The other process cannot see this one's threads.
        wait_for_idle_threads()


def prepare(name: str) -> None:
    from benchmarks import catalogue, checks

    prepared.clear()
    with step():
        contest = catalogue.CASES[name].contest()
        checks.check(contest, {})
        prepared.append(contest.ours)


def one_round(turn: int) -> float:
    with step():
        return timed_round(prepared[0], turn)

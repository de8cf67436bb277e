"""Rounds of timing, the same for every contender."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

Call = Callable[[], Any]

ROUNDS = 5
SECONDS_PER_ROUND = 0.03
# Under OMP_WAIT_POLICY=active, idle threads never sleep.
LONGEST_PAUSE = 0.3
CORES = sorted(os.sched_getaffinity(0))


def others_are_running() -> bool:
    for task in Path("/proc/self/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # the thread has ended
            state = (task / "stat").read_text().rpartition(")")[2].split()[0]
            if state == "R" and int(task.name) != threading.get_native_id():
                return True
    return False


def wait_for_idle_threads() -> None:
    """A pool's threads spin after their work, and would take cores from the next contender."""
    deadline = time.perf_counter() + LONGEST_PAUSE
    while others_are_running() and time.perf_counter() < deadline:
        time.sleep(0.002)


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Keeps the calling thread on one core."""
    os.sched_setaffinity(0, [core])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def timed_round(call: Call, turn: int = 0) -> float:
    """The shortest time of one call, taken over batches that are long enough to measure."""
    wait_for_idle_threads()
    # Shared cores differ in speed, so in each turn every contender starts on the same one.
    with pinned(CORES[turn % len(CORES)]):
        pass
    best, repeats, deadline = float("inf"), 1, time.perf_counter() + SECONDS_PER_ROUND
    while True:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        end = time.perf_counter()
        best = min(best, (end - start) / repeats)
        if end > deadline:
            return best
        repeats *= 2 if end - start < 2e-4 else 1


def race(rounds: dict[str, Callable[[int], float]]) -> dict[str, float]:
    """Each contender's best round. They alternate, so that a noisy spell hits them all."""
    turns = [{name: play(turn) for name, play in rounds.items()} for turn in range(ROUNDS)]
    return {name: min(times[name] for times in turns) for name in rounds}

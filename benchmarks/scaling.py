"""Rows that race all threads against one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import Any

from benchmarks.harness import THREADS, Case, Contest
from benchmarks.timing import CORES, pinned


def against_one_thread(build: Callable[[], Contest]) -> Contest:
    """Both sides make the same call on the same arrays, so `ours` must take `workers=`."""
    contest, cores = build(), cycle(CORES)

    def alone() -> Any:
        # Shared cores differ in speed. Left on a slow one, a thread would flatter the speed-up.
        with pinned(next(cores)):
            return contest.ours(workers=1)

    return replace(contest, peers=lambda: {"1 thread": alone})


def case(name: str, build: Callable[[], Contest]) -> Case:
    return Case(f"{name}, all threads", 1.8, partial(against_one_thread, build), most=THREADS)

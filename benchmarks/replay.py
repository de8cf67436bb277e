"""The speed-up that a call could reach on many cores, from the times of its real tasks on one.

It knows nothing of memory or of shared caches, so it is a bound.
"""

import heapq
import time
from dataclasses import dataclass

import numpy as np

from benchmarks.timing import Call
from sipblas._machine import _threads

# Starting and joining a team takes about so many seconds for each doubling of its size.
SECONDS_PER_DOUBLING = 0.6e-6
RECORDINGS = 3


@dataclass
class Loop:
    threads: int
    is_dealt: bool
    tasks: np.ndarray

    def seconds(self) -> float:
        """Each thread runs its own range, and then the others' tasks, nearest first."""
        parts = 1 if self.is_dealt else self.threads
        edges = [len(self.tasks) * part // parts for part in range(parts + 1)]
        waiting = {part: edges[part] for part in range(parts)}
        free = [(0.0, thread, thread % parts) for thread in range(self.threads)]
        while waiting:
            now, thread, part = free[0]
            if part not in waiting:
                part = min(waiting, key=lambda other: abs(other - thread))
            heapq.heapreplace(free, (now + self.tasks[waiting[part]], thread, part))
            waiting[part] += 1
            if waiting[part] == edges[part + 1]:
                del waiting[part]
        return max(free)[0]


@dataclass
class Recording:
    cores: int
    outside: float
    loops: list[Loop]

    def cpu_seconds(self) -> float:
        return self.outside + sum(loop.tasks.sum() for loop in self.loops)

    def serial_seconds(self) -> float:
        return self.outside + sum(loop.tasks.sum() for loop in self.loops if loop.threads == 1)

    def seconds(self) -> float:
        starts = sum(loop.threads > 1 for loop in self.loops) * np.log2(self.cores)
        return self.outside + starts * SECONDS_PER_DOUBLING + sum(map(Loop.seconds, self.loops))


def record(call: Call, cores: int) -> Recording:
    """Each task gets its shortest time of several, so that no interruption counts as work."""
    _threads.record_loops(call, cores)
    outside, takes = [], []
    for _ in range(RECORDINGS):
        start = time.perf_counter()
        takes.append(_threads.record_loops(call, cores))
        outside.append(time.perf_counter() - start - sum(whole for *_, whole in takes[-1]))
    loops = [
        Loop(*same[0][:2], np.min([tasks for _, _, tasks, _ in same], 0))
        for same in zip(*takes, strict=True)
    ]
    return Recording(cores, min(outside), loops)

"""Times sipblas beside its peers, and beside what the machine could do."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import wraps
from typing import Any

import numpy as np
import torch

import sipblas
from sipblas._machine import _tiers

Call = Callable[[], Any]

THREADS = sipblas.show_config("dicts")["threads"]
# Longer than the idle threads of OpenBLAS and OpenMP spin.
PAUSE = 0.12
ROUNDS = 3
SECONDS_PER_ROUND = 0.06
# A race that noise could decide gets as many rounds again, each this many times as long.
CLOSE, LONGER = 1.3, 5


@dataclass
class Contest:
    ours: Call
    # A peer with several forms lists each, as "name: form".
    peers: dict[str, Call]
    # The relative L2 error of our result against double precision.
    error: Callable[[Any], float]
    tolerance: float
    flops: float = 0
    traffic: int = 0
    bfloat16: bool = False


@dataclass
class Case:
    name: str
    target: float | None
    build: Callable[[], Contest]
    # The share of the machine's limit that meets the target as well.
    share: float | None = None
    # The share that is wanted besides.
    least_share: float = 0

    def verdict(self, ratio: float, share: float) -> str:
        goals = [(f"{self.target:.2g}x", ratio >= self.target)] if self.target else []
        goals += [(f"{self.share:.0%}", share >= self.share)] if self.share else []
        missed = (goals and not any(met for _, met in goals)) or share < self.least_share
        besides = f" and {self.least_share:.0%}" if self.least_share else ""
        return " or ".join(goal for goal, _ in goals) + besides + " missed" * bool(missed)


def timed_round(call: Call, seconds: float = SECONDS_PER_ROUND) -> float:
    """The shortest time of one call, taken over batches that are long enough to measure."""
    time.sleep(PAUSE)
    best, repeats, deadline = float("inf"), 1, time.perf_counter() + seconds
    while True:
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        end = time.perf_counter()
        best = min(best, (end - start) / repeats)
        if end > deadline:
            return best
        repeats *= 2 if end - start < 2e-4 else 1


def race(calls: dict[str, Call], target: float) -> dict[str, float]:
    """Each call's best time. Rounds alternate, so that a noisy spell hits every contender."""
    best = {name: timed_round(call) for name, call in calls.items()}
    for done in range(1, ROUNDS):
        runner_up = sorted(best.values())[:2][-1]
        for name, call in calls.items():
            # After a warm round, a contender this far behind cannot change the ratio.
            if done == 1 or best[name] < 2 * runner_up:
                best[name] = min(best[name], timed_round(call))
    rival = min(best.keys() - {"sipblas"}, key=best.__getitem__)
    if best[rival] < CLOSE * target * best["sipblas"]:
        for name in ["sipblas", rival] * ROUNDS:
            seconds = LONGER * max(SECONDS_PER_ROUND, best[name] / 2)
            best[name] = min(best[name], timed_round(calls[name], seconds))
    return best


def best_so_far(measure: Callable[[Any, int], float]) -> Callable[[Any], float]:
    """A limit that was measured once, in a noisy spell, would flatter every later row."""
    best: dict[Any, float] = {}

    @wraps(measure)
    def measure_again(key: Any) -> float:
        best[key] = max(best.get(key, 0), measure(key, 1 if key in best else 3 * ROUNDS))
        return best[key]

    return measure_again


@best_so_far
def peak_flops(bfloat16: bool, rounds: int) -> float:
    with ThreadPoolExecutor(THREADS) as pool:

        def spin() -> float:
            return sum(pool.map(_tiers.spin, [2_000_000] * THREADS, [bfloat16] * THREADS))

        return spin() / min(timed_round(spin) for _ in range(rounds))


@best_so_far
def bandwidth(log2_bytes: int, rounds: int) -> float:
    """Bytes a second that a float32 addition streams, over a working set of this size."""
    x, y, out = (torch.from_numpy(np.ones(2**log2_bytes // 12, np.float32)) for _ in range(3))
    seconds = min(timed_round(lambda: torch.add(x, y, out=out)) for _ in range(rounds))
    return 2**log2_bytes / seconds


def limit(contest: Contest) -> tuple[float, str]:
    """The least time that arithmetic or memory allows, and which of them sets it."""
    limits = [(contest.flops and contest.flops / peak_flops(contest.bfloat16), "peak")]
    if contest.traffic > 2**16:
        size = min(round(np.log2(contest.traffic)), 29)
        limits.append((contest.traffic / bandwidth(size), "memory"))
    return max(limits)

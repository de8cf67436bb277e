"""What a row of the benchmark is made of."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import sipblas
from benchmarks.data import reseed
from benchmarks.timing import Call

Peers = dict[str, Call]

CONFIG = sipblas.show_config("dicts")
THREADS = CONFIG["threads"]


@dataclass
class Contest:
    """Every contender returns its result, even if it has written that to `out`."""

    ours: Call
    # Built only on demand. A peer with several forms lists each, as "name: form".
    peers: Callable[[], Peers]
    # The relative L2 error of a result against double precision.
    error: Callable[..., float]
    tolerance: float
    flops: float = 0
    traffic: int = 0
    bfloat16: bool = False
    # False where the peers are spared the half types, and keep complex64.
    same_types: bool = True
    # Puts back the operand that an in-place operator changes.
    restore: Callable[[], Any] | None = None


class Target(NamedTuple):
    ratio: float | None
    # The share of the machine's limit that meets the target as well.
    share: float | None = None
    # The share that is wanted besides.
    least_share: float = 0

    def verdict(self, ratio: float, share: float) -> str:
        goals = [(f"{self.ratio:.3g}x", ratio >= self.ratio)] if self.ratio else []
        goals += [(f"{self.share:.0%}", share >= self.share)] if self.share else []
        either = " or ".join(goal for goal, _ in goals)
        wanted = " and ".join(
            filter(None, [either, self.least_share and f"{self.least_share:.0%}"])
        )
        if math.isnan(ratio) or (math.isnan(share) and (self.share or self.least_share)):
            return f"{wanted} unknown"
        missed = (goals and not any(met for _, met in goals)) or share < self.least_share
        return wanted + " missed" * bool(missed)


@dataclass
class Case:
    name: str
    target: float | None
    build: Callable[[], Contest]
    # These two are as in `Target`.
    share: float | None = None
    least_share: float = 0
    # A ratio above this is physically impossible.
    most: float = math.inf

    def contest(self) -> Contest:
        """The inputs are the same whichever rows ran before, and in every process."""
        reseed()
        return self.build()

    def verdict(self, ratio: float, share: float) -> str:
        return Target(self.target, self.share, self.least_share).verdict(ratio, share)

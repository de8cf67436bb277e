"""A model of a Pairformer layer on many ranks, from rank 0's replayed tasks and its messages."""

import math
import pickle
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks import ranks as real
from benchmarks.markdown import duration, heading, row
from benchmarks.timing import timed_round
from sipblas import trunk

# A rank has the cores of one NUMA node, and the network moves so many bytes each second.
CORES, NETWORK = 32, 100e9 / 8
COLUMNS = {"residues": 8, "ranks": 5, "gathers": 7, "all-to-alls": 11, "rounds": 6, "MiB in": 6}
COLUMNS |= {"own work": 8, "shared memory": 13, "100 Gbit/s": 10}


class Counting:
    """It stands in for `Ranks` on rank 0, which has the most work. It moves only its own part."""

    def __init__(self, size: int, n: int) -> None:
        self.rank, self.size, self.counts = 0, size, Counter[str]()
        self._starts = np.cumsum([0, *map(len, np.array_split(range(n), size))]).tolist()

    def starts(self, length: int) -> list[int]:
        self.counts.update(rounds=1)
        return self._starts

    def exchange(self, value: Any) -> list[Any]:
        self.counts.update(rounds=3, bytes=len(pickle.dumps(value)))
        return [value]

    def gather(self, lines: np.ndarray, starts: Sequence[int]) -> None:
        self.counts.update(rounds=2, gathers=1, bytes=lines[starts[1] :].nbytes)

    def all_to_all(self, sent: Sequence[np.ndarray], received: Sequence[np.ndarray]) -> None:
        received[0][...] = sent[0]
        self.counts.update(rounds=2, exchanges=1, bytes=sum(each.nbytes for each in received[1:]))


def layer(n: int, leader: Any) -> Any:
    """A call of Boltz-2's seven blocks, whose pair tensor stays on the ranks."""
    module, (s, z, mask, pair_mask) = (call := real.stack(n, 1)).func, call.args
    s, z, mask, pair_mask = (t.numpy() for t in (s, z, mask, pair_mask))
    steps = [
        (cls.from_torch(module.state_dict(), f"layers.0.{path}", **options), operands, target)
        for cls, path, options, operands, target in [
            (
                trunk.TriangleMultiplication,
                "tri_mul_out",
                {"direction": "outgoing"},
                [z, pair_mask],
                z,
            ),
            (
                trunk.TriangleMultiplication,
                "tri_mul_in",
                {"direction": "incoming"},
                [z, pair_mask],
                z,
            ),
            (trunk.TriangleAttention, "tri_att_start", {"node": "starting"}, [z, pair_mask], z),
            (trunk.TriangleAttention, "tri_att_end", {"node": "ending"}, [z, pair_mask], z),
            (trunk.Transition, "transition_z", {}, [z, None], z),
            (trunk.PairBiasAttention, "attention", {}, [s, mask, z], s),
            (trunk.Transition, "transition_s", {}, [s, None], s),
        ]
    ]

    def run() -> None:
        for block, operands, target in steps:
            leader.add(block, lambda: None, operands, target, z.dtype)

    return run


def modelled(n: int, size: int) -> tuple[float, Counter[str]]:
    from benchmarks.replay import record
    from sipblas._blocks._workspace import shared_workspace
    from sipblas._blocks.sharded._leader import Leader

    run = layer(n, Leader(ranks := Counting(size, n), CORES))
    with shared_workspace():
        seconds = record(run, CORES).seconds()
        ranks.counts.clear()
        run()
    return seconds, ranks.counts


def report() -> Iterator[str]:
    latency, shared = real.on_ranks(2, "link")
    # At so few residues, a stack's time is that of its Python.
    (tiny := real.stack(4, 8))()
    flat = timed_round(tiny) / 8
    yield (
        f"\n[A model](mpi.md#what-to-expect) of one Pairformer layer on ranks of {CORES} cores, "
        f"with the speed-up over one rank. "
        f"Measured for it: {duration(flat)} of Python in a layer, "
        f"{duration(latency)} for a round of two ranks, and {shared / 1e9:.1f} GB/s between them.\n"
    )
    yield heading(COLUMNS)
    for n in (384, 768):
        alone = flat + modelled(n, 1)[0]
        yield row(COLUMNS, str(n), "1", "", "", "", "", duration(alone))
        for size in (4, 16):
            seconds, counts = modelled(n, size)
            fixed = flat + seconds + counts["rounds"] * latency * math.log2(size)
            gains = [
                f"{alone / (fixed + counts['bytes'] / rate):.1f}x" for rate in (shared, NETWORK)
            ]
            numbers = n, size, *map(counts.get, ["gathers", "exchanges", "rounds"])
            mib = f"{counts['bytes'] / 2**20:.0f}"
            yield row(COLUMNS, *map(str, numbers), mib, duration(flat + seconds), *gains)

"""Checks and times sipblas beside its peers, and prints a Markdown table."""

import argparse
import re
import statistics
import subprocess
import tracemalloc
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

import sipblas
from benchmarks import as_found, elementwise, layer, memory, opm, products, solvers, streams
from benchmarks.harness import THREADS, Case, bandwidth, limit, peak_flops, race

COLUMNS = {"case": 46, "sipblas": 9, "peers": 36, "ratio": 7, "target": 18, "limit": 14, "MiB": 6}


def duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def row(*cells: str) -> str:
    padded = (cell.ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True))
    return f"| {' | '.join(padded)} |"


def run(case: Case) -> tuple[float, str]:
    """The ratio to the fastest peer, and the row of the table."""
    contest = case.build()
    error = contest.error(contest.ours())
    if not error <= contest.tolerance:
        raise SystemExit(f"{case.name}: the error is {error:.2g}, above {contest.tolerance}")
    tracemalloc.start()
    contest.ours()
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    times = race({"sipblas": contest.ours, **contest.peers}, case.target or 1)
    ours = times.pop("sipblas")
    # Slowest first, so that each peer ends up with its best form.
    peers = {form.partition(":")[0]: times[form] for form in sorted(times, key=times.get)[::-1]}
    ratio = min(peers.values()) / ours
    least, bound = limit(contest)
    return ratio, row(
        case.name,
        duration(ours),
        ", ".join(f"{name} {duration(seconds)}" for name, seconds in sorted(peers.items())),
        f"{ratio:.2f}x",
        case.verdict(ratio, least / ours),
        f"{least / ours:.0%} of {bound}" if least else "",
        f"{allocated / 2**20:.1f}",
    )


def report(pattern: str) -> Iterator[str]:
    cpu = re.search(r"Model name: *(.*)|$", subprocess.check_output("lscpu", text=True))[1]
    yield (
        f"{cpu}, tier {sipblas.show_config('dicts')['tier']}, {THREADS} threads; "
        f"NumPy {np.__version__}, PyTorch {torch.__version__}.\n"
        f"Peak {peak_flops(False) / 1e9:.0f} GFLOP/s in float32 and {peak_flops(True) / 1e9:.0f} "
        f"for bfloat16; memory streams {bandwidth(29) / 1e9:.1f} GB/s.\n"
    )
    yield row(*COLUMNS)
    yield row(*("-" * width for width in COLUMNS.values()))
    sweep = []
    for module in (elementwise, streams, products, solvers, as_found, opm, layer):
        for case in module.cases():
            if re.search(pattern, case.name):
                ratio, line = run(case)
                sweep += [ratio] * case.name.startswith("sweep")
                yield line
    if sweep:
        yield f"\nGeometric mean of the sweep: {statistics.geometric_mean(sweep):.2f}x (target 3x)."
    if re.search(pattern, "peak memory"):
        yield from memory.report()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases that match it")
    parser.add_argument("--save", type=Path, help="write the report to this file too")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "ComplexHalf support")
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    lines = []
    for line in report(arguments.pattern):
        print(line, flush=True)
        lines.append(f"{line}\n")
    if arguments.save:
        arguments.save.write_text("".join(lines))


if __name__ == "__main__":
    main()

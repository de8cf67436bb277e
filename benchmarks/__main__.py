"""Checks and times sipblas beside its peers, and prints a Markdown table."""

import argparse
import re
import statistics
import subprocess
import tracemalloc
import warnings

import numpy as np
import torch

import sipblas
from benchmarks import elementwise, layer, memory, opm, products, solvers, streams
from benchmarks.harness import THREADS, Case, bandwidth, limit, peak_flops, race

COLUMNS = {"case": 46, "sipblas": 9, "peers": 36, "ratio": 7, "target": 18, "limit": 14, "MiB": 6}


def duration(seconds: float) -> str:
    unit, factor = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("us", 1e6)
    return f"{seconds * factor:.3g} {unit}"


def print_row(*cells: str) -> None:
    padded = (cell.ljust(width) for cell, width in zip(cells, COLUMNS.values(), strict=True))
    print(f"| {' | '.join(padded)} |", flush=True)


def run(case: Case) -> float:
    contest = case.build()
    error = contest.error(contest.ours())
    if not error <= contest.tolerance:
        raise SystemExit(f"{case.name}: the error is {error:.2g}, above {contest.tolerance}")
    tracemalloc.start()
    contest.ours()
    allocated = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    times = race({"sipblas": contest.ours, **contest.peers})
    ours = times.pop("sipblas")
    # Slowest first, so that each peer ends up with its best form.
    peers = {form.partition(":")[0]: times[form] for form in sorted(times, key=times.get)[::-1]}
    ratio = min(peers.values()) / ours
    least, bound = limit(contest)
    print_row(
        case.name,
        duration(ours),
        ", ".join(f"{name} {duration(seconds)}" for name, seconds in sorted(peers.items())),
        f"{ratio:.2f}x",
        case.verdict(ratio, least / ours),
        f"{least / ours:.0%} of {bound}" if least else "",
        f"{allocated / 2**20:.1f}",
    )
    return ratio


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the cases that match it")
    pattern = parser.parse_args().pattern
    warnings.filterwarnings("ignore", "ComplexHalf support")
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)

    cpu = re.search(r"Model name: *(.*)|$", subprocess.check_output("lscpu", text=True))[1]
    print(
        f"{cpu}, tier {sipblas.show_config('dicts')['tier']}, {THREADS} threads; "
        f"NumPy {np.__version__}, PyTorch {torch.__version__}.\n"
        f"Peak {peak_flops(False) / 1e9:.0f} GFLOP/s in float32 and {peak_flops(True) / 1e9:.0f} "
        f"for bfloat16; memory streams {bandwidth(29) / 1e9:.1f} GB/s.\n"
    )
    print_row(*COLUMNS)
    print_row(*("-" * width for width in COLUMNS.values()))
    modules = elementwise, streams, products, solvers, opm, layer
    cases = [case for module in modules for case in module.cases()]
    ratios = {case.name: run(case) for case in cases if re.search(pattern, case.name)}
    if sweep := [ratio for name, ratio in ratios.items() if name.startswith("sweep")]:
        print(
            f"\nGeometric mean of the sweep: {statistics.geometric_mean(sweep):.2f}x (target 3x)."
        )
    if re.search(pattern, "peak memory"):
        memory.report()


if __name__ == "__main__":
    main()

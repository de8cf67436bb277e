"""Races sipblas against its peers, and writes the table."""

import math
import re
import statistics
import subprocess
import tracemalloc
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby

import numba
import numpy as np
import scipy
import torch
from threadpoolctl import threadpool_info

import sipblas
from benchmarks import cores, predictions
from benchmarks.catalogue import BOUNDS, CASES, RANKS, SECTION_OF, TABLES
from benchmarks.checks import check
from benchmarks.harness import CONFIG, THREADS, Case, Peers
from benchmarks.limits import bandwidth, peak_flops, share_of_limit, torch_flops
from benchmarks.markdown import duration, heading, row
from benchmarks.timing import Call, race, timed_round

COLUMNS = {"case": 56, "sipblas": 9, "peers": 44, "ratio": 7, "target": 20, "limit": 14, "MiB": 6}
# A form needs no trial if its check took this many seconds longer than the peer's fastest, and
# this many times as long: cold caches do not explain that.
FAR_BEHIND_SECONDS, FAR_BEHIND_TIMES = 0.1, 1.5


def best_forms(forms: Peers, checked: dict[str, float]) -> Peers:
    """Each peer's fastest form, by one trial whose times are not reported."""

    def fastest(names: list[str]) -> str:
        best = min(checked[name] for name in names)
        cutoff = max(best + FAR_BEHIND_SECONDS, best * FAR_BEHIND_TIMES)
        close = [name for name in names if checked[name] <= cutoff]
        return min(close, key=lambda name: timed_round(forms[name])) if close[1:] else close[0]

    peers: dict[str, list[str]] = {}
    for form in sorted(forms):
        peers.setdefault(form.partition(":")[0], []).append(form)
    return {peer: forms[fastest(names)] for peer, names in peers.items()}


def allocated(call: Call) -> int:
    sipblas.release_scratch()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def share_cell(share: float, limit: str) -> str:
    if math.isnan(share):
        return "invalid"
    if share > 1:
        # An addition only estimates the speed of memory: one that stores less can pass it.
        return "memory-bound"
    return f"{share:.0%} of {limit}" if share else ""


def run(case: Case) -> tuple[float, str]:
    """The ratio to the fastest peer, and the row of the table."""
    contest = case.contest()
    forms = contest.peers()
    calls = {"sipblas": contest.ours, **best_forms(forms, check(contest, forms))}
    times = race({name: partial(timed_round, call) for name, call in calls.items()})
    ours = times.pop("sipblas")
    ratio = min(times.values()) / ours
    if ratio > case.most:
        return math.nan, row(COLUMNS, case.name, "", "", "invalid", case.verdict(math.nan, 0))
    share, limit = share_of_limit(contest, ours)
    return ratio, row(
        COLUMNS,
        case.name,
        duration(ours),
        ", ".join(f"{name} {duration(seconds)}" for name, seconds in times.items()),
        f"{ratio:.2f}x",
        case.verdict(ratio, share),
        share_cell(share, limit),
        f"{allocated(contest.ours) / 2**20:.1f}",
    )


def section(cases: Iterable[Case], failures: list[str]) -> Iterator[str]:
    yield heading(COLUMNS)
    sweep = []
    for case in cases:
        try:
            ratio, line = run(case)
            sweep += [ratio] * case.name.startswith("sweep")
        except Exception as error:
            failures.append(f"{case.name}: {error!r}")
            line = row(COLUMNS, case.name, "failed")
        yield line
    if sweep:
        yield f"\nGeometric mean of the sweep: {statistics.geometric_mean(sweep):.2f}x (target 3x)."


def lines(names: list[str], failures: list[str]) -> Iterator[str]:
    cpu = re.search(r"Model name: *(.*)|$", subprocess.check_output("lscpu", text=True))[1]
    kernels = {each["architecture"] for each in threadpool_info() if "architecture" in each}
    yield (
        "# Results\n\nThe report of `make bench`; docs/performance.md has the method.\n\n"
        f"{cpu}, tier {CONFIG['tier']}, {THREADS} threads; NumPy {np.__version__}, "
        f"SciPy {scipy.__version__}, PyTorch {torch.__version__}, Numba {numba.__version__}.\n"
        f"Peak {peak_flops(False) / 1e9:.0f} GFLOP/s in float32 and {peak_flops(True) / 1e9:.0f} "
        f"for bfloat16; memory streams {bandwidth(29) / 1e9:.1f} GB/s.\n"
        f"PyTorch's float32 product reaches {torch_flops() / 1e9:.0f} GFLOP/s. "
        f"OpenBLAS chose its kernels for {', '.join(sorted(kernels))}."
    )
    usual = (name for name in names if name in CASES or name in TABLES)
    for title, rows in groupby(usual, SECTION_OF.get):
        yield f"\n## {title or 'Short blocks, memory, interrupts and profiles'}"
        if title:
            yield ""
            yield from section((CASES[name] for name in rows), failures)
        else:
            for name in rows:
                yield from TABLES[name]()
    if whole := [name for name in names if name in predictions.ROWS]:
        yield "\n## Whole predictions\n\nOf two figures, the first is the stock program's."
        yield from predictions.report(whole, failures)
    if shared := [name for name in names if name in RANKS]:
        yield "\n## Many ranks"
        for name in shared:
            yield from RANKS[name]()
    if bounds := [BOUNDS[name] for name in names if name in BOUNDS]:
        yield "\n## Many cores\n\nThese are [bounds, not measurements](threads.md#many-cores).\n"
        yield from cores.report(bounds)

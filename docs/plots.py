"""Draws the performance page's plots from the reports that `make bench` saved."""

import re
from pathlib import Path

from matplotlib import pyplot as plt

RESULTS = Path(__file__).with_name("results")


def ratios(report: Path, pattern: str) -> dict[str, float]:
    """The ratio in each row whose case matches, under the pattern's first group."""
    rows = re.findall(rf"(?m)^\| {pattern} *\|[^|]*\|[^|]*\| ([\d.]+)x", report.read_text())
    assert rows, f"{report.name} has no row like {pattern}"
    return {name.strip(): float(ratio) for name, ratio in rows}


def by_size() -> None:
    _, both = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    patterns = {
        "gemm_batched": r"sweep complex64 n=(\d+)",
        "inv_batched": r"(?:each )?inv complex64 n=(\d+)",
    }
    for axes, (title, pattern) in zip(both, patterns.items(), strict=True):
        for report in sorted(RESULTS.glob("*.md"), reverse=True):
            points = sorted((int(n), ratio) for n, ratio in ratios(report, pattern).items())
            axes.plot(*zip(*points, strict=True), marker=".", label=report.stem)
        axes.axhline(1, color="grey", linewidth=1)
        axes.set(title=f"{title}, complex64", xlabel="side of a matrix", ylim=0)
    both[0].set_ylabel("times the fastest peer")
    both[0].legend(title="tier")


def by_case(pattern: str) -> None:
    reports = sorted(RESULTS.glob("*.md"), reverse=True)
    names = list(ratios(reports[0], pattern))
    _, axes = plt.subplots(figsize=(8, 0.9 + 0.3 * len(names)), layout="constrained")
    height = 0.8 / len(reports)
    for place, report in enumerate(reports):
        found = ratios(report, pattern)
        rows = [row + place * height for row in range(len(names))]
        bars = axes.barh(rows, [found[name] for name in names], height, label=report.stem)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks([row + 0.4 - height / 2 for row in range(len(names))], names)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xlabel="times the fastest peer", ylim=(len(names), -0.6))
    axes.legend(title="tier")

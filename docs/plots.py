"""Draws the performance page's plots from the reports that `make bench` saved."""

import re
from pathlib import Path

from matplotlib import pyplot as plt

RESULTS = Path(__file__).with_name("results")


def ratios(pattern: str) -> dict[str, dict[str, float]]:
    """By report, the ratio in each row whose case matches, under the pattern's first group."""
    found, reports = {}, sorted(RESULTS.glob("*.md"), reverse=True)
    for report in reports:
        text = report.read_text()
        if rows := re.findall(rf"(?m)^\| {pattern} *\|[^|]*\|[^|]*\| ([\d.]+)x", text):
            found[report.stem] = {name.strip(): float(ratio) for name, ratio in rows}
    assert found or not reports, f"no report has a row like {pattern}"
    return found


def add_legend(axes: plt.Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(title="tier")


def by_size() -> None:
    _, both = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    patterns = {
        "gemm_batched": r"sweep complex64 n=(\d+)",
        "inv_batched": r"(?:each )?inv complex64 n=(\d+)",
    }
    for axes, (title, pattern) in zip(both, patterns.items(), strict=True):
        for tier, found in ratios(pattern).items():
            points = sorted((int(n), ratio) for n, ratio in found.items())
            axes.plot(*zip(*points, strict=True), marker=".", label=tier)
        axes.axhline(1, color="grey", linewidth=1)
        axes.set(title=f"{title}, complex64", xlabel="side of a matrix", ylim=0)
    both[0].set_ylabel("times the fastest peer")
    add_legend(both[0])


def by_case(pattern: str) -> None:
    reports = ratios(pattern)
    names = list(dict.fromkeys(name for found in reports.values() for name in found))
    _, axes = plt.subplots(figsize=(8, 0.9 + 0.3 * len(names)), layout="constrained")
    height = 0.8 / max(len(reports), 1)
    for place, (tier, found) in enumerate(reports.items()):
        rows = [names.index(name) + place * height for name in found]
        bars = axes.barh(rows, list(found.values()), height, label=tier)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=7)
    axes.set_yticks([row + 0.4 - height / 2 for row in range(len(names))], names)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set(xlabel="times the fastest peer", ylim=(len(names), -0.6))
    add_legend(axes)


def by_part() -> None:
    """Run this file to draw it for the README."""
    report = (RESULTS / "trunk.md").read_text()
    table = report.partition("| part |")[2].partition("\n\n")[0]
    _, axes = plt.subplots(figsize=(8, 2), layout="constrained")
    starts = [0, 0]
    for part, *times in re.findall(r"(?m)^\| ([a-z ]+) \| (\d+) \| (\d+) \|", table):
        lengths = list(map(int, times))
        axes.barh(["Boltz", "with sipblas"], lengths, left=starts, label=part)
        starts = [start + length for start, length in zip(starts, lengths, strict=True)]
    axes.set(xlabel="ms for a Pairformer layer in float32, at 256 residues", ylim=(1.5, -0.5))
    axes.legend(ncols=2, fontsize=8, loc="lower right")


if __name__ == "__main__":
    plt.rcParams["svg.fonttype"] = "none"
    by_part()
    plt.savefig(Path(__file__).with_name("pairformer.svg"), metadata={"Date": None})

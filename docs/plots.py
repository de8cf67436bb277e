"""Draws the manual's plots from results.md. Run this file to redraw the README's."""

import re
from pathlib import Path

from matplotlib import pyplot as plt

REPORT = Path(__file__).with_name("results.md").read_text()
JOBS = {
    "No edit: sipblas run": {
        "colabfold_batch, 120 residues (Zen 5)": "command colabfold",
        "boltz predict, 120 residues (Zen 5)": "command boltz",
        "Sionna's link, 64 antennas": "Sionna PUSCH, 64 antennas",
    },
    "One line: sipblas.asarray": {
        "MIMO equaliser in NumPy": "array equaliser complex64",
        "Range-Doppler map in NumPy": "array radar complex64",
    },
    "The functions, against the best peer": {
        "FM receiver": "FM receiver",
        "5G uplink with interference rejection": "uplink",
    },
}


def ratio(case: str) -> float:
    found = re.search(rf"(?m)^\| {case} \|[^|]*\|[^|]*\| ([\d.]+)x", REPORT)
    assert found, f"the results have no row {case}"
    return float(found[1])


def whole_jobs() -> None:
    figure, axes = plt.subplots(figsize=(7.5, 2.4), layout="constrained")
    for field, jobs in JOBS.items():
        gains = list(map(ratio, jobs.values()))
        axes.bar_label(axes.barh(list(jobs), gains, label=field), fmt="%.1fx", padding=3)
    axes.axvline(1, color="grey", linewidth=1)
    axes.invert_yaxis()
    axes.set(xlabel="times as fast with sipblas, end to end", xmargin=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=3, frameon=False, fontsize=9)


def by_part() -> None:
    table = REPORT.partition("| part |")[2].partition("\n\n")[0]
    _, axes = plt.subplots(figsize=(8, 2), layout="constrained")
    starts = [0, 0]
    for part, *times in re.findall(r"(?m)^\| ([a-z ]+) \| (\d+) \| (\d+) \|", table):
        lengths = list(map(int, times))
        axes.barh(["Boltz", "with sipblas"], lengths, left=starts, label=part)
        starts = [start + length for start, length in zip(starts, lengths, strict=True)]
    axes.set(xlabel="ms for a Pairformer layer in float32, at 256 residues", ylim=(1.5, -0.5))
    axes.legend(ncols=2, fontsize=8, loc="lower right")


def many_cores() -> None:
    """Each case has two rows, and the second is the longer call."""
    cell = r" *\| (\d+)x"
    table = REPORT.partition("## Many cores")[2]
    rows = re.findall(rf"(?m)^\| (.*?) *\| \d+ *\|[^|]*?{cell * 3}", table)
    assert rows, "the report has no bounds"
    _, both = plt.subplots(1, 2, figsize=(8, 7), sharey=True, layout="constrained")
    for axes, first, cores, size in zip(both, (0, 1), (64, 304), ("30 ms", "300 ms"), strict=True):
        bounds = {row[0]: int(row[2 + first]) for row in rows[first::2]}
        axes.bar_label(axes.barh(list(bounds), list(bounds.values())), padding=2, fontsize=8)
        axes.axvline(cores, color="grey", linewidth=1)
        axes.set(title=f"{cores} cores, a call of {size}", xlabel="bound on the speed-up")
        axes.margins(x=0.1, y=0.01)
    both[0].invert_yaxis()


if __name__ == "__main__":
    plt.rcParams["svg.fonttype"] = "none"
    whole_jobs()
    plt.savefig(Path(__file__).with_name("jobs.svg"), metadata={"Date": None})

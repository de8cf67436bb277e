"""Checks and times sipblas beside its peers, or beside another build, in a Markdown table."""

import argparse
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import scipy.linalg
import torch

from benchmarks import against, catalogue
from benchmarks.checks import check
from benchmarks.harness import THREADS, Case


def check_only(cases: list[Case], failures: list[str]) -> Iterator[str]:
    for case in cases:
        try:
            contest = case.contest()
            yield f"{case.name}: {len(check(contest, contest.peers()))} results are right"
        except Exception as error:
            failures.append(f"{case.name}: {error!r}")
            yield f"{case.name}: failed"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help="whole names or regular expressions; default: all")
    parser.add_argument("--save", type=Path, help="write the report to this file too")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="print the rows' names")
    mode.add_argument("--check", action="store_true", help="check every result, and time nothing")
    mode.add_argument("--against", type=Path, metavar="PATH", help="race another built checkout")
    arguments = parser.parse_args()
    try:
        names = catalogue.select(arguments.rows)
    except LookupError as error:
        parser.error(str(error))
    except re.error as error:
        parser.error(f"{error.pattern!r} is neither a row's name nor a regular expression: {error}")
    if arguments.list:
        print(*names, sep="\n")
        return
    cases = [catalogue.CASES[name] for name in names if name in catalogue.CASES]
    failures: list[str] = []

    warnings.filterwarnings("ignore", "ComplexHalf support")
    warnings.filterwarnings("ignore", category=scipy.linalg.LinAlgWarning)
    torch.set_num_threads(THREADS)
    torch.set_grad_enabled(False)
    if arguments.against:
        lines = against.lines(arguments.against, cases, failures)
    elif arguments.check:
        lines = check_only(cases, failures)
    else:
        # Only this mode measures the peak, which takes a private function of sipblas.
        from benchmarks import report

        lines = report.lines(names, failures)

    printed = []
    for line in lines:
        print(line, flush=True)
        printed.append(f"{line}\n")
    if arguments.save:
        arguments.save.write_text("".join(printed))
    if failures:
        raise SystemExit("\n".join(["These rows failed:", *failures]))


if __name__ == "__main__":
    main()

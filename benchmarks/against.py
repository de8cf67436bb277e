"""Races this build of sipblas against another, and writes the table."""

import math
import multiprocessing
import statistics
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from pathlib import Path
from typing import Any

import sipblas
from benchmarks import worker
from benchmarks.harness import Case
from benchmarks.markdown import duration, heading, row
from benchmarks.timing import race

COLUMNS = {"case": 56, "this": 9, "other": 9, "ratio": 7}
SLOWER = 1.05


class Build:
    """A worker process, which is replaced if a row kills it."""

    def __init__(self, checkout: Path) -> None:
        self.checkout = checkout.resolve()
        # Why it cannot run the present row.
        self.error: Exception | None = None
        self.start()

    def start(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            self.description = self.pool.submit(worker.load, self.checkout).result()
        except ImportError as error:
            raise SystemExit(f"{self.checkout} is not a built checkout: {error}") from None

    def close(self) -> None:
        self.pool.shutdown()

    def prepare(self, name: str) -> Future[None]:
        if isinstance(self.error, BrokenProcessPool):
            self.start()
        self.error = None
        return self.pool.submit(worker.prepare, name)

    def wait(self, future: Future[Any]) -> Any:
        try:
            return future.result()
        except Exception as error:
            self.error = error
            return math.inf

    def reason(self) -> str:
        if isinstance(self.error, BrokenProcessPool):
            return f"crashed, or took over {worker.SECONDS_PER_STEP} s"
        return f"{type(self.error).__name__}: {self.error}"

    def one_round(self, turn: int) -> float:
        return math.inf if self.error else self.wait(self.pool.submit(worker.one_round, turn))


def summary(ratios: dict[str, float]) -> Iterator[str]:
    mean = statistics.geometric_mean(ratios.values())
    slower = sorted((1 / ratio, name) for name, ratio in ratios.items() if 1 / ratio > SLOWER)
    yield f"\nGeometric mean of the {len(ratios)} rows that both ran: {mean:.2f}x."
    yield f"Rows more than {SLOWER - 1:.0%} slower in this build: {len(slower)}." + "\n" * bool(
        slower
    )
    for factor, name in reversed(slower):
        yield f"- {name}: {factor - 1:.0%} longer"


def lines(checkout: Path, cases: list[Case], failures: list[str]) -> Iterator[str]:
    ratios, skipped = {}, []
    here = Path(sipblas.__file__).parents[1]
    with closing(Build(checkout)) as other, closing(Build(here)) as this:
        builds = {"this": this, "other": other}
        yield from (f"- {name}: {build.description}" for name, build in builds.items())
        yield f"\nA ratio above 1 means that this build is faster.\n\n{heading(COLUMNS)}"
        for case in cases:
            for build, future in [(b, b.prepare(case.name)) for b in builds.values()]:
                build.wait(future)
            times = race({name: build.one_round for name, build in builds.items()})
            cells = ["-" if builds[name].error else duration(times[name]) for name in builds]
            if this.error:
                failures.append(f"{case.name}: {this.reason()}")
            if other.error:
                skipped.append(f"- {case.name}: {other.reason()}")
            if this.error or other.error:
                yield row(COLUMNS, case.name, *cells, "-")
            else:
                ratios[case.name] = times["other"] / times["this"]
                yield row(COLUMNS, case.name, *cells, f"{ratios[case.name]:.2f}x")
    if ratios:
        yield from summary(ratios)
    if skipped:
        yield f"\nRows that the other build could not run: {len(skipped)}.\n"
        yield from skipped

"""Shows progress through a model's stacks, and says at exit what ran here and what did not."""

import atexit
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from tqdm import tqdm

from sipblas._dropin import _events


class Silence(_events.Listener):
    """The program's output is its own, so a module that runs its own code gives no warning."""

    def declined(self, message: str) -> None:
        pass


class Report(_events.Listener):
    def __init__(self) -> None:
        # The keys are a name and a number of ranks.
        self._calls: Counter[tuple[str, int]] = Counter()
        self._seconds: dict[tuple[str, int], float] = defaultdict(float)
        self._reasons: dict[str, None] = {}
        self._bar: Any = None
        # The program may put another stream in its place, or fork.
        self._stream, self._process = sys.stderr, os.getpid()
        self._shows_progress = self._stream.isatty()

    def ran(self, name: str, seconds: float, ranks: int) -> None:
        self._calls[name, ranks] += 1
        self._seconds[name, ranks] += seconds

    def advanced(self, name: str, done: int, total: int) -> None:
        if not self._shows_progress:
            return
        if self._bar is None:
            self._bar = tqdm(file=self._stream, unit="block", leave=False, miniters=1)
        if done == 1:
            before = sum(calls for (each, _), calls in self._calls.items() if each == name)
            self._bar.set_description(f"sipblas: {name}, call {before + 1}", False)
            self._bar.reset(total)
        self._bar.update()

    def declined(self, message: str) -> None:
        self._reasons[message] = None

    split = declined

    def finish(self) -> None:
        if os.getpid() == self._process and not self._stream.closed:
            if self._bar is not None:
                self._bar.close()
            self._stream.write("".join(f"sipblas: {line}\n" for line in self._lines()))

    def _lines(self) -> Iterator[str]:
        for (name, ranks), seconds in sorted(self._seconds.items(), key=lambda each: -each[1]):
            calls, where = self._calls[name, ranks], f"on {ranks} ranks" if ranks > 1 else "here"
            yield f"{name} ran {where} for {seconds:.1f} s, in {calls} call{'s' * (calls > 1)}"
        yield from self._reasons
        if not (self._calls or self._reasons):
            yield "nothing ran here, as this process called nothing that sipblas takes"


def report_at_exit(quiet: bool) -> None:
    if quiet or sys.stderr is None:
        _events.listener = Silence()
    else:
        _events.listener = report = Report()
        atexit.register(report.finish)

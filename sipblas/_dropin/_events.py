"""What the drop-ins tell of their work. `sipblas run` puts its own listener here."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace


class Listener:
    def ran(self, name: str, seconds: float, ranks: int) -> None:
        """A block or a stack of that name has run in sipblas, on so many ranks."""

    def advanced(self, name: str, done: int, total: int) -> None:
        """So many of a stack's blocks are done."""

    def split(self, message: str) -> None:
        """A stack's blocks run one by one, which changes little but the speed."""

    def declined(self, message: str) -> None:
        """A block runs its own code."""
        warnings.warn(message, stacklevel=3)


listener = Listener()


@contextmanager
def running(name: str) -> Iterator[SimpleNamespace]:
    """The caller sets `ranks` in what it gets, if other ranks help."""
    start, run = time.perf_counter(), SimpleNamespace(ranks=1)
    yield run
    listener.ran(name, time.perf_counter() - start, run.ranks)

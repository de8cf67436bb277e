"""What the drop-ins tell of their work. `sipblas run` puts its own listener here."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


class Listener:
    def ran(self, name: str, seconds: float) -> None:
        """A block or a stack of that name has run in sipblas."""

    def advanced(self, name: str, done: int, total: int) -> None:
        """So many of a stack's blocks are done."""

    def split(self, message: str) -> None:
        """A stack's blocks run one by one, which changes little but the speed."""

    def declined(self, message: str) -> None:
        """A block runs its own code."""
        warnings.warn(message, stacklevel=3)


listener = Listener()


@contextmanager
def running(name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    listener.ran(name, time.perf_counter() - start)

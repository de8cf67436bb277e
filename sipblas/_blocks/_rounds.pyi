from collections.abc import Callable
from typing import Any

from typing_extensions import disjoint_base

class RoundFailed(Exception): ...

@disjoint_base
class Rounds:
    def __init__(self, comm: Any) -> None: ...
    def meet(
        self, number: int = 0, collective: Callable[..., Any] | None = None, *arguments: Any
    ) -> list[int]: ...
    def fail(self, report: bytes) -> bytes: ...

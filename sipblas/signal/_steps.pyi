from typing import Any, final

from sipblas._call._dtypes import Array

@final
class Stepper:
    def __init__(self, h: Array, up: int, down: int, axis: int) -> None: ...
    def advance(
        self,
        stream: tuple[Any, ...] | None,
        given: Any,
        reach: int,
        out: Any,
        dtype: Any,
        workers: int | None,
    ) -> tuple[Any, tuple[Any, ...]]: ...

from typing import Any, final

def retried_so_far() -> int: ...

@final
class Operator:
    def __init__(self, name: str, text: str, trouble: str, **mismatches: str) -> None: ...
    def run(
        self,
        values: tuple[Any, ...],
        errors: Any,
        out: Any,
        dtype: Any,
        workers: int | None,
        like: Any = None,
        lower: bool = True,
        trans: int = 0,
        sizes: dict[str, int] | None = None,
    ) -> Any: ...

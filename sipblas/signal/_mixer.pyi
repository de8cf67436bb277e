from typing import Any

def shift(
    x: Any, frequency: Any, start: int, phase: Any, axis: int, out: Any, dtype: Any, workers: Any
) -> Any: ...

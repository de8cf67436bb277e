from typing import Any

def cast(
    x: Any, dtype: Any, *, scale: complex = 1, out: Any = None, workers: int | None = None
) -> Any: ...
def from_iq(
    samples: Any,
    dtype: Any = None,
    *,
    frames: bool | None = None,
    scale: complex | None = None,
    offset: complex | None = None,
    out: Any = None,
    workers: int | None = None,
) -> Any: ...
def to_iq(
    x: Any,
    dtype: Any = ...,
    *,
    frames: bool = False,
    scale: complex | None = None,
    offset: complex | None = None,
    out: Any = None,
    workers: int | None = None,
) -> Any: ...

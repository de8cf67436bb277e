from collections.abc import Callable, Iterable
from typing import TypeVar

_Piece = TypeVar("_Piece")

def for_each(
    function: Callable[[_Piece], object], pieces: Iterable[_Piece], workers: int
) -> None: ...

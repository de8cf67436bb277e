from collections.abc import MutableSequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from types import FrameType
from typing import Any, TypeVar, final

from sipblas.acl._context import Context
from sipblas.acl._queue import Queue

_T = TypeVar("_T")
chosen: ContextVar[tuple[tuple[Choice, tuple[Context, Queue]], ...]]

class Choice:
    def __enter__(self: _T) -> _T: ...
    def __exit__(self, *exception: object) -> None: ...

@final
class Uninterrupted:
    def __init__(self, manager: AbstractContextManager[Any], threads: set[int]) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...
    def __call__(self, number: int, frame: FrameType | None) -> None: ...

def release_in_child() -> None: ...

@final
class Loan:
    def __new__(cls, item: object, lender: MutableSequence[Any]) -> Loan: ...

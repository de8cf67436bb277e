from typing import Any, final

from sipblas._call._dtypes import Shape
from sipblas._call._signature import Call, Signature

@final
class Run:
    @property
    def call(self) -> Call: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def repeats(self) -> bool: ...
    def in_single(self, lower: bool) -> bytearray | bool: ...

@final
class Kernel:
    def __init__(self, signature: Signature) -> None: ...
    @property
    def signature(self) -> Signature: ...
    def start(
        self,
        values: tuple[Any, ...],
        out: Any,
        dtype: Any,
        workers: int | None,
        like: Any,
        sizes: dict[str, int] | None = None,
        trans: int = 0,
    ) -> Run: ...

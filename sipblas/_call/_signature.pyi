from collections.abc import Sequence
from typing import Any, final

from sipblas._call._dtypes import Array, DType, Shape

@final
class Call:
    unwatched: bool
    answers_nan: bool
    @property
    def common(self) -> DType: ...
    @property
    def inputs(self) -> list[Array]: ...
    @property
    def results(self) -> list[Array]: ...
    @property
    def workers(self) -> int: ...
    @property
    def promoted(self) -> DType: ...
    @property
    def in_double(self) -> bool: ...
    def finish(self) -> Any: ...
    def mark_written(self) -> None: ...

@final
class Signature:
    @property
    def name(self) -> str: ...
    def __init__(
        self,
        name: str,
        text: str,
        *,
        axes: str = "",
        batched: bool = True,
        keeps_order: bool = ...,
        narrows: bool = False,
        result_types: frozenset[DType] | None = None,
        **mismatches: str,
    ) -> None: ...
    def bind(
        self,
        *values: Any,
        out: Any = None,
        dtype: Any = None,
        workers: int | None = None,
        transposed: Sequence[str] = (),
        axis: int = -1,
        like: Any = None,
        **sizes: int,
    ) -> Call: ...
    def bind_to(
        self, shape: Shape, values: tuple[Any, ...], out: Any, dtype: Any, workers: Any, like: Any
    ) -> Call: ...
    def measure(
        self, *arrays: Array | None, transposed: Sequence[str] = ()
    ) -> tuple[Shape, dict[str, Shape], list[Shape]]: ...

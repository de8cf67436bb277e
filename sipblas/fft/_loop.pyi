from collections.abc import Sequence
from typing import final

from sipblas._call._dtypes import Array

LANES: int
LARGEST_RADIX: int

@final
class Plan:
    @property
    def n(self) -> int: ...
    def __init__(
        self,
        stages: Sequence[tuple[Sequence[tuple[Array, Array]], Array]],
        twiddles: Array | None,
        cycles: float,
    ) -> None: ...
    def run(
        self,
        x: Array,
        out: Array,
        workers: int,
        scale: float = 1.0,
        inverse: bool = False,
        before: Array | None = None,
        after: Array | None = None,
        real_in: tuple[int, int] = ...,
        real_out: tuple[int, int] = ...,
        spectrum: Array | None = None,
    ) -> None: ...

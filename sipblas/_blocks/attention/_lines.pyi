from typing_extensions import disjoint_base

from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array

@disjoint_base
class LineLoop:
    @property
    def layers(self) -> dict[str, Layer]: ...
    def __init__(
        self, layers: dict[str, Layer], heads: int, epsilon: float, inf: float
    ) -> None: ...
    def run(
        self, x: Array, mask: Array, bias: Array | None, update: Array, workers: int
    ) -> None: ...

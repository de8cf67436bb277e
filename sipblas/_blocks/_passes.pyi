from collections.abc import Sequence

from typing_extensions import disjoint_base

from sipblas._blocks._steps import Layer
from sipblas._call._dtypes import Array
from sipblas._gemm._panels import Packed

_Stage = tuple[float, Array | None, Array | None]

@disjoint_base
class Product:
    def __init__(
        self,
        left: Packed,
        value: Layer,
        out: Array | Packed,
        activation: str = "",
        *,
        gate: Layer | None = None,
        factor: Layer | None = None,
        scale: Array | None = None,
        mask: Array | None = None,
        adds: bool = False,
    ) -> None: ...

def left_matrix(name: str, rows: int, k: int, bfloat16: bool) -> Packed: ...
def pack(name: str, x: Array, stages: Sequence[_Stage], bfloat16: bool, workers: int) -> Packed: ...
def run(products: Sequence[Product], workers: int) -> None: ...

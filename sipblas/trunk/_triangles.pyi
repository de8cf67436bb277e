from collections.abc import Sequence

from sipblas._call._dtypes import Array, DType
from sipblas.trunk._steps import Layer

def multiplicative_update(
    x: Array,
    mask: Array,
    outgoing: bool,
    layers: Sequence[Layer],
    epsilon: float,
    storage: DType,
    out: Array,
    workers: int,
) -> None: ...
